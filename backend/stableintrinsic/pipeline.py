"""The main job: from images or a capture to material maps on disk."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import __version__
from .capture import (
    DEFAULT_TEXTURE_PX,
    IMAGE_SUFFIXES,
    INDEX_FILE,
    MAPS,
    Atlas,
    Capture,
    CaptureError,
    Frame,
    read_capture,
)
from .device import OnBestDevice
from .errors import UserError
from .geometry.asset import Asset, read_mesh
from .images import resize, to_bytes, write_png
from .models.checkpoint import load_model
from .parallel import thread_map
from .texture.baking import Baker, fill_field
from .texture.carry import Samples, encode_maps
from .texture.fields import SampleField
from .texture.photos import Correction, Photo
from .texture.source import SourceColours
from .views import View, estimate_views

MOST_OVERSAMPLING = 3
BakerFor = Callable[[Atlas], Baker]
Progress = Callable[[str, float], None]


def estimate(
    source: Path | str | Capture,
    output: Path | str,
    *,
    model: str = "compact",
    geometry: bool = True,
    write_views: bool = True,
    progress: Progress = lambda stage, share: None,
) -> dict[str, Any]:
    """Estimate an image, a folder of unrelated images or a capture, and return the report.

    Writes `views/`, `textures/` and `report.json` under `output`. Raises `UserError` for bad input.
    """
    try:
        captures = [source] if isinstance(source, Capture) else _read_source(Path(source))
        if write_views:
            _check_names([frame for capture in captures for frame in capture.frames])
        job = _Job(Path(output), model, geometry, write_views, progress)
        with torch.inference_mode():
            for capture in captures:
                job.run(capture)
        job.report["device"] = job.estimator.device
        (job.output / "report.json").write_text(json.dumps(job.report, indent=1))
    except CaptureError as error:
        raise UserError(str(error)) from error
    except OSError as error:
        raise UserError(
            f"Cannot write the results: {error}. Free some space or choose another folder."
        ) from error
    return job.report


def _read_source(path: Path) -> list[Capture]:
    folder = path.parent if path.name == INDEX_FILE else path
    if (folder / INDEX_FILE).exists():
        return [read_capture(folder)]
    if not path.exists():
        raise UserError(f"{path} does not exist. Name an image, a folder of images or a capture.")
    files = (
        sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
        if path.is_dir()
        else [path]
    )
    if not files:
        raise UserError(f"{path} holds no images and no {INDEX_FILE}. Name a folder that does.")
    return [Capture([Frame(file)]) for file in files]


def _check_names(frames: list[Frame]) -> None:
    for stem, count in Counter(frame.image.stem.casefold() for frame in frames).items():
        if count > 1:
            raise UserError(
                f"{count} images are called '{stem}', so their results would collide. Rename them."
            )


class _Job:
    def __init__(
        self, output: Path, model: str, geometry: bool, write_views: bool, progress: Progress
    ) -> None:
        self.output, self.geometry, self.write_views, self.progress = output, geometry, write_views, progress
        self.report: dict[str, Any] = {"version": __version__, "model": model}
        self.report |= {"views": [], "textures": [], "warnings": [], "seconds": {}}
        self.estimator = OnBestDevice(load_model(model), self.report["warnings"])

    def run(self, capture: Capture) -> None:
        asset = None
        if capture.mesh and self.geometry:
            with self._stage("Reading the mesh", 0.05):
                asset = Asset.from_mesh(read_mesh(capture.mesh))
        if capture.frames:
            self._from_photos(capture, asset)
        elif asset and capture.materials:
            self._from_colours(capture, asset)
        else:
            raise UserError(
                f"The capture has no frames, so it needs materials in its {INDEX_FILE} and its geometry."
            )

    def _from_colours(self, capture: Capture, asset: Asset) -> None:
        if asset.mesh.uv is None:
            raise UserError(
                "The capture's mesh has no UVs to bake to. Estimate it in Blender, which unwraps it."
            )
        with self._stage("Looking at the object", 0.1):
            colours = SourceColours(asset, capture.materials)
            views = colours.orbit(self.estimator.view_px)
        field = SampleField(Samples.join(self._estimate(views, asset, baked=True)))

        def bake(baker_for: BakerFor, atlas: Atlas) -> tuple[np.ndarray, float]:
            # A smaller texture than the source is baked large and averaged, or its grain would alias.
            scale = min(max(colours.texture_px // max(atlas.width, atlas.height), 1), MOST_OVERSAMPLING)
            large = replace(atlas, width=atlas.width * scale, height=atlas.height * scale)
            maps, coverage = baker_for(large).from_colours(field, colours.at)
            return resize(torch.from_numpy(maps), atlas.width, atlas.height).numpy(), coverage

        self._bake(capture, asset, bake)

    def _from_photos(self, capture: Capture, asset: Asset | None) -> None:
        def load(frame: Frame) -> Photo:
            return Photo(frame, asset, self.estimator.view_px)

        frames, views = [], []
        for index, frame in enumerate(capture.frames):
            with self._stage("Reading the photos", 0.1 + 0.15 * index / len(capture.frames)):
                if view := load(frame).view():
                    frames.append(frame)
                    views.append(view)
                else:
                    cause = "its camera misses the mesh or the mask" if asset else "it is wholly transparent"
                    self.report["warnings"].append(f"{frame.image.name} was left out: {cause}.")
        if not views:
            remedy = "Put the mesh where the cameras saw it." if asset else "Check the alpha channel or mask."
            raise UserError(f"No photo shows the object. {self.report['warnings'][-1]} {remedy}")
        samples = self._estimate(views, asset, baked=False)

        def corrections() -> Iterator[tuple[Frame, Photo, Correction]]:
            for frame, view, own in zip(frames, views, samples, strict=True):
                photo = load(frame)
                yield frame, photo, photo.correct(view, own)

        if self.write_views:
            with self._stage("Writing the views", 0.5):
                for frame, photo, correction in corrections():
                    values, alpha = photo.maps(correction)
                    names = [f"views/{frame.image.stem}_{channel}.png" for channel in MAPS]
                    files = self._write(encode_maps(values) * (alpha > 0).numpy(), names, to_bytes(alpha))
                    self.report["views"].append({"image": frame.image.name} | files)
        if asset and asset.mesh.uv is not None:
            fill = fill_field(Samples.join(samples))

            def bake(baker_for: BakerFor, atlas: Atlas) -> tuple[np.ndarray, float]:
                most_px = max(atlas.width, atlas.height)
                return baker_for(atlas).from_photos(
                    fill, (photo.projector(c, most_px) for _, photo, c in corrections())
                )

            self._bake(capture, asset, bake)

    def _estimate(self, views: list[View], asset: Asset | None, baked: bool) -> list[Samples]:
        if not views:
            raise UserError("The mesh is too thin or too scattered to see. Estimate its parts one at a time.")
        with self._stage("Estimating", 0.25):
            surface = asset.surface if asset else None
            return estimate_views(self.estimator, views, surface, baked=baked)

    def _bake(
        self, capture: Capture, asset: Asset, bake: Callable[[BakerFor, Atlas], tuple[np.ndarray, float]]
    ) -> None:
        mesh = asset.mesh
        atlases = capture.atlases or [Atlas("mesh", DEFAULT_TEXTURE_PX, DEFAULT_TEXTURE_PX)]
        uv = torch.tensor(mesh.uv, dtype=torch.float32).nan_to_num_(0, 0, 0)
        owner = torch.zeros(len(uv)) if mesh.face_atlas is None else torch.tensor(mesh.face_atlas)
        for index, atlas in enumerate(atlases):
            with self._stage("Baking the textures", 0.6 + 0.4 * index / len(atlases)):
                faces = (owner == index).nonzero()[:, 0]
                maps, coverage = bake(partial(Baker, asset.surface, uv, faces), atlas)
                files = self._write(maps, [f"textures/{atlas.file_name(channel)}" for channel in MAPS])
            self.report["textures"].append(asdict(atlas) | files | {"coverage": round(coverage, 3)})

    def _write(self, maps: np.ndarray, names: list[str], alpha: np.ndarray | None = None) -> dict[str, str]:
        layers = np.split(maps, [3, 4], 2)
        if alpha is not None and alpha.min() < 255:
            layers[0] = np.concatenate([layers[0], alpha], 2)
        thread_map(lambda pair: write_png(self.output / pair[0], pair[1]), zip(names, layers, strict=True))
        return dict(zip(MAPS, names, strict=True))

    @contextmanager
    def _stage(self, name: str, share: float) -> Iterator[None]:
        self.progress(name, share)
        started, seconds = time.perf_counter(), self.report["seconds"]
        yield
        seconds[name] = round(seconds.get(name, 0) + time.perf_counter() - started, 3)
