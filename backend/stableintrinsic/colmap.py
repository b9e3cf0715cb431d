"""COLMAP projects as captures. Blender loads this too, so it needs numpy and the standard library only."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .capture import INDEX_FILE, Capture, CaptureError, Frame, read_capture, read_frame
from .paths import find_file

_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", ".")
_MESHES = ("mesh.ply", "meshed-poisson.ply", "meshed-delaunay.ply")
_LENSES = {
    "SIMPLE_PINHOLE": (0, "fl_x cx cy"),
    "PINHOLE": (1, "fl_x fl_y cx cy"),
    "SIMPLE_RADIAL": (2, "fl_x cx cy k1"),
    "RADIAL": (3, "fl_x cx cy k1 k2"),
    "OPENCV": (4, "fl_x fl_y cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": (6, "fl_x fl_y cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
}
"""Each camera model's number in binary files, and its parameters as a capture names them."""
Lens = tuple[int, dict[str, float]]
Shot = tuple[list[float], int, str]  # the pose as a quaternion and a translation, the lens, the file


def has_cameras(folder: Path) -> bool:
    return (folder / INDEX_FILE).exists() or _find_model(folder) is not None


def read_capture_or_colmap(folder: Path) -> Capture:
    cameras = None if (folder / INDEX_FILE).exists() else _find_model(folder)
    if cameras is None:
        return read_capture(folder)
    images, is_binary = cameras.with_stem("images"), cameras.suffix == ".bin"
    try:
        with cameras.open("rb") as file:
            lenses = dict(_binary_lenses(file) if is_binary else _text_lenses(file))
        with images.open("rb") as file:
            shots = sorted(_binary_shots(file) if is_binary else _text_shots(file), key=lambda shot: shot[2])
        roots = [folder, *(parent for parent in folder.absolute().parents[:2] if cameras.parent == folder)]
        frames = [_frame(roots, pose, lenses[lens], name) for pose, lens, name in shots]
    except CaptureError:
        raise
    except (OSError, ValueError, KeyError, IndexError, struct.error) as error:
        raise CaptureError(
            f"Cannot read the COLMAP model in {cameras.parent} ({error!r}). Export it again."
        ) from error
    return Capture(frames, next((folder / name for name in _MESHES if (folder / name).exists()), None))


def _find_model(folder: Path) -> Path | None:
    files = (folder / place / f"cameras{suffix}" for place in _MODEL_FOLDERS for suffix in (".bin", ".txt"))
    return next((file for file in files if file.exists() and file.with_stem("images").exists()), None)


def _frame(roots: list[Path], pose: list[float], lens: dict[str, float], name: str) -> Frame:
    """COLMAP's pose takes the world to a camera that looks down +Z, with Y down."""
    w, x, y, z = np.array(pose[:4]) / np.linalg.norm(pose[:4])
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    to_world = (np.eye(3) + 2 * w * cross + 2 * cross @ cross).T
    matrix = np.c_[to_world * [1, -1, -1], -to_world @ pose[4:]]

    places = [root / place for root in roots for place in ("images", ".")]
    home = next((place for place in places if find_file(place, name)), places[0])
    names = f"{name}.png", f"{name.rpartition('.')[0]}.png", name
    masks = (mask for root in roots for own in names if (mask := root / "masks" / own).is_file())
    entry = {"file_path": name, "transform_matrix": matrix, "exif": "ignore", **lens}
    return read_frame(home, entry | {"mask_path": next((str(mask.absolute()) for mask in masks), None)})


def _lens(model: str | int) -> list[str]:
    for name, (number, keys) in _LENSES.items():
        if model in (name, number):
            return keys.split()
    raise CaptureError(
        f"The COLMAP camera model {model} is not supported. Run COLMAP's image_undistorter first."
    )


def _unpack(file: BinaryIO, layout: str) -> tuple:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _binary_lenses(file: BinaryIO) -> Iterator[Lens]:
    for _ in range(*_unpack(file, "Q")):
        number, model, width, height = _unpack(file, "IiQQ")
        keys = _lens(model)
        yield (
            number,
            {"w": width, "h": height, **dict(zip(keys, _unpack(file, f"{len(keys)}d"), strict=True))},
        )


def _binary_shots(file: BinaryIO) -> Iterator[Shot]:
    for _ in range(*_unpack(file, "Q")):
        _, *pose, lens = _unpack(file, "I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode()
        file.seek(24 * _unpack(file, "Q")[0], 1)  # past its feature points
        yield pose, lens, name


def _lines(file: BinaryIO) -> Iterator[str]:
    return (line for raw in file if not (line := raw.decode("utf-8-sig").strip()).startswith("#"))


def _text_lenses(file: BinaryIO) -> Iterator[Lens]:
    for number, model, *values in map(str.split, filter(None, _lines(file))):
        yield int(number), dict(zip(["w", "h", *_lens(model)], map(float, values), strict=True))


def _text_shots(file: BinaryIO) -> Iterator[Shot]:
    """Each is followed by a line of feature points, which is all numbers, and which some exporters drop."""
    for line in filter(None, _lines(file)):
        if not line.rsplit(None, 1)[-1].lstrip("-").isdecimal():
            _, *pose, lens, name = line.split(None, 9)
            yield list(map(float, pose)), int(lens), name
