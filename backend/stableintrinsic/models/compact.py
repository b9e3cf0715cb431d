"""`compact`: a one-step estimator small enough to train and run on a processor.

A U-Net with cross-view and cross-component attention reads the views at half size. A per-pixel
head then injects each pixel's own detail, and twice refits the light and pools like materials.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate, normalize, pad, relu, softplus

from ..colour import from_log, to_log
from .features import FEATURES, Inputs, prepare
from .interface import Estimate, Views
from .layers import (
    DetailInjection,
    LightRefit,
    MaterialPooling,
    ResidualBlock,
    ViewAndComponentAttention,
    average_alike,
    likeness_cues,
    zeroed,
)

TRAINING_KEYS, INFERENCE_KEYS = 192, 768
METAL_REACH = (0.5, 0.12, 0.12, 0.5, 0.5, 0.5)
"""How far metal is pooled: in log brightness, two log colour differences, and position."""


@dataclass(frozen=True)
class CompactConfig:
    widths: tuple[int, ...] = (24, 48, 72, 96)  # at 1/2, 1/4, 1/8 and 1/16 size
    head_width: int = 48
    rounds: int = 2
    view_px: int = 128  # at inference; a multiple of 32


class Trunk(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 2, stride=2), ResidualBlock(after))
            for before, after in pairwise((FEATURES, *widths))
        )
        self.attention = nn.ModuleList(ViewAndComponentAttention(widths[-1]) for _ in range(2))
        self.narrow = nn.ModuleList(nn.Conv2d(wide, thin, 1) for thin, wide in pairwise(widths))
        self.up = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Half-size features [B*V,C,h,w] of views [B,V,H,W,C], and a summary [B,C] of each object."""
        features, skips = images.flatten(0, 1).permute(0, 3, 1, 2), []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for attention in self.attention:
            features = attention(features, len(images))
        summary = features.mean((2, 3)).unflatten(0, images.shape[:2]).mean(1)
        for level in reversed(range(len(self.up))):
            doubled = interpolate(self.narrow[level](features), scale_factor=2, mode="nearest")
            features = self.up[level](skips[level] + doubled)
        return features, summary


