"""The figures of the intrinsic image, depth and normal benchmarks that ReasonX reports."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EQUAL_WITHIN, WINDOW_PX, NEAR_DEGREES = 1.1, 20, 11.25


def whdr(albedo: np.ndarray, judgements: dict[str, Any]) -> float | None:
    """The weighted share of IIW's human comparisons that a linear albedo [H,W,3] gets wrong."""
    height, width = albedo.shape[:2]
    levels = {
        point["id"]: max(
            albedo[min(int(point["y"] * height), height - 1), min(int(point["x"] * width), width - 1)].mean(),
            1e-10,
        )
        for point in judgements["intrinsic_points"]
        if point["opaque"]
    }
    wrong = total = 0.0
    for asked in judgements["intrinsic_comparisons"]:
        weight, points = asked["darker_score"] or 0, (asked["point1"], asked["point2"])
        if asked["darker"] in ("1", "2", "E") and weight > 0 and all(point in levels for point in points):
            ratio = levels[points[1]] / levels[points[0]]
            darker = "1" if ratio > EQUAL_WITHIN else "2" if 1 / ratio > EQUAL_WITHIN else "E"
            wrong, total = wrong + weight * (darker != asked["darker"]), total + weight
    return wrong / total if total else None


def lmse(guess: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float | None:
    """Grosse et al. 2009, on grey images [H,W]: the error left once each window has its own best scale."""
    if min(mask.shape) < WINDOW_PX:
        return None
    step = WINDOW_PX // 2
    own, both, true = (
        sliding_window_view(values * mask, (WINDOW_PX,) * 2)[::step, ::step].sum((2, 3), dtype=np.float64)
        for values in (guess**2, guess * truth, truth**2)
    )
    explained = np.where(own > 1e-5, both**2 / own.clip(min=1e-5), 0)
    return float(1 - explained.sum() / true.sum()) if true.any() else None


def depth_figures(guess: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of depths [N,1], after the best scale and shift, since one image gives neither."""
    columns = np.hstack([guess, np.ones_like(guess)]).astype(np.float64)
    fitted = (columns @ np.linalg.lstsq(columns, truth, rcond=None)[0]).clip(min=truth.min() * 1e-3)
    ratio = np.maximum(fitted / truth, truth / fitted)
    return {"abs_rel": float(np.mean(abs(fitted - truth) / truth)), "delta_1": float(np.mean(ratio < 1.25))}


def normal_figures(guess: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Of directions [N,3]."""
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(guess, truth), axis=1), (guess * truth).sum(1)))
    return {"normal_degrees": float(angles.mean()), "normal_near": float(np.mean(angles < NEAR_DEGREES))}
