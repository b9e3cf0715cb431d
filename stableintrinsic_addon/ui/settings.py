"""Blender properties for the options."""

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ..options import SOURCES, TEXTURE_FORMATS, Options

_RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


def option_properties(*flags: str) -> dict[str, object]:
    """Annotations for a class with the options as properties. Saved files hold the sources by position."""
    sources = [(name, name.title(), description) for name, description in SOURCES.items()]
    return {
        "source": EnumProperty(
            name="Source",
            description="Where the lit views come from",
            items=sources,
            default=Options.source,
            options={*flags},
        ),
        "photos": StringProperty(
            name="Photos",
            description="A capture or COLMAP folder. Leave it empty to use the cameras' background images",
            subtype="DIR_PATH",
            options={*flags, *_RELATIVE},
        ),
        "texture_size": IntProperty(
            name="Texture Size",
            description="In pixels; 0 keeps the source's own size, or uses 2048",
            min=0,
            soft_max=8192,
            options={*flags},
        ),
        "model": StringProperty(
            name="Model",
            description="'compact', or a folder written by the trainer",
            default=Options.model,
            options={*flags},
        ),
        **{
            f"replace_{name}": BoolProperty(
                name=f"Replace {name.title()}",
                description=f"Estimate {name} even for a material that has a {name} map",
                options={*flags},
            )
            for name in ("roughness", "metallic")
        },
    }


def export_properties(*flags: str) -> dict[str, object]:
    formats = [(key, title, "") for key, title in (TEXTURE_FORMATS | {"glb": "GLB"}).items()]
    return {
        "export_folder": StringProperty(
            name="Folder", default="//export", subtype="DIR_PATH", options={*flags, *_RELATIVE}
        ),
        "export_format": EnumProperty(name="Format", items=formats, options={*flags}),
        "orm": BoolProperty(
            name="Pack ORM",
            description="Occlusion, roughness and metallic in the red, green and blue of one file",
            options={*flags},
        ),
    }


class SceneSettings(bpy.types.PropertyGroup):
    __annotations__ = option_properties() | export_properties()
