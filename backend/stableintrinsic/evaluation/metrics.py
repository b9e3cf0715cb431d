"""The figures of one case. Maps are [H,W,5]: sRGB albedo, roughness and metallic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from scipy.ndimage import find_objects
from scipy.spatial import cKDTree

from ..colour import to_linear
from .standard import lmse, whdr

MOST_DB = 100.0
Perceived = Callable[[np.ndarray, np.ndarray], float | None]


@dataclass(frozen=True)
class Seen:
    """One view of a case."""

    mask: np.ndarray  # [H,W], the pixels that are wholly object
    colour: np.ndarray  # [H,W,3], sRGB
    truth: dict[str, np.ndarray]
    places: np.ndarray  # [H,W,3]: on the mesh, NaN off it; without one, a place that no other view has
    judgements: dict[str, Any] | None = None  # as in IIW's files


def accuracy(
    views: list[Seen], found: list[np.ndarray], scale_each_view: bool, lpips: Perceived | None = None
) -> dict[str, float]:
    """Means over the views."""
    rows: list[dict[str, float]] = [{} for _ in views]
    for row, view, maps in zip(rows, views, found, strict=True):
        for index, key in enumerate(("roughness", "metallic"), 3):
            if key in view.truth:
                row[f"{key}_mse"] = np.mean((maps[..., index] - view.truth[key][..., 0])[view.mask] ** 2)
        if view.judgements:
            row |= _known(whdr=whdr(linear(maps[..., :3]), view.judgements))
    if all("albedo" in view.truth for view in views):
        pairs = [(m[v.mask, :3], v.truth["albedo"][v.mask]) for v, m in zip(views, found, strict=True)]
        scales = [best_scale(*pair) for pair in pairs]
        shared = best_scale(*map(np.concatenate, zip(*pairs, strict=True)))
        for row, view, maps, scale in zip(rows, views, found, scales, strict=True):
            row |= _albedo_figures(view, maps[..., :3], scale if scale_each_view else shared, lpips)
            if len(views) > 1:
                row["view_drift"] = abs(np.log(max(scale, 1e-9) / max(shared, 1e-9)))
    return mean_row(rows)


def mean_row(rows: list[dict[str, float]]) -> dict[str, float]:
    """Each figure's mean over the rows that have it."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: float(np.mean([row[key] for row in rows if key in row])) for key in keys}


def variance(views: list[Seen], runs: list[list[np.ndarray]]) -> dict[str, float]:
    """Of each pixel across runs with different seeds."""
    pixels = [
        np.concatenate([maps[view.mask] for view, maps in zip(views, run, strict=True)]) for run in runs
    ]
    spread = np.var(pixels, 0, ddof=1, dtype=np.float64).mean(0)
    return {"albedo_variance": float(spread[:3].mean()), "material_variance": float(spread[3:].mean())}


def agreement(
    first: list[tuple[Seen, np.ndarray]], second: list[tuple[Seen, np.ndarray]], rescale: bool
) -> float | None:
    """The PSNR between two sets of albedos at the places that both see, if there are any."""
    (here, ours), (there, theirs) = _on_surface(first), _on_surface(second)
    if min(len(here), len(there)) < 2:
        return None
    tree = cKDTree(there)
    spacing = np.median(tree.query(there[:: 1 + len(there) // 500], 2)[0][:, 1])
    distance, nearest = tree.query(here, distance_upper_bound=0.75 * spacing + 1e-9)
    if not (near := np.isfinite(distance)).any():
        return None
    ours, theirs = ours[near], theirs[nearest[near]]
    return psnr(ours * (best_scale(ours, theirs) if rescale else 1) - theirs)


def linear(srgb: np.ndarray) -> np.ndarray:
    return to_linear(torch.from_numpy(srgb)).numpy()


def best_scale(guess: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(guess * truth) / max(np.mean(guess**2), 1e-10))


def psnr(error: np.ndarray) -> float:
    return min(float(-10 * np.log10(np.mean(error**2) + 1e-30)), MOST_DB)


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Wang et al. 2004, with their Gaussian window."""
    a, b, aa, bb, ab = (
        cv2.GaussianBlur(image, (0, 0), 1.5, borderType=cv2.BORDER_REFLECT)
        for image in (first, second, first**2, second**2, first * second)
    )
    light = (2 * a * b + 0.01**2) / (a**2 + b**2 + 0.01**2)
    return float(np.mean(light * (2 * (ab - a * b) + 0.03**2) / (aa - a**2 + bb - b**2 + 0.03**2)))


def likeness(
    image: np.ndarray, truth: np.ndarray, mask: np.ndarray, lpips: Perceived | None
) -> dict[str, float]:
    box = find_objects(mask.astype(int))[0]
    image, truth = (values.clip(0, 1) * mask[..., None] for values in (image, truth))
    return _known(
        psnr=psnr((image - truth)[mask]),
        psnr_crop=psnr((image - truth)[box]),
        rmse=float(np.sqrt(np.mean((image - truth)[mask] ** 2))),
        ssim=ssim(image[box], truth[box]),
        lpips=lpips(image[box], truth[box]) if lpips else None,
    )


def _albedo_figures(
    view: Seen, albedo: np.ndarray, scale: float, lpips: Perceived | None
) -> dict[str, float]:
    mask, truth = view.mask, view.truth["albedo"]
    return likeness(albedo * scale, truth, mask, lpips) | _known(
        psnr_unscaled=psnr((albedo - truth)[mask]),
        lmse=lmse(linear(albedo).mean(2), linear(truth).mean(2), mask),
    )


def _known(**figures: float | None) -> dict[str, float]:
    return {key: value for key, value in figures.items() if value is not None}


def _on_surface(views: list[tuple[Seen, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    known = [view.mask & np.isfinite(view.places[..., 0]) for view, _ in views]
    places, albedos = zip(
        *((v.places[k], m[k, :3]) for (v, m), k in zip(views, known, strict=True)), strict=True
    )
    return np.concatenate(places), np.concatenate(albedos)
