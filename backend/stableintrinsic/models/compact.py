"""`compact`: a one-step estimator small enough to train and run on a processor.

A U-Net with cross-view and cross-component attention reads the views at half size. A per-pixel
head then injects each pixel's own detail, and in a few rounds refits the light and pools like materials.
"""

from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate, layer_norm, normalize, pad, softplus

from ..colour import dimming, from_log
from ..tensors import rows_of
from .evening import even_metal, even_roughness
from .features import BASIC_FEATURES, MATTE_BASIS, Inputs, prepare
from .interface import Estimate, Traits, Views, decide_metal
from .layers import (
    Attention,
    DenseBlock,
    ResidualBlock,
    ViewAndComponentAttention,
    across_views,
    as_images,
    zeroed,
)
from .parts import MOST_POINTS, PartRound, UnlitHead
from .pooling import LightRefit, MaterialPooling

METERED_PIXELS = 20_000
MESHED_POWER = 0.8
"""Softens the pixels' weights where there is a mesh. In full, they make more false metal there."""
USUAL_PEAK, MOST_LIFT = 0.55, 3
"""Views whose highlights are dimmer than that are brightened, or gloss and metal would be missed."""
BRIGHTEST_BULK = 0.6
"""Views are dimmed until 97% of their pixels are under this. In training, mostly metal is brighter."""
GAIN_UNDONE = 0.75
"""The power of either gain that is taken out of the albedo again: the object may well be dark, or white."""
UNLIT_FROM, UNLIT_SPAN = 2, 1.5
"""The log odds over which a texture is kept as it is. Those of an evenly lit scan can pass 0."""


@dataclass(frozen=True)
class CompactConfig:
    """Stored models lack the settings that were added after them, so no default may change."""

    widths: tuple[int, ...] = (24, 48, 72, 96)  # at 1/2, 1/4, 1/8 and 1/16 size
    head_width: int = 48
    rounds: int = 2
    view_px: int = 128  # at inference; a multiple of 32
    features: int = 24  # how many of the input channels it reads
    deep_levels: tuple[int, ...] = ()  # those with a second block, on the way down and up
    attention_layers: int = 2  # at the smallest size
    fine_attention_layers: int = 0  # at twice that
    attention_heads: int = 3
    normalised: bool = False
    pooling_heads: int = 2
    pooling_keys: int = 768
    gloss_rounds: int = 0  # further rounds, whose light has reflections
    parts: int = 0  # that a `PartRound` judges before each of those; 0 for none
    unlit_parts: int = 0  # that `UnlitHead` compares; 0 for no such head
    even_roughness: bool = False  # at inference


