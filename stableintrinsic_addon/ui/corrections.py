"""What an estimated material stores: its images and its corrections."""

from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    PointerProperty,
    StringProperty,
)

_SHOWN = {
    "BEFORE": "The colours with their old light, on a plain shader",
    "RESULT": "The estimated material, with its corrections",
    "ALBEDO": "The albedo alone",
    "ROUGHNESS": "The roughness alone",
    "METALLIC": "The metallic map alone",
    "COVERAGE": "White where the surface was seen, black where it was guessed",
}
_spreading: list[bpy.types.Material] = []
"""The material whose change is being copied to its siblings, which must not copy it back."""


def _setting(kind: Any, key: str, name: str, description: str, **values: Any) -> dict[str, object]:
    def update(settings: Any, context: bpy.types.Context) -> None:
        from ..corrections.estimates import is_estimate, siblings
        from ..corrections.formulas import Corrections
        from ..corrections.wiring import rewire

        if not is_estimate(material := settings.id_data):
            return
        rewire(material, Corrections.of(settings), settings.show)
        if settings.together and not _spreading:
            _spreading.append(material)
            try:
                for other in (m for m in siblings(material) if m.stableintrinsic.together):
                    setattr(other.stableintrinsic, key, getattr(settings, key))
            finally:
                _spreading.clear()

    return {key: kind(name=name, description=description, update=update, options=set(), **values)}


class MaterialSettings(bpy.types.PropertyGroup):
    __annotations__ = {
        "run": StringProperty(description="Shared by the materials of one estimate"),
        "together": BoolProperty(
            name="With the Others",
            description="Correct this material together with the others of its estimate",
            default=True,
            options=set(),
        ),
        **{key: PointerProperty(type=bpy.types.Image) for key in ("lit", "seen")},
        **_setting(
            EnumProperty,
            "show",
            "Show",
            "What the viewport shows. Exports always hold the result",
            default="RESULT",
            items=[(key, key.title(), text) for key, text in _SHOWN.items()],
        ),
        **_setting(
            FloatProperty,
            "strength",
            "De-light",
            "How much of the light is removed",
            default=1,
            min=0,
            max=1.5,
        ),
        **_setting(
            FloatProperty,
            "brightness",
            "Brightness",
            "Multiplies the albedo",
            default=1,
            min=0,
            soft_min=0.25,
            soft_max=4,
        ),
        **_setting(
            FloatVectorProperty,
            "white",
            "White",
            "The tint that should be neutral",
            default=(1, 1, 1),
            min=0,
            max=1,
            subtype="COLOR",
        ),
        **_setting(
            FloatProperty,
            "roughness_min",
            "Roughness Min",
            "What a roughness of 0 becomes",
            default=0,
            min=0,
            max=1,
        ),
        **_setting(
            FloatProperty,
            "roughness_max",
            "Roughness Max",
            "What a roughness of 1 becomes",
            default=1,
            min=0,
            max=1,
        ),
        **_setting(BoolProperty, "no_metal", "No Metal", "Nothing is metallic"),
    }
