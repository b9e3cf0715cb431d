"""What each correction does. The same code runs on pixels for exports, and on `Wire`s for the viewport."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

_BLACK = 0.004  # keeps the powers of black pixels finite, as the backend's BLACK_LEVEL does
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])


@dataclass(frozen=True)
class Corrections:
    strength: float = 1.0
    brightness: float = 1.0
    white: tuple[float, ...] = (1.0, 1.0, 1.0)
    roughness_min: float = 0.0
    roughness_max: float = 1.0
    no_metal: bool = False

    @classmethod
    def of(cls, settings: Any) -> "Corrections":
        values = {field.name: getattr(settings, field.name) for field in fields(cls)}
        values["white"] = tuple(settings.white)
        return cls(**values)

    def apply(self, channel: str, values: Any, lit: Callable[[], Any] | None) -> Any:
        """Linear values of a map, corrected; the same object if nothing changes them."""
        if channel == "metallic":
            return values * 0.0 if self.no_metal else values
        if channel == "roughness":
            span = self.roughness_max - self.roughness_min
            return values if span == 1 else values * span + self.roughness_min

        albedo, white = values, np.maximum(self.white, 0.01)
        if self.strength != 1 and lit:
            albedo = (albedo + _BLACK) ** self.strength * (lit() + _BLACK) ** (1 - self.strength) + -_BLACK
        if not np.allclose(gain := self.brightness * (white @ _LUMINANCE) / white, 1):
            albedo = albedo * gain.astype(np.float32)
        return values if albedo is values else albedo.clip(0, 1)
