"""Blender properties for the options."""

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ..options import SOURCES, TEXTURE_FORMATS, Options
from ..shared import catalogue

_RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


def _model_names(self: object, context: object, typed: str) -> list[tuple[str, str]]:
    public = [(name, f"{model.size_gb:g} GB") for name, model in catalogue.ESTIMATORS.items()]
    return [(Options.model, "Bundled"), *public]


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
            description="The bundled model, a public one, or a model folder",
            default=Options.model,
            search=_model_names,
            options={*flags},
        ),
        "refine": BoolProperty(
            name="Refine",
            description="Fit the maps and the light to the photos. Until you set it, only for 12 or more",
            default=True,
            options={*flags},
        ),
        "steps": IntProperty(
            name="Steps",
            description="For a model that samples. IDArb is published with 50, and Marigold with 4",
            default=Options.steps,
            min=1,
            soft_max=50,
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
