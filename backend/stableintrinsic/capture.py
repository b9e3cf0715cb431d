"""The capture format: a NeRF-style `transforms.json` and the files it names.

Blender loads this too, so it needs numpy and the standard library only.
docs/captures.md describes the format.
"""

import json
import math
import zipfile
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from .paths import as_written, find_file

CAPTURE_VERSION = 1
INDEX_FILE = "transforms.json"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".exr", ".hdr", ".bmp")
MAPS = ("albedo", "roughness", "metallic")
TEXTURES = (*MAPS, "lit", "seen")
DEFAULT_TEXTURE_PX, MOST_TEXTURE_PX = 2048, 16384
DISTORTION_KEYS = ("k1", "k2", "p1", "p2", "k3")
_SIGNED_KEYS = ("cx", "cy", "shift_x", "shift_y", *DISTORTION_KEYS)
_LENS_KEYS = ("camera_angle", "camera_angle_x", "camera_angle_y", "fl_x", "fl_y", "w", "h", *_SIGNED_KEYS)


class CaptureError(ValueError):
    """A capture that cannot be used. The message names the cause and the remedy."""


@dataclass(frozen=True)
class Frame:
    image: Path
    camera_to_world: np.ndarray | None = None
    lens: dict[str, float] = field(default_factory=dict)
    mask: Path | None = None
    encoding: str | None = None  # "srgb" or "linear"; by default, what the file's type implies
    truth: dict[str, Path] = field(default_factory=dict)
    exif: str | None = None  # "ignore" if the camera was solved on the pixels as they are stored
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or self.image.name

    def fits(self, width: int, height: int) -> bool:
        """Whether the lens is for an image of this shape."""
        return abs(width / self.lens.get("w", width) / height * self.lens.get("h", height) - 1) <= 0.02

    def intrinsics(self, width: int, height: int) -> tuple[tuple[float, float], tuple[float, float]]:
        """Focal lengths and principal point in pixels, for the image at its actual size."""
        lens = self.lens
        sx, sy = width / lens.get("w", width), height / lens.get("h", height)
        if not self.fits(width, height):
            raise CaptureError(
                f"{self.image.name} is {width} x {height}, but its camera is for another shape. "
                "Use the photos that the cameras were solved from, uncropped and unrotated."
            )

        def focal(axis: str, size: int, scale: float) -> float | None:
            if f"fl_{axis}" in lens:
                return lens[f"fl_{axis}"] * scale
            angle = lens.get(f"camera_angle_{axis}".rstrip("_"))
            return size / 2 / math.tan(angle / 2) if angle else None

        fx, fy = focal("x", width, sx), focal("y", height, sy)
        fx = fx or fy or focal("", max(width, height), 1)
        fy = fy or fx
        if not fx or not fy:
            raise CaptureError(
                f"{self.image.name} has no focal length. Give camera_angle_x or fl_x in {INDEX_FILE}."
            )
        side = (
            width if "camera_angle_x" in lens else height if "camera_angle_y" in lens else max(width, height)
        )
        cx = lens.get("cx", width / 2 / sx) * sx - lens.get("shift_x", 0) * side
        cy = lens.get("cy", height / 2 / sy) * sy + lens.get("shift_y", 0) * side
        return (fx, fy), (cx, cy)


@dataclass(frozen=True)
class SourceMaterial:
    """Lit colour on the mesh itself: `colour`, times a texture, times the vertex colours."""

    name: str
    colour: tuple[float, ...] = (1, 1, 1)
    texture: Path | None = None
    encoding: str | None = None
    vertex_colours: bool = False
    truth: dict[str, Path] = field(default_factory=dict)  # true maps, laid out as `texture`


