"""What the data engine draws on: PBR objects, tileable materials and skies."""

import json
import struct
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
import trimesh
from PIL import Image
from torch import Tensor

from ..colour import to_linear
from ..errors import UserError
from ..geometry.surface import bounding_sphere
from ..images import linear_colour, read_pixels, resize, to_integers, unit_range
from ..lighting.sky import SKY_ROWS

TEXTURE_PX = 384
SWATCH_PX = 128
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Model:
    """An object in the unit sphere, Z up.

    Each texture is bytes [H,W,9]: sRGB albedo; unused, roughness, metallic; a tangent-space normal.
    """

    name: str
    vertices: Tensor  # [P,3]
    normals: Tensor  # [P,3]
    uv: Tensor  # [P,2]
    faces: Tensor  # [F,3]
    face_texture: Tensor  # [F], -1 for none
    textures: list[np.ndarray]


@dataclass(frozen=True)
class Assets:
    models: list[Model]
    swatches: list[np.ndarray]  # tileable, and laid out as a model's textures
    skies: Tensor  # [S,SKY_ROWS,2*SKY_ROWS,3]


def read_assets(objects: Path, skies: Path, materials: Path | None) -> Assets:
    folders = [file.parent for file in _files(materials, "*/albedo.*")] if materials else []
    radiance = [read_sky(file) for file in _files(skies, "*.hdr", "*.exr")]
    return Assets(
        [read_model(file) for file in _files(objects, "*.glb")],
        [_read_swatch(folder) for folder in folders],
        torch.stack(radiance),
    )


def read_sky(file: Path) -> Tensor:
    return resize(linear_colour(read_pixels(file)), 2 * SKY_ROWS, SKY_ROWS)


def _files(folder: Path, *patterns: str) -> list[Path]:
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    if not files:
        raise UserError(f"{folder} holds no {' or '.join(patterns)}. Name a folder that does.")
    return files


def read_model(file: Path) -> Model:
    try:
        scene = trimesh.load_scene(_with_raw_uv(file.read_bytes()), "glb", process=False)
    except Exception as error:  # trimesh raises whatever its parser trips over
        raise UserError(f"Cannot read {file} ({error}). Export it again or remove it.") from error
    columns: list[list[np.ndarray]] = []
    textures: dict[int, np.ndarray] = {}
    start = 0
    for transform, name in (scene.graph[node] for node in scene.graph.nodes_geometry):
        part = scene.geometry[name]
        material = getattr(part.visual, "material", None)
        if id(material) not in textures:
            textures[id(material)] = _read_material(material)
        stored_uv = part.vertex_attributes.get("_UV", np.zeros((len(part.vertices), 2)))
        columns.append(
            [
                trimesh.transform_points(part.vertices, transform) @ _Y_UP_TO_Z_UP,
                trimesh.util.unitize(part.vertex_normals @ np.linalg.inv(transform[:3, :3]) @ _Y_UP_TO_Z_UP),
                _blender_uv(stored_uv),
                part.faces + start,
                np.full(len(part.faces), list(textures).index(id(material))),
            ]
        )
        start += len(part.vertices)
    vertices, normals, uv, faces, face_texture = (
        torch.from_numpy(np.concatenate(c)) for c in zip(*columns, strict=True)
    )
    centre, radius = bounding_sphere(vertices)
    vertices = (vertices - centre) / radius
    return Model(
        file.stem, vertices.float(), normals.float(), uv.float(), faces, face_texture, list(textures.values())
    )


def _with_raw_uv(glb: bytes) -> BytesIO:
    """The file with its UVs listed again as `_UV`: trimesh misreads UVs stored as integers."""
    end = 20 + int.from_bytes(glb[12:16], "little")
    header = json.loads(glb[20:end])
    for attributes in (part["attributes"] for mesh in header["meshes"] for part in mesh["primitives"]):
        if "TEXCOORD_0" in attributes:
            attributes["_UV"] = attributes["TEXCOORD_0"]
    text = json.dumps(header).encode()
    sizes = struct.pack("<II", 20 + len(text) + len(glb) - end, len(text))
    return BytesIO(glb[:8] + sizes + b"JSON" + text + glb[end:])


def _blender_uv(stored: np.ndarray) -> np.ndarray:
    scale = 1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max
    return stored / scale * [1, -1] + [0, 1]


def _read_material(material: object) -> np.ndarray:
    """A glTF material's maps, with its factors multiplied in."""
    names = ("baseColorTexture", "metallicRoughnessTexture", "normalTexture")
    images = [getattr(material, name, None) for name in names]
    size = TEXTURE_PX if any(images) else 8
    albedo, packed, normal = (
        _layer(image, default, size)
        for image, default in zip(images, ["white", "white", "#8080ff"], strict=True)
    )

    def factor(name: str, default: object) -> Tensor:
        value = getattr(material, name, None)
        return torch.tensor(np.array(default if value is None else value, np.float32))

    tinted = to_linear(torch.from_numpy(albedo) / 255) * factor("baseColorFactor", [255] * 3)[:3] / 255
    scale = torch.stack([torch.tensor(0.0), factor("roughnessFactor", 1), factor("metallicFactor", 1)])
    return np.concatenate(
        [to_integers(tinted, srgb=True), to_integers(torch.from_numpy(packed) / 255 * scale), normal], 2
    )


def _read_swatch(folder: Path) -> np.ndarray:
    def layer(name: str, default: str) -> np.ndarray:
        file = next(folder.glob(f"{name}.*"), None)
        return _layer(
            Image.fromarray(to_integers(unit_range(read_pixels(file)))) if file else None, default, SWATCH_PX
        )

    roughness, metallic = layer("roughness", "#b0b0b0")[..., :1], layer("metallic", "black")[..., :1]
    return np.concatenate(
        [layer("albedo", "grey"), 0 * metallic, roughness, metallic, layer("normal", "#8080ff")], 2
    )


def _layer(image: Image.Image | None, default: str, size_px: int) -> np.ndarray:
    image = image or Image.new("RGB", (1, 1), default)
    return np.array(image.convert("RGB").resize((size_px, size_px), Image.Resampling.BOX))
