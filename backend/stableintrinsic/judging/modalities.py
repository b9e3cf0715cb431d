"""What can be asked about two points, and the answer that a set of maps implies."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..colour import BLACK_LEVEL, luma, to_srgb
from ..models.interface import Estimate, Traits, decide_metal

SAME_ALBEDO, LEAST_DIFFERENCE = 0.05, 0.02
NORMAL, NEARNESS, READINGS = slice(5, 8), slice(8, 9), 11


@dataclass(frozen=True)
class Modality:
    name: str
    channels: slice  # of the readings
    question: str  # the first four are the public judge's own, to the letter
    words: tuple[str, str] = ("Green", "Red")  # for a false and a true relation

    @property
    def ordinal(self) -> bool:
        return self.name != "albedo"

    def relation(self, readings: Tensor) -> Tensor:
        """For readings [...,2,READINGS] at the red and green point: red's is larger, or it is one paint."""
        gap = self._gap(readings)
        return gap[..., 0] > 0 if self.ordinal else gap.norm(dim=-1) < SAME_ALBEDO

    def is_clear(self, readings: Tensor) -> Tensor:
        return self._gap(readings).norm(dim=-1) >= LEAST_DIFFERENCE * self.ordinal

    def _gap(self, readings: Tensor) -> Tensor:
        return readings[..., 0, self.channels] - readings[..., 1, self.channels]


_LIGHT = "Which point is more illuminated?"
MODALITIES = {
    modality.name: modality
    for modality in (
        Modality("albedo", slice(3), "Do the red and green points have the same base color?", ("No", "Yes")),
        Modality("irradiance", slice(3, 4), _LIGHT),
        Modality(
            "normal", slice(7, 8), "Which point has a surface more facing towards the camera, red or green?"
        ),
        Modality(
            "depth",
            NEARNESS,
            "Looking at this image, which colored point appears to be closer to the camera - red or green?",
        ),
        Modality(
            "roughness", slice(9, 10), "Which point is on a rougher, less glossy surface, red or green?"
        ),
        Modality("metallic", slice(10, 11), "Which point is on a more metallic surface, red or green?"),
        Modality("shading", slice(4, 5), _LIGHT),  # the light that the albedo implies, so it teaches that
    )
}
JUDGED = tuple(MODALITIES)[:-1]
"""One modality for each question."""


def modalities_of(traits: Traits) -> list[str]:
    given = {"albedo", "shading", *traits.also_gives, *("roughness", "metallic") * traits.gives_material}
    return [name for name in MODALITIES if name in given]


def readings(colour: Tensor, maps: Estimate, metallic: Tensor | None = None) -> Tensor:
    """[N,READINGS], each spanning about 0 to 1, with zeros for a map that is missing.

    They are sRGB albedo, irradiance, shading, normal, nearness, roughness and metallic.
    """
    blank = torch.zeros_like(maps.roughness)
    if metallic is None:  # the decision alone would leave most pairs tied
        metallic = (decide_metal(maps.metal_logit) + maps.metal_logit.sigmoid()) / 2
    shading = (luma(colour) + BLACK_LEVEL) / (luma(maps.albedo).clamp(min=0) + BLACK_LEVEL)
    depth = blank if maps.depth is None else maps.depth
    columns = [
        to_srgb(maps.albedo),
        blank if maps.irradiance is None else _against_mean(luma(maps.irradiance)),
        _against_mean(shading),
        blank.expand(-1, 3) if maps.normal is None else maps.normal,
        (depth.max() - depth) / (depth.max() - depth.min()).clamp(min=0.1),
        maps.roughness,
        metallic,
    ]
    return torch.cat(columns, 1)


def _against_mean(light: Tensor) -> Tensor:
    return light / (light + light.mean() + 1e-9)
