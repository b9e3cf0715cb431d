"""Plausible new materials for an object: recoloured, repainted by part, labelled and worn."""

import colorsys
import math
import string
from dataclasses import replace

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import normalize

from ..colour import to_linear
from ..images import sample_uv
from ..lighting.shader import Material
from .staging import Spots

_METALS = [
    (0.56, 0.57, 0.58),
    (0.85, 0.85, 0.85),
    (0.3, 0.3, 0.31),
    (0.9, 0.68, 0.3),
    (0.85, 0.5, 0.35),
    (0.45, 0.33, 0.15),
]
_GRIME = [(0.16, 0.06, 0.025), (0.05, 0.04, 0.03), (0.3, 0.26, 0.2), (0.08, 0.11, 0.04)]
_LABELS, _LABEL_PX = 200, 96


class Painter:
    def __init__(self, swatches: np.ndarray, device: torch.device) -> None:
        stored = torch.from_numpy(swatches).to(device) / 255
        self.swatches = torch.cat([to_linear(stored[..., :3]), stored[..., 4:6], stored[..., 6:8] * 2 - 1], 3)
        labels = np.stack([_draw_label(np.random.default_rng(seed)) for seed in range(_LABELS)])
        self.labels = to_linear(torch.from_numpy(labels).to(device) / 255)

    def paint(self, spots: Spots, repaint: bool, rng: np.random.Generator) -> tuple[Material, Tensor]:
        """The material at each spot, and what its relief adds to the normal."""
        material, bump = Material(*spots.material.split([3, 1, 1], 1)), spots.bump
        if not repaint:
            material = _recoloured(material, rng)
        for layer in range(rng.choice([1, 2, 2, 3]) if repaint else int(rng.random() < 0.2)):
            fresh, relief = self._material(spots, rng)
            amount = torch.ones_like(material.metallic) if repaint and not layer else _region(spots, rng)
            material, bump = material.mix(fresh, amount), bump + relief * amount
        if rng.random() < (0.4 if repaint else 0.1):
            material = self._labelled(material, spots, rng)
        if repaint and rng.random() < 0.35:
            grime = _plain(spots, _GRIME[rng.integers(len(_GRIME))], rng.uniform(0.6, 0.95), 0)
            material = material.mix(
                grime, (noise(spots.position, rng, 12) * 0.8 - rng.uniform(0, 1)).clamp(0, 0.9)
            )
        return Material(
            material.albedo.clamp(0.002, 0.92), material.roughness.clamp(0.04, 1), material.metallic
        ), bump

    def weathered(self, material: Material, spots: Spots, rng: np.random.Generator) -> Material:
        """Steel under the paint: it shows through chips, and rusts round them."""
        position = spots.position
        wear = noise(position, rng, rng.uniform(2, 6)) + noise(position, rng, rng.uniform(15, 40)) * 0.7
        wear = wear - rng.uniform(0.3, 2)
        steel = _plain(spots, tuple(np.array(_METALS[0]) * rng.uniform(0.3, 1)), rng.uniform(0.3, 0.6), 1)
        rust = _plain(spots, tuple(np.array(_GRIME[0]) * rng.uniform(0.5, 1.5)), rng.uniform(0.7, 0.95), 0)
        rust = replace(rust, albedo=rust.albedo * (noise(position, rng, 30) * 0.3).exp().clamp(max=2))
        material = material.mix(rust, ((wear + rng.uniform(0, 0.8)) * 1.5).clamp(0, 1) * rng.random() ** 0.5)
        return material.mix(steel, (wear * 8).clamp(0, 1)) if rng.random() < 0.65 else material

    def _material(self, spots: Spots, rng: np.random.Generator) -> tuple[Material, Tensor]:
        kind = rng.choice(["swatch", "paint", "metal"], p=[0.4, 0.4, 0.2])
        if kind == "metal":
            tint = np.array(_METALS[rng.integers(len(_METALS))]) * rng.uniform(0.4, 1.05)
            plain = _plain(spots, tuple(tint), rng.uniform(0.12, 0.6), 1)
        else:
            plain = _plain(
                spots,
                tuple(to_linear(torch.from_numpy(np.array(_paint_colour(rng)))).tolist()),
                rng.uniform(0.12, 0.85),
                0,
            )
        if not len(self.swatches):
            return plain, torch.zeros_like(spots.bump)

        # Box mapping: each spot takes the two axes that its normal leans least along.
        axis = spots.normal.abs().argmax(1)
        across, along = (torch.eye(3, device=axis.device)[(axis + step) % 3] for step in (1, 2))
        uv = torch.stack([(spots.position * across).sum(1), (spots.position * along).sum(1)], 1)
        values = sample_uv(
            self.swatches[rng.integers(len(self.swatches))], uv * rng.uniform(0.3, 1.1) + rng.random()
        )
        albedo, roughness, metallic, x, y = values.split([3, 1, 1, 1, 1], 1)
        relief = across * x + along * y
        if kind == "swatch":
            return _recoloured(Material(albedo, roughness, metallic), rng), relief * rng.random()
        wear = rng.random() ** 2 * 0.6
        mottle = (albedo.mean(1, keepdim=True) / (albedo.mean() + 1e-3) + 0.02) ** wear
        scuffed = plain.roughness + (roughness - roughness.mean()) * wear
        return Material(plain.albedo * mottle, scuffed, plain.metallic), relief * wear * 0.5

    def _labelled(self, material: Material, spots: Spots, rng: np.random.Generator) -> Material:
        x, y, z = spots.position.unbind(1)
        turn, half = rng.uniform(0, math.tau), rng.uniform(0.15, 0.7)
        height = (z - rng.uniform(-0.3, 0.3)) / (2 * half) + 0.5
        if rng.random() < 0.5:
            around = (torch.atan2(y, x) + turn) / math.tau * rng.integers(1, 4)
            inside = (height - 0.5).abs() < 0.5
        else:
            around = (x * math.cos(turn) + y * math.sin(turn)) / (2 * half * rng.uniform(0.7, 1.5)) + 0.5
            inside = ((height - 0.5).abs() < 0.5) & ((around - 0.5).abs() < 0.5)
        ink = sample_uv(self.labels[rng.integers(_LABELS)], torch.stack([around, height], 1))
        paper = _plain(spots, (0, 0, 0), rng.uniform(0.25, 0.8), 0)
        return material.mix(Material(ink, paper.roughness, paper.metallic), inside.float()[:, None])


