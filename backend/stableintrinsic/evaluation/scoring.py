"""Runs one model on one case, and scores it."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ..capture import Frame
from ..colour import to_srgb
from ..datasets.cases import Case, Shot
from ..device import OnBestDevice
from ..errors import UserError
from ..geometry.asset import Asset, read_mesh
from ..geometry.cameras import relate
from ..photo_set import PhotoSet
from ..texture.carry import encode_maps
from ..texture.frames import read_frame_pixels
from ..texture.photos import Photo
from .decomposition import Examiners, decomposition
from .metrics import Seen, accuracy, agreement, variance

NOTHING = "nothing"


@dataclass(frozen=True)
class Protocol:
    seeds: int = 3
    geometry: bool = True
    raw: bool = False
    scale_each_view: bool = False
    lpips: bool = False
    judge: str = ""

    def __str__(self) -> str:
        return " ".join(
            [
                "Up to four views of each object, each cropped to its mask and estimated together,",
                "with the mesh where there is one." if self.geometry else "without any mesh.",
                "Maps are each network's own output,"
                if self.raw
                else "Maps have the image's detail carried in,",
                "in 8 bits at the image's size. Albedo is compared in sRGB after one least-squares scale for",
                "each view." if self.scale_each_view else "all views of an object.",
                "psnr and the MSEs are over the object's pixels;",
                "psnr_crop and ssim are over its bounding box, on black.",
                f"Variances are of each pixel over {self.seeds} seeds."
                if self.seeds > 1
                else "There is one seed.",
                "view_psnr and light_psnr compare the albedo of one point in two views and in two lightings;",
                "view_drift is the log of how far a view's best scale is from its object's.",
                "The cycle, depth, normal and alignment figures are of the first image, estimated alone.",
                *[f"Alignments are with the model-labelled answers of {self.judge}."] * bool(self.judge),
                "Seconds are the median for one object.",
                f"'{NOTHING}' takes the image as the albedo, with roughness 0.5 and no metal.",
            ]
        )


@dataclass(frozen=True)
class Scored:
    figures: dict[str, float]
    seconds: dict[str, float]
    first_view: Seen
    first_maps: np.ndarray


def score(case: Case, model: OnBestDevice | None, protocol: Protocol, examiners: Examiners) -> Scored:
    """No `model` stands for doing nothing."""
    asset = Asset.from_mesh(read_mesh(case.mesh)) if case.mesh else None

    def run(shots: list[Shot], views: list[Seen], seed: int) -> tuple[list[np.ndarray], dict[str, float]]:
        if model:
            return _estimated(shots, asset if protocol.geometry else None, model, seed, protocol.raw)
        return [
            np.dstack([v.colour, 0 * v.colour[..., :2] + np.array([0.5, 0], np.float32)]) for v in views
        ], {}

    views, relit = (
        [_seen(shot, n, asset) for n, shot in enumerate(shots)] for shots in (case.shots, case.relit)
    )
    runs = [run(case.shots, views, seed) for seed in range(protocol.seeds)]
    found, seconds = runs[0][0], runs[-1][1]
    figures = accuracy(views, found, protocol.scale_each_view, examiners.lpips)
    if model:
        model.seed = 0
        figures |= decomposition(case.shots[0].frame, views[0], model, examiners)
    if len(runs) > 1:
        figures |= variance(views, [maps for maps, _ in runs])

    pairs = list(zip(views, found, strict=True))
    agreements = {
        "view_psnr": agreement(pairs[::2], pairs[1::2], rescale=False) if asset and pairs[1:] else None
    }
    if relit:
        again = list(zip(relit, run(case.relit, relit, 0)[0], strict=True))
        agreements["light_psnr"] = agreement(pairs, again, rescale=True)
    return Scored(figures | {k: v for k, v in agreements.items() if v is not None}, seconds, *pairs[0])


def _seen(shot: Shot, number: int, asset: Asset | None) -> Seen:
    colour, alpha = read_frame_pixels(shot.frame)
    (height, width), mask = alpha.shape[:2], (alpha[..., 0] > 0.99).numpy()
    places = np.dstack([*np.indices(mask.shape), np.full(mask.shape, 2 * number)]).astype(np.float32)
    truth = {}
    if asset:
        on_mesh, points = asset.surface.look(camera := asset.camera(shot.frame, width, height))
        normal = relate(camera.camera_to_world, points.position, points.normal)[1]
        for key, values in {"normal": normal, "depth": camera.project(points.position)[1][:, None]}.items():
            truth[key] = torch.zeros(height, width, values.shape[1]).index_put_((on_mesh,), values).numpy()
        places[:] = np.nan
        places[on_mesh.numpy()] = points.position.numpy()
        mask = mask & on_mesh.numpy() if mask.all() else mask  # a photo without a mask shows more
    if not mask.any():
        raise UserError(f"{shot.frame.image} shows nothing. Check its alpha or mask.")
    truth |= {key: layer.read(width, height).numpy() for key, layer in shot.truth.items()}
    judgements = json.loads(shot.judgements.read_bytes()) if shot.judgements else None
    return Seen(mask, to_srgb(colour).clamp(0, 1).numpy(), truth, places, judgements)


@torch.inference_mode()
def _estimated(
    shots: list[Shot], asset: Asset | None, model: OnBestDevice, seed: int, raw: bool
) -> tuple[list[np.ndarray], dict[str, float]]:
    stages = getattr(model.model, "seconds", {})
    stages.clear()
    times, model.seed = [time.perf_counter()], seed
    photos = PhotoSet(asset, model)
    if warnings := photos.read([shot.frame for shot in shots], lambda share: None):
        raise UserError(f"{warnings[0]} Correct it, or add --no-geometry.")
    times.append(time.perf_counter())
    photos.estimate(raw)
    times.append(time.perf_counter())
    if raw:
        each = zip(photos.frames, photos.views, photos.samples, strict=True)
        maps: Iterator[tuple[Frame, torch.Tensor]] = (
            (f, Photo(f, asset, model.traits.view_px).as_estimated(view.mask, own.values))
            for f, view, own in each
        )
    else:
        maps = photos.finished(lambda frame, photo, correction: (frame, photo.maps(correction)[0]))
    by_image = {frame.image: encode_maps(values) for frame, values in maps}
    reading, estimating, carrying = np.diff([*times, time.perf_counter()]).tolist()
    seconds = {"Reading": reading, "Estimating": estimating, **stages, "Carrying": carrying}
    return [by_image[shot.frame.image].astype(np.float32) / 255 for shot in shots], seconds
