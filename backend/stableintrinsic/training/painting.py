"""Plausible new materials for a batch of objects: recoloured, repainted by part, labelled and worn.

A material is [B,N,5]: linear albedo, roughness and metallic.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import one_hot, pad

from ..colour import to_linear
from ..tensors import dot, fused, rows_of
from .assets import Assets
from .dice import Dice
from .labels import draw_label, paint_colour
from .textures import TextureBank

_METALS = np.array(
    [
        (0.56, 0.57, 0.58),
        (0.85, 0.85, 0.85),
        (0.3, 0.3, 0.31),
        (0.9, 0.68, 0.3),
        (0.85, 0.5, 0.35),
        (0.45, 0.33, 0.15),
    ]
)
_GRIME = np.array([(0.16, 0.06, 0.025), (0.05, 0.04, 0.03), (0.3, 0.26, 0.2), (0.08, 0.11, 0.04)])
_COATS, _OWN = 4, 3
"""An object has a base coat, two more on regions of it, and its own textures."""
_PAINTS = 2000
_ANODISED = 0.12
"""The share of metals that have the colour of a paint."""


@dataclass(frozen=True)
class Spots:
    """The points to paint."""

    position: Tensor  # [B,N,3]
    normal: Tensor  # [B,N,3]
    tangents: Tensor  # [B,N,6]
    uv: Tensor  # [B,N,2]
    texture: Tensor  # [B,N,1], -1 for none
    part: Tensor  # [B,N,1], the connected piece


class Painter:
    def __init__(self, assets: Assets, held: set[str], device: torch.device) -> None:
        """The textures of `held` objects are never lent to others."""
        rng = np.random.default_rng(0)
        own = [texture for model in assets.models for texture in model.textures]
        labels = [
            np.pad(draw_label(rng), ((0, 0), (0, 0), (0, 6)), constant_values=128)
            for _ in range(40 + len(own))
        ]
        self.bank = TextureBank(own + assets.swatches + labels, device)
        self.labels = np.arange(len(labels)) + len(own) + len(assets.swatches)
        self.swatches = np.arange(len(assets.swatches)) + len(own)
        self.lent = np.flatnonzero(
            [model.name not in held for model in assets.models for _ in model.textures]
        )
        self.paints = to_linear(torch.tensor([paint_colour(rng) for _ in range(_PAINTS)])).numpy()

    def paint(self, spots: Spots, repaint: np.ndarray, dice: Dice) -> tuple[Tensor, Tensor]:
        """The material at each spot, and what its relief adds to the normal."""
        position = spots.position
        *blotches, grime = dice.noise(position, (3, 14), (3, 14), (8, 16)).split(1, 2)
        coat = ((spots.texture >= 0) & (dice.each(repaint) == 0)) * _OWN
        for layer, shares in enumerate([(0.7, 0.15), (0.25, 0.03)]):
            wanted = dice.gate(np.where(repaint, *shares)) > 0
            coat = torch.where(_region(spots, blotches[layer], dice) & wanted, layer + 1, coat)
        material, bump = _coated(self.bank, spots, coat, self._coats(dice), _hue_changes(dice))
        material = self._labelled(material, position, dice.which(np.where(repaint, 0.35, 0.06)), dice)
        dirty = dice.gate(np.where(repaint, 0.3, 0.04))
        return material.lerp(_dirt(dice), (grime * 0.8 - dice.uniform(0, 1)).clamp(0, 0.9) * dirty), bump

    def weathered(self, material: Tensor, position: Tensor, which: np.ndarray, dice: Dice) -> Tensor:
        """Steel under the paint: it shows through chips, and rusts round them."""
        if not which.any():
            return material
        broad, fine, mottle = dice.noise(position, (2, 6), (15, 40), (25, 35)).split(1, 2)
        wear, shade = broad + fine * 0.7 - dice.uniform(0.3, 2), dice.rng.uniform(size=(2, dice.count, 1))
        steel = _plain(_METALS[0] * (0.3 + 0.7 * shade[0]), (0.3, 0.6), 1, dice)
        rust = _plain(_GRIME[0] * (0.5 + shade[1]), (0.7, 0.95), 0, dice)
        rust = rust * pad((mottle * 0.3).exp().clamp(max=2).expand(-1, -1, 3), (0, 2), value=1)
        rusty = (
            ((wear + dice.uniform(0, 0.8)) * 1.5).clamp(0, 1) * dice.uniform(0, 1).sqrt() * dice.each(which)
        )
        return material.lerp(rust, rusty).lerp(steel, (wear * 8).clamp(0, 1) * dice.gate(which * 0.65))

    def soiled(
        self, material: Tensor, spots: Spots, visible: Tensor, which: np.ndarray, dice: Dice
    ) -> Tensor:
        """Dirt that follows the shape as light does: it gathers in hollows, or settles on top."""
        if not which.any():
            return material
        hidden = 1 - visible.sum(2, keepdim=True) * (2 / visible.shape[2])
        gathered = (hidden * 3).lerp(spots.normal[..., 2:] * 1.3, dice.gate(0.35))
        broad, fine = dice.noise(spots.position, (2, 8), (12, 35)).split(1, 2)
        amount = (gathered + (broad + fine) * dice.uniform(0.1, 0.4) - dice.uniform(0.2, 1)).clamp(0, 1)
        return material.lerp(_dirt(dice), amount * dice.uniform(0.3, 0.9) * dice.each(which))

    def _coats(self, dice: Dice) -> Tensor:
        """The settings [B,_COATS,20] that `_coated` takes apart."""
        rng, size = dice.rng, (dice.count, _COATS)
        kind = rng.choice(["swatch", "lent", "paint", "metal"], size, p=[0.3, 0.23, 0.28, 0.19])
        kind[:, _OWN] = "own"
        own, lent = kind == "own", (kind == "lent") & (len(self.lent) > 0)
        textured = len(self.swatches) > 0
        plain = ~own & ~lent & ((kind != "swatch") | (not textured))
        texture = rng.choice(self.swatches if textured else self.labels, size)
        texture[lent] = rng.choice(self.lent, lent.sum())

        metal = kind == "metal"
        colour = self.paints[rng.integers(_PAINTS, size=size)]
        bare = metal & (rng.random(size) >= _ANODISED)
        colour[bare] = rng.choice(_METALS, bare.sum()) * rng.uniform(0.25, 1.05, (bare.sum(), 1))
        wear, means = rng.random(size) ** 2 * 0.6 * textured, self.bank.means[texture]
        by_uv = own | (lent & (rng.random(size) < 0.6))
        columns = [
            texture,
            by_uv,
            np.select([by_uv, lent], [1, rng.uniform(0.15, 0.5, size)], rng.uniform(0.25, 1, size)),
            rng.random((*size, 2)) * ~own[..., None],
            plain,
            colour,
            _usual_roughness(metal, colour, wear, rng),
            metal,
            wear,
            means[..., :3].mean(2),
            means[..., 3],
            np.select([own, plain], [rng.uniform(0.5, 1.2, size), wear * 0.7], rng.random(size)),
            np.where(plain, 1, rng.uniform(0.68, 1.1, size)),
            np.exp(rng.normal(0, 0.05, (*size, 3))),
            rng.normal(0, 0.09, size),
        ]
        return dice.put(np.dstack(columns).astype(float))

    def _labelled(self, material: Tensor, position: Tensor, which: np.ndarray, dice: Dice) -> Tensor:
        if not which.any():
            return material
        x, y, z = position.split(1, 2)
        turn, half, wrapped = dice.uniform(0, math.tau), dice.uniform(0.15, 0.7), dice.gate(0.5) > 0
        height = (z - dice.uniform(-0.3, 0.3)) / (2 * half) + 0.5
        around = (torch.atan2(y, x) + turn) / math.tau * dice.uniform(1, 4).floor()
        across = (x * turn.cos() + y * turn.sin()) / (2 * half * dice.uniform(0.7, 1.5)) + 0.5
        inside = ((height - 0.5).abs() < 0.5) & (wrapped | ((across - 0.5).abs() < 0.5))
        label = dice.put(dice.rng.choice(self.labels, (dice.count, 1, 1)))
        uv = torch.cat([torch.where(wrapped, around, across), height], 2)
        gloss = dice.uniform(0.2, 0.8), dice.gate(0.4)
        return _printed(self.bank, material, label, uv, inside * dice.each(which), *gloss)


@fused
def _coated(
    bank: TextureBank, spots: Spots, coat: Tensor, coats: Tensor, hue: Tensor
) -> tuple[Tensor, Tensor]:
    settings = rows_of(coats, coat[..., 0]).split([1, 1, 1, 2, 1, 3, 1, 1, 1, 1, 1, 1, 1, 3, 1], 2)
    texture, by_uv, scale, offset, plain, colour, plain_roughness, plain_metallic = settings[:8]
    wear, mean_albedo, mean_roughness, relief, gamma, tint, rougher = settings[8:]

    # Box mapping: a spot without UVs takes the two axes that its normal leans least along.
    axis = one_hot(spots.normal.abs().argmax(2), 3).float()
    by_uv = (by_uv > 0) & (spots.texture >= 0)
    box = torch.cat([axis.roll(1, 2), axis.roll(2, 2)], 2)
    across, along = torch.where(by_uv, spots.tangents, box).split(3, 2)
    uv = torch.where(by_uv, spots.uv, torch.cat([dot(spots.position, across), dot(spots.position, along)], 2))
    found = bank.at(torch.where(coat == _OWN, spots.texture, texture.long()), uv * scale + offset)
    albedo, roughness, metallic, x, y = found.split([3, 1, 1, 1, 1], 2)

    mottle = (albedo.mean(2, keepdim=True) / (mean_albedo + 1e-3) + 0.02) ** wear
    shifted = (albedo[..., None, :] * hue[:, None]).sum(3).clamp(min=0).lerp(albedo, metallic)
    albedo = ((shifted + 1e-4) ** gamma * tint).lerp(colour * mottle, plain)
    roughness = (roughness + rougher).lerp(plain_roughness + (roughness - mean_roughness) * wear, plain)
    material = [albedo.clamp(0.002, 0.92), roughness.clamp(0.04, 1), metallic.lerp(plain_metallic, plain)]
    return torch.cat(material, 2), (across * x + along * y) * relief


@fused
def _printed(
    bank: TextureBank,
    material: Tensor,
    label: Tensor,
    uv: Tensor,
    amount: Tensor,
    paper: Tensor,
    direct: Tensor,
) -> Tensor:
    """Ink is as rough as its paper, or as the surface if it is `direct`ly on that."""
    ink = bank.at(label, uv)[..., :3].clamp(0.002, 0.92)
    roughness = paper.lerp(material[..., 3:4], direct)
    return material.lerp(torch.cat([ink, roughness, 0 * roughness], 2), amount)


def _usual_roughness(
    metal: np.ndarray, colour: np.ndarray, wear: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Of plain coats, as artists set it on the training objects. Where no gloss shows, this is the answer.

    Their flawless paint has a mean of 0.42 and a median of 0.37. White is smoother, and mottled is rougher.
    """
    mean = 0.42 - 0.09 * (colour.mean(-1) > 0.5) + 0.25 * wear
    paint = rng.beta(4.5 * mean, 4.5 * (1 - mean))
    return np.where(metal, rng.lognormal(math.log(0.31), 0.42, metal.shape), paint)