class Round(nn.Module):
    """One improvement of the log albedo from what the rest of the object says."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool, self.refit = MaterialPooling(width), LightRefit(width)
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(width + self.pool.width_out + 7, 2 * width)
        self.update = nn.Linear(2 * width, width)
        self.step = zeroed(nn.Linear(width, 9))

    def forward(self, features: Tensor, log_albedo: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor]:
        normed = self.norm(features)
        keys = TRAINING_KEYS if self.training else INFERENCE_KEYS
        pooled = self.pool(normed * 0.5, log_albedo, inputs.position, keys)
        to_local, to_global = pooled[..., :3].unbind(2)
        delit = inputs.log_colour - inputs.log_shading.mean(2, keepdim=True)
        to_refit = delit - self.refit(normed, inputs.basis, delit - log_albedo - to_global) - log_albedo

        level = log_albedo.mean(2, keepdim=True) / 2 + 1
        seen = torch.cat([normed, pooled.flatten(2) * 2, to_refit * 2, delit - log_albedo, level], 2)
        features = features + self.update(relu(self.mix(seen)))
        gates, shift = self.step(features).split([6, 3], 2)
        moves = torch.stack([to_local, to_global, to_refit], 2)
        grey = moves.mean(3, keepdim=True)
        gates = (gates - 1.5).sigmoid()[..., None]
        move = gates[:, :, :3] * grey + gates[:, :, 3:] * (moves - grey)
        return features, log_albedo + move.sum(2) + _mostly_grey(shift)


class Compact(nn.Module):
    def __init__(self, config: CompactConfig) -> None:
        super().__init__()
        self.config, width = config, config.head_width
        self.trunk = Trunk(config.widths)
        self.lift = nn.Linear(config.widths[0], width)
        self.lift_summary = nn.Linear(config.widths[-1], width)
        self.detail = DetailInjection(FEATURES, width)
        self.first = zeroed(nn.Linear(width, 5))
        self.rounds = nn.ModuleList(Round(width) for _ in range(config.rounds))
        self.exposure = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), zeroed(nn.Linear(width, 3))
        )
        self.maps = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), zeroed(nn.Linear(width, 11))
        )

    @property
    def view_px(self) -> int:
        return self.config.view_px

    def forward(self, inputs: Inputs) -> Estimate:
        """The maps [B,N,C] at the chosen pixels."""
        coarse, summary = self.trunk(inputs.images)
        features = self.lift(_sample(coarse, inputs)) + self.lift_summary(summary)[:, None]
        own = inputs.images.flatten(1, 3).gather(1, inputs.pixel[..., None].expand(-1, -1, FEATURES))
        features = self.detail(own, features)

        shift, grey_gate, tint_gate = self.first(features).split([3, 1, 1], 2)
        grey = inputs.log_shading.mean(2, keepdim=True)
        shading = (0.7 + 0.3 * grey_gate) * grey + (0.3 + 0.3 * tint_gate) * (inputs.log_shading - grey)
        log_albedo = inputs.log_colour - shading + _mostly_grey(shift)
        for step in self.rounds:
            features, log_albedo = step(features, log_albedo, inputs)
        roughness, metal, light, normal, depth, veil, lift = self.maps(features).split(
            [1, 1, 3, 3, 1, 1, 1], 2
        )

        # A dielectric's reflection adds a grey veil, which no ratio removes: subtract it softly.
        log_albedo = log_albedo - softplus(2 * (veil - 4.6 - log_albedo)).clamp(max=4) / 2 + 0.3 * lift
        log_albedo = log_albedo + _mostly_grey(self.exposure(features.mean(1, keepdim=True)))
        return Estimate(
            albedo=from_log(log_albedo.clamp(max=1)),
            roughness=(roughness + 0.4).sigmoid(),
            metal_logit=metal * 2 - 1.5,
            irradiance=(inputs.log_shading + light).clamp(max=5).exp(),
            normal=normalize(inputs.camera_normal * 2 + normal + normal.new_tensor([0, 0, 0.1]), dim=2),
            depth=depth,
        )

    @torch.inference_mode()
    def estimate(self, views: Views) -> Estimate:
        order = torch.randperm(len(views.colour), generator=torch.Generator().manual_seed(0))
        device, spare = self.lift.weight.device, -views.mask.shape[1] % 2 ** len(self.config.widths)
        views = replace(views, mask=pad(views.mask, (0, spare, 0, spare)))
        inputs = Inputs(*(part.to(device) for part in vars(prepare(views, order)).values()))
        maps, unshuffle = self(inputs), order.argsort()

        # A material is metal or not as a whole: deciding pixel by pixel would leave blotches.
        likeness = (
            likeness_cues(to_log(maps.albedo), inputs.position)
            * maps.albedo.new_tensor(METAL_REACH).reciprocal()
        )
        maps = replace(
            maps,
            metal_logit=average_alike(likeness[:, None], maps.metal_logit[:, None, :INFERENCE_KEYS])[:, 0],
        )
        return Estimate(*(part[0].to(views.colour.device)[unshuffle] for part in vars(maps).values()))


def _mostly_grey(shift: Tensor) -> Tensor:
    """A log RGB shift from one brightness and two weaker colour channels."""
    return shift @ shift.new_tensor([[0.3, 0.3, 0.3], [0.08, 0, -0.08], [-0.03, 0.06, -0.03]])


def _sample(coarse: Tensor, inputs: Inputs) -> Tensor:
    """Bilinear values [B,N,C] of feature maps at the chosen pixels, with views stacked as rows."""
    objects, views, height, width = inputs.images.shape[:4]
    stacked = coarse.permute(0, 2, 3, 1).reshape(objects, -1, *coarse.shape[3:], coarse.shape[1])
    row = inputs.pixel // width
    inside = (row % height + 0.5).clamp(1, height - 1)
    x, y = (inputs.pixel % width + 0.5) / width, (row // height + inside / height) / views
    grid = torch.stack([x, y], 2)[:, None] * 2 - 1
    return grid_sample(stacked.permute(0, 3, 1, 2), grid, align_corners=False)[:, :, 0].mT