@dataclass(frozen=True)
class Atlas:
    """One set of output textures."""

    name: str
    width: int
    height: int
    tile: int | None = None  # UDIM number
    bits: int = 8

    def file_name(self, channel: str) -> str:
        return f"{self.name}_{channel}{f'.{self.tile}' if self.tile else ''}.png"


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # [P,3]
    faces: np.ndarray  # [F,3]
    normals: np.ndarray  # [F,3,3]
    uv: np.ndarray | None = None  # [F,3,2], for the output
    source_uv: np.ndarray | None = None  # [F,3,2]
    colours: np.ndarray | None = None  # [F,3,3], linear
    face_object: np.ndarray | None = None  # [F]
    face_material: np.ndarray | None = None  # [F], into the capture's materials
    face_atlas: np.ndarray | None = None  # [F], into the capture's atlases, which name the UDIM tile
    surroundings: np.ndarray | None = None  # [K,3,3], triangles that may cast shadows on the mesh
    surroundings_object: np.ndarray | None = None  # [K]


@dataclass(frozen=True)
class PartedMesh(Mesh):
    """From a file with several materials, whose UVs may overlap. `face_atlas` tells them apart."""

    material_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Capture:
    frames: list[Frame] = field(default_factory=list)
    mesh: Path | None = None
    materials: list[SourceMaterial] = field(default_factory=list)
    atlases: list[Atlas] = field(default_factory=list)


def read_capture(folder: Path) -> Capture:
    index = folder / INDEX_FILE
    try:
        stored = json.loads(index.read_bytes())
        if stored.get("capture_version", 0) > CAPTURE_VERSION:
            raise CaptureError(f"{index} was made by a newer release. Update StableIntrinsic.")
        return Capture(
            frames=[
                read_frame(folder, stored | {"name": None} | frame) for frame in stored.get("frames", [])
            ],
            mesh=_path(folder, stored.get("mesh")),
            materials=[_read_material(folder, entry) for entry in stored.get("materials", [])],
            atlases=[_read_atlas(entry) for entry in stored.get("atlases", [])],
        )
    except CaptureError:
        raise
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CaptureError(f"Cannot read {index}: {cause}. Correct it or export it again.") from error


def write_capture(capture: Capture, folder: Path) -> None:
    def encode(value: Path | np.ndarray) -> object:
        if isinstance(value, np.ndarray):
            return value.tolist()
        return (value.relative_to(folder) if value.is_relative_to(folder) else value).as_posix()

    def entry(frame: Frame) -> dict[str, object]:
        optional = {
            "mask_path": frame.mask,
            **{key: getattr(frame, key) for key in ("encoding", "truth", "exif", "name")},
        }
        fixed = {"file_path": frame.image, "transform_matrix": frame.camera_to_world}
        return fixed | frame.lens | {key: value for key, value in optional.items() if value}

    stored = {
        "capture_version": CAPTURE_VERSION,
        **asdict(capture),
        "frames": [entry(f) for f in capture.frames],
    }
    (folder / INDEX_FILE).write_text(json.dumps(stored, indent=1, default=encode))