def _plain(spots: Spots, albedo: tuple[float, ...], roughness: float, metallic: float) -> Material:
    values = spots.position.new_tensor([*albedo, roughness, metallic]).expand(len(spots.position), 5)
    return Material(*values.split([3, 1, 1], 1))


def _recoloured(material: Material, rng: np.random.Generator) -> Material:
    albedo = material.albedo
    if rng.random() < 0.15:
        albedo = albedo.lerp(albedo[:, rng.permutation(3).tolist()], 1 - material.metallic)
    tint = albedo.new_tensor(np.exp(rng.normal(0, 0.05, 3)))
    return Material((albedo + 1e-4) ** rng.uniform(0.7, 1.08) * tint, material.roughness, material.metallic)


def _region(spots: Spots, rng: np.random.Generator) -> Tensor:
    """Where a second material goes, [N,1]: on some pieces, in a band, or in blotches."""
    kind = rng.random()
    if kind < 0.55:
        return spots.position.new_tensor(rng.random(256) < 0.4)[spots.part.long()][:, None]
    if kind < 0.85:
        return ((spots.position[:, 2:] - rng.uniform(-0.8, 0.8)).abs() < rng.uniform(0.05, 0.45)).float()
    return ((noise(spots.position, rng, rng.uniform(3, 14)) - rng.uniform(0.3, 1.3)) * 5).clamp(0, 1)


def noise(position: Tensor, rng: np.random.Generator, frequency: float) -> Tensor:
    """Smooth noise [N,1] of about unit variance."""
    octaves = np.geomspace(0.2, 2.5, 16)
    waves = position @ position.new_tensor(rng.normal(size=(3, 16)) * octaves * frequency)
    amplitude = normalize(waves.new_tensor(octaves**-0.5), dim=0) * math.sqrt(2)
    return (waves + waves.new_tensor(rng.uniform(0, 7, 16))).sin() @ amplitude[:, None]


def _paint_colour(rng: np.random.Generator) -> tuple[float, float, float]:
    """An sRGB colour that things are made in: white, black, grey, muted or strong, seldom violet."""
    ranges = [
        (0, 0.1, 0.75, 0.95),
        (0, 0.15, 0.08, 0.25),
        (0, 0.1, 0.3, 0.7),
        (0.15, 0.55, 0.3, 0.85),
        (0.6, 0.95, 0.4, 0.92),
    ]
    low_saturation, high_saturation, low_value, high_value = ranges[
        rng.choice(5, p=[0.24, 0.14, 0.1, 0.24, 0.28])
    ]
    hue = (
        rng.choice([rng.uniform(-0.03, 0.16), rng.uniform(0.2, 0.66), rng.random()], p=[0.55, 0.35, 0.1]) % 1
    )
    return colorsys.hsv_to_rgb(
        hue, rng.uniform(low_saturation, high_saturation), rng.uniform(low_value, high_value)
    )


def _draw_label(rng: np.random.Generator) -> np.ndarray:
    size = 2 * _LABEL_PX
    palette = [tuple(round(255 * value) for value in _paint_colour(rng)) for _ in range(rng.integers(2, 5))]
    image = Image.new("RGB", (size, size), palette[0])
    draw = ImageDraw.Draw(image)
    for _ in range(rng.integers(0, 4)):
        left, top, width, height = (
            rng.integers(-size // 4, size, 2).tolist() + rng.integers(8, size, 2).tolist()
        )
        figure = draw.rectangle if rng.random() < 0.6 else draw.ellipse
        figure((left, top, left + width, top + height), palette[rng.integers(len(palette))])
    top = int(rng.integers(size // 4))
    while top < size * 0.9:
        height = int(rng.choice([12, 18, 28, 48]))
        word = "".join(rng.choice(list(string.ascii_letters + "     0123"), rng.integers(3, 16)))
        font, ink = ImageFont.load_default(height), palette[rng.integers(1, len(palette))]
        draw.text((int(rng.integers(size // 3)), top), word, ink, font, stroke_width=height // 24)
        top += height + int(rng.integers(2, 30))
    return np.array(image.reduce(2))