class Trunk(nn.Module):
    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        widths, heads = config.widths, config.attention_heads

        def blocks(level: int, count: int) -> list[nn.Module]:
            count += level in config.deep_levels
            return [ResidualBlock(widths[level], config.normalised) for _ in range(count)]

        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 2, stride=2), *blocks(level, 1))
            for level, (before, after) in enumerate(pairwise((config.features, *widths)))
        )
        self.attention = nn.ModuleList(
            ViewAndComponentAttention(widths[-1], heads) for _ in range(config.attention_layers)
        )
        self.fine_attention = nn.ModuleList(
            Attention(widths[-2], heads) for _ in range(config.fine_attention_layers)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wide, thin, 1) for thin, wide in pairwise(widths))
        self.up = nn.ModuleList(ResidualBlock(width, config.normalised) for width in widths[:-1])
        self.deeper = nn.ModuleList(nn.Sequential(*blocks(level, 0)) for level in range(len(self.up)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Half-size features [B*V,C,h,w] of views [B,V,H,W,C], and a summary [B,C] of each object."""
        features, skips, views = images.flatten(0, 1).permute(0, 3, 1, 2), [], images.shape[1]
        for down in self.down:
            features = down(features)
            skips.append(features)
        for index, attention in enumerate(self.attention):
            alone = index in (2, 4)  # each view may have its own exposure and light
            features = attention(features, 1 if alone else views).to(features.dtype)
        summary = features.mean((2, 3)).unflatten(0, images.shape[:2]).mean(1)
        for level in reversed(range(len(self.up))):
            doubled = interpolate(self.narrow[level](features), scale_factor=2, mode="nearest")
            features = self.up[level](skips[level] + doubled.to(features.dtype))
            for attention in self.fine_attention if level == len(self.up) - 1 else []:
                features = as_images(attention(across_views(features.flatten(2).mT, views)), features)
            features = self.deeper[level](features)
        return features, summary


class Round(nn.Module):
    """One improvement of the log albedo from what the rest of the object says."""

    def __init__(self, config: CompactConfig, by_hue: bool = False, shut: float = 1.5) -> None:
        """Its moves start out gated by the log odds `-shut`."""
        super().__init__()
        width, self.keys, self.shut = config.head_width, config.pooling_keys, shut
        self.pool, self.refit = MaterialPooling(width, config.pooling_heads, by_hue), LightRefit(width)
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(width + self.pool.width_out + 7, 2 * width)
        self.update = zeroed(nn.Linear(2 * width, width))
        self.step = zeroed(nn.Linear(width, 2 * (config.pooling_heads + 1) + 3))

    def forward(
        self, features: Tensor, log_albedo: Tensor, delit: Tensor, position: Tensor, basis: Tensor
    ) -> tuple[Tensor, Tensor]:
        normed = self.norm(features)
        keys = min(self.keys, features.shape[1] // 8) if self.training else self.keys
        power = 1 + (MESHED_POWER - 1) * basis[:, :1, MATTE_BASIS - 1, None]  # that term is 1 with a mesh
        pooled = self.pool(normed * 0.5, log_albedo, position, keys, power)
        to_global = pooled[:, :, 1, :3]
        to_refit = delit - self.refit(normed, basis, delit - log_albedo - to_global, power) - log_albedo

        level = log_albedo.mean(2, keepdim=True) / 2 + 1
        seen = torch.cat([normed, pooled.flatten(2) * 2, to_refit * 2, delit - log_albedo, level], 2)
        features = features + self.update(self.mix(seen).relu_())
        step, moves = self.step(features), torch.cat([pooled[..., :3], to_refit[:, :, None]], 2)
        grey_gate, tint_gate = (step[..., :-3, None] - self.shut).sigmoid().chunk(2, 2)
        grey = moves.mean(3, keepdim=True)
        move = grey_gate * grey + tint_gate * (moves - grey)
        return features, log_albedo + move.sum(2) + _mostly_grey(step[..., -3:])


class Compact(nn.Module):
    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        self.config, width = config, config.head_width
        self.trunk = Trunk(config)
        self.lift = nn.Linear(config.widths[0], width)
        self.lift_summary = nn.Linear(config.widths[-1], width)
        self.detail = DenseBlock(width, config.features)
        self.first = zeroed(nn.Linear(width, 5))
        self.rounds = nn.ModuleList(Round(config) for _ in range(config.rounds))
        self.gloss_rounds = nn.ModuleList(
            Round(config, by_hue=index % 2 == 0, shut=2.5) for index in range(config.gloss_rounds)
        )
        self.exposure = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), zeroed(nn.Linear(width, 3))
        )
        self.maps = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), zeroed(nn.Linear(width, 11))
        )
        seen, summary = width + config.features + 3, config.widths[-1]
        self.part_rounds = nn.ModuleList(
            PartRound(width, seen, summary, config.parts) for _ in self.gloss_rounds if config.parts
        )
        self.unlit = UnlitHead(seen, summary, config.unlit_parts) if config.unlit_parts else None

    @property
    def traits(self) -> Traits:
        more = "irradiance", "normal", "depth"
        return Traits(self.config.view_px, uses_geometry=True, keeps_detail=True, also_gives=more)

    def placed(self, device: str) -> "Compact":
        return self.to(device)

    def forward(self, inputs: Inputs) -> Estimate:
        """The maps [B,N,C] at the chosen pixels."""
        images = inputs.images[..., : self.config.features]
        size = images.shape[2]
        spare = -size % 2 ** len(self.config.widths)
        coarse, summary = self.trunk(pad(images, (0, 0, 0, spare, 0, spare)) if spare else images)
        coarse = coarse[..., : size // 2, : size // 2]
        with torch.autocast(images.device.type, enabled=False):  # pooling and the refit need all the digits
            features = (
                self.lift(_sample(coarse.float(), inputs)) + self.lift_summary(summary.float())[:, None]
            )
            own = rows_of(images.flatten(1, 3), inputs.pixel)
            return self._head(self.detail(features, own), own, summary.float(), inputs)

    def _head(self, features: Tensor, own: Tensor, summary: Tensor, inputs: Inputs) -> Estimate:
        shift, grey_gate, tint_gate = self.first(features).split([3, 1, 1], 2)
        grey = inputs.log_shading.mean(2, keepdim=True)
        shading = (0.7 + 0.3 * grey_gate) * grey + (0.3 + 0.3 * tint_gate) * (inputs.log_shading - grey)
        log_albedo = inputs.log_colour - shading + _mostly_grey(shift)
        delit, matte = inputs.log_colour - grey, inputs.basis[..., :MATTE_BASIS]
        for step in self.rounds:
            features, log_albedo = step(features, log_albedo, delit, inputs.position, matte)
        for judge, step in zip_longest(self.part_rounds, self.gloss_rounds):
            if judge:
                features = judge(
                    features, [own, inputs.log_colour - log_albedo], summary, log_albedo, inputs.place
                )
            features, log_albedo = step(features, log_albedo, delit, inputs.place, inputs.basis)
        roughness, metal, light, normal, depth, veil, lift = self.maps(features).split(
            [1, 1, 3, 3, 1, 1, 1], 2
        )

        # A dielectric's reflection adds a grey veil, which no ratio removes: subtract it softly.
        log_albedo = log_albedo - softplus(2 * (veil - 4.6 - log_albedo)).clamp(max=4) / 2 + 0.3 * lift
        log_albedo = log_albedo + _mostly_grey(self.exposure(features.mean(1, keepdim=True)))
        unlit = None
        if self.unlit:
            normed = layer_norm(features[:, :MOST_POINTS], features.shape[2:])
            seen = [normed, own, inputs.log_colour - log_albedo]
            unlit = self.unlit(seen, summary, log_albedo, inputs.place).expand_as(depth)
        return Estimate(
            albedo=from_log(log_albedo.clamp(max=1)),
            roughness=(roughness + 0.4).sigmoid(),
            metal_logit=metal * 2 - 1.5,
            irradiance=(inputs.log_shading + light).clamp(max=5).exp(),
            normal=normalize(
                inputs.camera_normal * 2 + normal + pad(torch.full_like(depth, 0.1), (2, 0)), dim=2
            ),
            depth=depth,
            unlit_logit=unlit,
        )

    @torch.inference_mode()
    def estimate(self, views: Views, steps: int = 1, seed: int = 0) -> Estimate:
        order = torch.randperm(len(views.colour), generator=torch.Generator().manual_seed(0))
        device = self.lift.weight.device
        gain = _usual_exposure(views.colour[order[:METERED_PIXELS]])
        exposed = replace(views, colour=views.colour * gain)
        inputs = prepare(exposed, order, basic=self.config.features <= BASIC_FEATURES)
        inputs = inputs.changed(lambda part: part.to(device))
        maps, unshuffle = self(inputs), order.argsort()

        albedo = maps.albedo / gain**GAIN_UNDONE
        if views.baked and maps.unlit_logit is not None:  # a photo is always lit, however evenly
            sure = ((maps.unlit_logit - UNLIT_FROM) / UNLIT_SPAN).clamp(0, 1)
            albedo = albedo.lerp(from_log(inputs.log_colour) / gain, sure)
        roughness, metal_logit = maps.roughness, even_metal(maps.metal_logit, maps.albedo, inputs.position)
        if self.config.even_roughness:
            normal = views.geometry.normal[None, order].to(device) if views.geometry else None
            roughness = even_roughness(roughness, decide_metal(metal_logit), inputs.place, normal)
        maps = replace(
            maps,
            albedo=albedo,
            roughness=roughness,
            irradiance=None if maps.irradiance is None else maps.irradiance / gain ** (1 - GAIN_UNDONE),
            metal_logit=metal_logit,
        )
        return maps.changed(lambda values: values[0].to(views.colour.device)[unshuffle])


def _usual_exposure(colour: Tensor) -> float:
    """The gain that brings linear colours [N,3] within the exposures of the training samples."""
    peaks = colour.amax(1)
    lift = max(1, USUAL_PEAK / max(float(peaks.quantile(0.995)), USUAL_PEAK / MOST_LIFT))
    return lift * dimming(peaks, BRIGHTEST_BULK)


def _mostly_grey(shift: Tensor) -> Tensor:
    """A log RGB shift from one brightness and two weaker colour channels."""
    level, warm, green = shift.unbind(-1)
    tint = torch.stack([0.08 * warm - 0.03 * green, 0.06 * green, -0.08 * warm - 0.03 * green], -1)
    return 0.3 * level[..., None] + tint


def _sample(coarse: Tensor, inputs: Inputs) -> Tensor:
    """Bilinear values [B,N,C] of feature maps at the chosen pixels, with views stacked as rows."""
    objects, views, height, width = inputs.images.shape[:4]
    stacked = coarse.permute(0, 2, 3, 1).reshape(objects, -1, *coarse.shape[3:], coarse.shape[1])
    row = inputs.pixel // width
    inside = (row % height + 0.5).clamp(1, height - 1)
    x, y = (inputs.pixel % width + 0.5) / width, (row // height + inside / height) / views
    grid = torch.stack([x, y], 2)[:, None] * 2 - 1
    return grid_sample(stacked.permute(0, 3, 1, 2), grid, align_corners=False)[:, :, 0].mT
