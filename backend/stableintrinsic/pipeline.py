"""The main job: from images or a capture to material maps on disk."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import __version__
from .capture import (
    IMAGE_SUFFIXES,
    INDEX_FILE,
    MAPS,
    TEXTURES,
    Atlas,
    Capture,
    CaptureError,
    Frame,
)
from .colmap import has_cameras, read_capture_or_colmap
from .device import OnBestDevice
from .errors import UserError
from .geometry.asset import Asset, read_mesh
from .geometry.raster import UvLayout
from .images import resize, to_integers, write_hdr, write_png
from .limits import JobSize, check_steps
from .parallel import thread_map
from .photo_set import PhotoSet
from .texture.baking import Baked, Baker, atlases_of, fill_field, layouts
from .texture.carry import Samples, encode_maps
from .texture.fields import SampleField
from .texture.occlusion import lift_creases
from .texture.photos import Correction, Photo, Projector
from .texture.source import SourceColours
from .views import estimate_views

MOST_OVERSAMPLING = 3
FUSED_VIEWS = 32
"""Of more views than this, only as many samples are used to fill what none saw."""
REFINED_FROM = 12
LIGHT_FILE = "light.hdr"

Progress = Callable[[str, float], None]


def estimate(
    source: Path | str | Capture,
    output: Path | str,
    *,
    model: str = "compact",
    steps: int = 1,
    geometry: bool = True,
    refine: bool | None = None,
    write_views: bool = True,
    progress: Progress = lambda stage, share: None,
) -> dict[str, Any]:
    """Estimate an image, a folder of unrelated images or a capture, and return the report.

    Writes `views/`, `textures/` and `report.json` under `output`. Raises `UserError` for bad input.
    Unless `refine` is given, a mesh with REFINED_FROM photos or more is refined.
    """
    try:
        captures = [source] if isinstance(source, Capture) else _read_source(Path(source))
        if write_views:
            _check_names([frame for capture in captures for frame in capture.frames])
        job = _Job(Path(output), model, steps, geometry, refine, write_views, progress)
        with torch.inference_mode():
            for capture in captures:
                job.run(capture)
        job.report["device"] = job.estimator.device
        job.output.mkdir(parents=True, exist_ok=True)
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
    if has_cameras(folder):
        return [read_capture_or_colmap(folder)]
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
        self,
        output: Path,
        model: str,
        steps: int,
        geometry: bool,
        refine: bool | None,
        write_views: bool,
        progress: Progress,
    ) -> None:
        self.output, self.geometry, self.refine = output, geometry, refine
        self.write_views, self.progress = write_views, progress
        self.report: dict[str, Any] = {"version": __version__, "model": model}
        self.report |= {"views": [], "textures": [], "warnings": [], "seconds": {}}
        check_steps(steps)
        with self._stage("Loading the model", 0.03):
            self.estimator = OnBestDevice(model, self.report["warnings"], steps)
        if not self.estimator.traits.gives_material:
            self.report["warnings"].append(
                "This model gives only albedo, so roughness is 0.5 and nothing is metal."
            )

    def run(self, capture: Capture) -> None:
        asset, size = None, JobSize(photos=len(capture.frames), view_px=self.estimator.traits.view_px)
        size.check()
        if capture.mesh and self.geometry:
            with self._stage("Reading the mesh", 0.05):
                mesh = read_mesh(capture.mesh)
                texels = max(atlas.width * atlas.height for atlas in atlases_of(capture, mesh))
                replace(size, triangles=len(mesh.faces), texels=texels).check()
                asset = Asset.from_mesh(mesh)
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
            views = colours.orbit(self.estimator.traits.view_px)
        if not views:
            raise UserError("The mesh is too thin or too scattered to see. Estimate its parts one at a time.")
        if self.refine:
            self.report["warnings"].append("Refining needs photos, so it was left out.")
        with self._stage("Estimating", 0.25):
            field = SampleField(Samples.join(estimate_views(self.estimator, views, asset, baked=True)))

        def bake(layout: UvLayout, atlas: Atlas) -> Baked:
            # A smaller texture than the source is baked large and averaged, or its grain would alias.
            wanted = min(
                colours.texture_px(layout.faces) // max(atlas.width, atlas.height), MOST_OVERSAMPLING
            )
            size = JobSize(len(asset.mesh.faces), source_pixels=colours.pixel_count)
            scale = max(1, min(wanted, math.isqrt(size.spare_texels // (atlas.width * atlas.height))))
            large = replace(atlas, width=atlas.width * scale, height=atlas.height * scale)
            baked = Baker(asset.surface, layout, large).from_colours(field, colours.at)
            if scale == 1:
                return baked
            return replace(
                baked, maps=resize(torch.from_numpy(baked.maps), atlas.width, atlas.height).numpy()
            )

        self._bake(capture, asset, field, bake)

    def _from_photos(self, capture: Capture, asset: Asset | None) -> None:
        photos = PhotoSet(asset, self.estimator)
        with self._stage("Reading the photos", 0.1, 0.2) as progress:
            self.report["warnings"] += photos.read(capture.frames, progress)
        with self._stage("Estimating", 0.2):
            photos.estimate()
        if self.refine or (self.refine is None and asset and len(photos.frames) >= REFINED_FROM):
            with self._stage("Refining", 0.3, 0.5) as progress:
                self._refine(photos, progress)
        written: dict[Path, dict[str, str]] = {}

        def write(frame: Frame, photo: Photo, correction: Correction) -> None:
            if self.write_views and frame.image not in written:
                written[frame.image] = self._write_view(frame, *photo.maps(correction))

        if asset and asset.mesh.uv is not None:
            joined = Samples.join([own[:: 1 + len(photos.samples) // FUSED_VIEWS] for own in photos.samples])
            fill = fill_field(joined)

            def bake(layout: UvLayout, atlas: Atlas) -> Baked:
                def projector(frame: Frame, photo: Photo, correction: Correction) -> Projector:
                    write(frame, photo, correction)  # now, as finishing a photo is most of the cost
                    return photo.projector(correction, max(atlas.width, atlas.height, photo.guide_px))

                return Baker(asset.surface, layout, atlas).from_photos(fill, photos.finished(projector))

            self._bake(capture, asset, SampleField(joined), bake)
        elif self.write_views:
            with self._stage("Writing the views", 0.5):
                list(photos.finished(write))
        self.report["views"] += [
            {"image": f.image.name} | written[f.image] for f in capture.frames if f.image in written
        ]

    def _refine(self, photos: PhotoSet, progress: Callable[[float], None]) -> None:
        from .refinement.refine import UnfitError, refine  # most estimates need not wait for its imports

        try:
            refined = refine(photos, progress)
        except UnfitError as reason:
            self.report["warnings"].append(str(reason))
            return
        write_hdr(self.output / LIGHT_FILE, refined.radiance)
        figures = {key: getattr(refined, key) for key in ("held_back", "psnr_before", "psnr_after", "kept")}
        self.report["refinement"] = figures | {"light": LIGHT_FILE}
        if not refined.kept:
            self.report["warnings"].append(
                "Refining matched the held-back photos worse, so its maps were not used."
            )

    def _write_view(self, frame: Frame, values: Tensor, alpha: Tensor) -> dict[str, str]:
        layers = np.split(encode_maps(values) * (alpha > 0).numpy(), [3, 4], 2)
        if alpha.min() < 1:
            layers[0] = np.concatenate([layers[0], to_integers(alpha)], 2)
        return self._write({key: f"views/{frame.image.stem}_{key}.png" for key in MAPS}, layers)

    def _bake(
        self, capture: Capture, asset: Asset, field: SampleField, bake: Callable[[UvLayout, Atlas], Baked]
    ) -> None:
        atlases = atlases_of(capture, asset.mesh)
        for index, (atlas, layout) in enumerate(zip(atlases, layouts(asset.mesh, atlases), strict=True)):
            share, step = 0.6 + 0.4 * index / len(atlases), 0.4 / len(atlases)
            with self._stage("Baking the textures", share):
                baked = bake(layout, atlas)
                albedo, *others = np.split(baked.maps, [3, 4, 5], 2)
            with self._stage("Lighting the creases", share + 0.6 * step):
                lift_creases(albedo, asset.surface, layout, atlas, field)
            with self._stage("Writing the textures", share + 0.85 * step):
                names = {key: f"textures/{atlas.file_name(key)}" for key in TEXTURES}
                files = self._write(names, [albedo, *others, baked.seen])
            self.report["textures"].append(asdict(atlas) | files | {"coverage": round(baked.coverage, 3)})

    def _write(self, names: dict[str, str], layers: list[np.ndarray]) -> dict[str, str]:
        pairs = zip(names.values(), layers, strict=True)
        thread_map(lambda pair: write_png(self.output / pair[0], pair[1]), pairs)
        return names

    @contextmanager
    def _stage(self, name: str, share: float, end: float = 1) -> Iterator[Callable[[float], None]]:
        self.progress(name, share)
        started, seconds = time.perf_counter(), self.report["seconds"]
        yield lambda done: self.progress(name, share + (end - share) * done)
        seconds[name] = round(seconds.get(name, 0) + time.perf_counter() - started, 3)
