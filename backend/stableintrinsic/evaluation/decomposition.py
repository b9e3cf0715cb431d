"""ReasonX's figures that need more of a model than its materials. Each image is given alone, with no mesh."""

import zlib
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..capture import Frame
from ..colour import to_srgb
from ..device import OnBestDevice
from ..judging.answers import alignments
from ..judging.judge import Judge
from ..judging.modalities import MODALITIES, modalities_of, readings
from ..judging.pairs import PAIRS, some_pairs
from ..judging.pictures import Picture
from ..models.interface import Estimate
from ..texture.photos import Photo
from .lpips import Lpips
from .metrics import Seen, best_scale, likeness, linear
from .standard import depth_figures, normal_figures

JUDGED_PX = 256


@dataclass(frozen=True)
class Examiners:
    lpips: Lpips | None = None
    judge: Judge | None = None
    pairs: dict[tuple[str, str], Tensor] = field(default_factory=dict)  # the first model's serve for all


@torch.inference_mode()
def decomposition(frame: Frame, view: Seen, model: OnBestDevice, examiners: Examiners) -> dict[str, float]:
    if not (model.traits.also_gives or examiners.judge):
        return {}
    picture = Picture.read(frame, model.traits.view_px)
    own = model.retrying(lambda: model.estimate(picture.views))
    maps = own.changed(partial(Photo(frame, None, model.traits.view_px).as_estimated, picture.mask))
    figures = _cycle(view, maps, examiners.lpips)
    for key, score in (("depth", depth_figures), ("normal", normal_figures)):
        if key in view.truth and key in model.traits.also_gives:
            known = view.mask & view.truth[key].any(2)
            both = (values[known] for values in (getattr(maps, key).numpy(), view.truth[key]))
            figures |= score(*both) if known.any() else {}
    if examiners.judge:
        figures |= _alignment(frame, picture, own, modalities_of(model.traits), examiners)
    return figures


def _cycle(view: Seen, maps: Estimate, lpips: Lpips | None) -> dict[str, float]:
    """How near the maps come to making the image again."""
    if maps.irradiance is None:
        return {}
    made = maps.albedo * maps.irradiance + (0 if maps.residual is None else maps.residual)
    scale = best_scale(made.numpy()[view.mask], linear(view.colour[view.mask]))
    figures = likeness(to_srgb(made * scale).numpy(), view.colour, view.mask, lpips)
    return {f"cycle_{key}": value for key, value in figures.items() if key != "psnr_crop"}


def _alignment(
    frame: Frame, picture: Picture, maps: Estimate, names: list[str], examiners: Examiners
) -> dict[str, float]:
    assert examiners.judge
    found, judged, answered = readings(picture.colour, maps), Picture.read(frame, JUDGED_PX), []
    for name in names:
        rng, modality = np.random.default_rng(zlib.crc32((judged.digest + name).encode())), MODALITIES[name]
        pairs = examiners.pairs.setdefault(
            (judged.digest, name), some_pairs(picture, modality, PAIRS, rng, found)
        )
        answered.append((modality, picture.rows(pairs), examiners.judge.answers(judged, modality, pairs)))
    return alignments(found, answered)
