"""Blender properties for the options, and the add-on's preferences."""

import bpy
from bpy.props import EnumProperty, IntProperty, StringProperty

from ..options import SOURCES, Options
from ..runtime.location import EXTENSION_ID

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
            description="A folder with photos and their transforms.json",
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
    }


class SceneSettings(bpy.types.PropertyGroup):
    __annotations__ = option_properties()


class Preferences(bpy.types.AddonPreferences):
    bl_idname = EXTENSION_ID
    __annotations__ = {
        "python": StringProperty(
            name="Backend Python",
            description="A Python that has torch and the backend's other dependencies",
            subtype="FILE_PATH",
        )
    }

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "python")