def read_mesh_arrays(path: Path) -> Mesh:
    try:
        with np.load(path) as arrays:
            mesh = Mesh(**_known(Mesh, arrays))
        shapes = {"faces": (3,), "normals": (3, 3), "colours": (3, 3), "uv": (3, 2), "source_uv": (3, 2)}
        shapes |= {"vertices": (3,), "surroundings": (3, 3)}
        for key, values in vars(mesh).items():
            if values is None:
                continue
            rows = {"vertices": values, "surroundings": values, "surroundings_object": mesh.surroundings}
            if values.shape != (shape := (len(rows.get(key, mesh.faces)), *shapes.get(key, ()))):
                raise ValueError(f"{key} has the shape {values.shape}, not {shape}")
        if not ((mesh.faces >= 0) & (mesh.faces < len(mesh.vertices))).all():
            raise ValueError("a face names a vertex that does not exist")
        return mesh
    except (OSError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise CaptureError(f"Cannot read the mesh {path} ({error}). Export the capture again.") from error


def write_mesh_arrays(mesh: Mesh, path: Path) -> None:
    np.savez(path, **{key: value for key, value in vars(mesh).items() if value is not None})


def smoothed(flat: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Corner normals [F,3,3] for a mesh that states none: smooth, but flat at creases."""
    return np.where((flat * smooth).sum(2, keepdims=True) > math.cos(0.55), smooth, flat)


def _path(folder: Path, name: str | None) -> Path | None:
    return (find_file(folder, name) or as_written(folder, name)) if name else None


def _image_path(folder: Path, name: str) -> Path:
    """NeRF's own files leave the suffix off."""
    if path := find_file(folder, name, IMAGE_SUFFIXES):
        return path
    raise CaptureError(f"The image {as_written(folder, name)} is missing. Restore it or correct its path.")


def read_frame(folder: Path, entry: dict[str, Any]) -> Frame:
    image, pose = _image_path(folder, entry["file_path"]), entry.get("transform_matrix")
    if pose is not None:
        pose = np.array(pose, np.float64).reshape(-1, 4)[:3]
        if pose.shape != (3, 4) or not np.isfinite(pose).all() or np.linalg.matrix_rank(pose[:, :3]) < 3:
            raise ValueError(f"the transform_matrix of {image.name} is not a camera pose")
        pose = np.vstack([pose, [0, 0, 0, 1]])
    lens = {key: float(entry[key]) for key in _LENS_KEYS if entry.get(key) is not None}
    for key, value in lens.items():
        most = math.pi if key.startswith("camera_angle") else math.inf
        if not math.isfinite(value) or (key not in _SIGNED_KEYS and not 0 < value < most):
            raise ValueError(f"{key} of {image.name} is {value} (angles are in radians, lengths in pixels)")
    model = "FISHEYE" if entry.get("is_fisheye") else str(entry.get("camera_model"))
    if (
        "FISHEYE" in model
        or model == "EQUIRECTANGULAR"
        or any(float(entry.get(k) or 0) for k in ("k4", "k5", "k6"))
    ):
        raise CaptureError(
            f"{image.name} has a fisheye, panoramic or rational lens. Undistort the photos first."
        )
    if entry.get("encoding") not in (None, "srgb", "linear"):
        raise ValueError(f"the encoding of {image.name} is neither 'srgb' nor 'linear'")
    mask = _image_path(folder, entry["mask_path"]) if entry.get("mask_path") else None
    return Frame(
        image,
        pose,
        lens,
        mask,
        entry.get("encoding"),
        _read_truth(folder, entry),
        entry.get("exif"),
        entry.get("name"),
    )


def _read_truth(folder: Path, entry: dict[str, Any]) -> dict[str, Path]:
    return {key: _image_path(folder, name) for key, name in entry.get("truth", {}).items()}


def _known(kind: Any, entry: Any) -> dict[str, Any]:
    return {known.name: entry[known.name] for known in fields(kind) if known.name in entry}


def _read_material(folder: Path, entry: dict[str, Any]) -> SourceMaterial:
    texture = _image_path(folder, entry["texture"]) if entry.get("texture") else None
    files = {"texture": texture, "truth": _read_truth(folder, entry)}
    return SourceMaterial(**_known(SourceMaterial, entry | files))


def _read_atlas(entry: dict[str, Any]) -> Atlas:
    atlas = Atlas(**_known(Atlas, entry))
    if set(atlas.file_name("")) & set("/\\:"):
        raise ValueError(f"the atlas name '{atlas.name}' is not a plain file name")
    if not 0 < min(atlas.width, atlas.height) <= max(atlas.width, atlas.height) <= MOST_TEXTURE_PX:
        raise ValueError(f"the atlas '{atlas.name}' must measure 1 to {MOST_TEXTURE_PX} pixels")
    if atlas.bits not in (8, 16):
        raise ValueError(f"the atlas '{atlas.name}' must have 8 or 16 bits")
    return atlas