def _plain(albedo: np.ndarray, roughness: tuple[float, float], metallic: float, dice: Dice) -> Tensor:
    return dice.put(np.c_[albedo, dice.rng.uniform(*roughness, dice.count), [metallic] * dice.count][:, None])


def _dirt(dice: Dice) -> Tensor:
    return _plain(_GRIME[dice.rng.integers(len(_GRIME), size=dice.count)], (0.6, 0.95), 0, dice)


def _hue_changes(dice: Dice) -> Tensor:
    """Colour matrices [B,3,3] that turn the hue and change the saturation."""
    turn = dice.rng.normal(0, np.where(dice.which(0.2), 2, 0.08))
    saturation = np.exp(dice.rng.normal(-0.05, 0.2, (dice.count, 1, 1)))
    turned = Rotation.from_rotvec(turn[:, None] * np.full(3, 3**-0.5)).as_matrix()
    return dice.put((turned - 1 / 3) * saturation + 1 / 3)


def _region(spots: Spots, blotches: Tensor, dice: Dice) -> Tensor:
    """Where another coat goes, [B,N,1]: on some pieces, in a band, or in blotches."""
    kind = dice.uniform(0, 1)
    pieces = rows_of(dice.uniform(0, 1, 256, 1), spots.part[..., 0].long()) < 0.4
    band = (spots.position[..., 2:] - dice.uniform(-0.8, 0.8)).abs() < dice.uniform(0.05, 0.45)
    return torch.where(kind < 0.6, pieces, torch.where(kind < 0.87, band, blotches > dice.uniform(0.3, 1.3)))
