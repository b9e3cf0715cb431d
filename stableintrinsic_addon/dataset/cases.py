"""The `dataset` command: each model under each of its skies, as photos and as a scan."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..batch import Shard, find_models, run_batch
from ..capture.format import schema
from ..capture.studio import FOV_RAD
from ..errors import ArtistError
from ..options import DatasetOptions, checksum
from ..pixels import to_rec709, to_srgb, write_image
from .stage import Stage

MEAN_IRRADIANCE = 0.6
"""The exposure of every case: a white surface in the object's average light has this value."""


def render_dataset(models: Path, skies: Path, output: Path, options: DatasetOptions, shard: Shard) -> None:
    if min(options.lightings, options.views, options.samples, options.seed + 1) < 1:
        raise ArtistError("--lightings, --views and --samples must be at least 1, and --seed at least 0.")
    if not 16 <= min(options.size, options.scan_size) <= max(options.size, options.scan_size) <= 4096:
        raise ArtistError("--size and --scan-size must be 16 to 4096.")
    files = find_models(models, output)
    sky_files = sorted(file for file in skies.glob("[!.]*") if file.suffix.lower() in (".hdr", ".exr"))
    if not sky_files:
        raise ArtistError(f"{skies} holds no .hdr or .exr skies. Name a folder that does.")

    def missing(name: str) -> list[int]:
        return [n for n in range(options.lightings) if not (output / f"{name}-{n}").exists()]

    def render(name: str) -> None:
        stage = Stage(files[name], options)
        for lighting in missing(name):
            case = output / f"{name}-{lighting}"
            rng = np.random.default_rng([options.seed, checksum(name), lighting])
            case.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=case.parent) as folder:
                _write_case(stage, sky_files[rng.integers(len(sky_files))], rng, Path(folder) / "case")
                (Path(folder) / "case").rename(case)

    run_batch(list(files), shard, output, lambda name: not missing(name), render)


def _write_case(stage: Stage, sky: Path, rng: np.random.Generator, case: Path) -> None:
    photos, scan, mesh = case / "photos", case / "scan", Path("..", "mesh.npz")
    for folder in (photos, scan):
        folder.mkdir(parents=True)
    schema.write_mesh_arrays(stage.mesh, case / mesh.name)
    stage.light(sky, rng)

    poses = stage.poses(rng)
    images = stage.photograph(poses, floor=rng.random() < 0.4)
    files = _write_images(images, [photos / f"view{index}" for index in range(len(poses))])
    frames = [
        schema.Frame(lit, np.array(pose), {"camera_angle_x": FOV_RAD}, truth=truth)
        for pose, (lit, truth) in zip(poses, files, strict=True)
    ]
    schema.write_capture(capture := schema.Capture(frames, mesh), photos)

    ((lit, truth),) = _write_images(stage.scan(floor=rng.random() < 0.75)[:, None], [scan / "scan"])
    material = schema.SourceMaterial("scan", texture=lit, truth=truth)
    atlas = schema.Atlas("scan", stage.options.scan_size, stage.options.scan_size)
    schema.write_capture(replace(capture, frames=[], materials=[material], atlases=[atlas]), scan)


def _write_images(images: np.ndarray, stems: list[Path]) -> list[tuple[Path, dict[str, Path]]]:
    """Write lit colour, albedo and packed maps [3,V,H,W,4], and give each view's image and truth."""
    images[:2] = to_rec709(images[:2])
    solid = images[0, ..., 3] > 0.99
    if not images[0, solid, :3].any():
        raise ArtistError("It renders black or not at all. Check its materials and the sky.")
    images[1:, ..., :3] /= images[1:, ..., 3:].clip(min=1e-3)  # only an EXR is premultiplied
    lit, albedo, packed = images
    lit[..., :3] *= MEAN_IRRADIANCE * (albedo[solid, :3].mean() + 0.04) / lit[solid, :3].mean()
    files = []
    for index, stem in enumerate(stems):
        truth = {key: stem.with_name(f"{stem.name}_{key}.png") for key in schema.MAPS}
        write_image(stem.with_suffix(".exr"), lit[index], deep=True)
        write_image(truth["albedo"], to_srgb(albedo[index, ..., :3]))
        write_image(truth["roughness"], packed[index, ..., :1])
        write_image(truth["metallic"], packed[index, ..., 1:2])
        files.append((stem.with_suffix(".exr"), truth))
    return files
