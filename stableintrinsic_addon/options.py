"""What the panel, the operator and the command can ask for."""

import re
import zlib
from dataclasses import dataclass, field

IMPORTERS = {
    ".glb": "import_scene.gltf",
    ".gltf": "import_scene.gltf",
    ".fbx": "import_scene.fbx",
    ".obj": "wm.obj_import",
    ".ply": "wm.ply_import",
    ".stl": "wm.stl_import",
    ".usd": "wm.usd_import",
    ".usda": "wm.usd_import",
    ".usdc": "wm.usd_import",
    ".usdz": "wm.usd_import",
}
MODEL_SUFFIXES = (".blend", *IMPORTERS)
SOURCES = {
    "auto": "Photos if there are any, else the object's own colours if it has any, else renders",
    "texture": "Remove the light baked into image textures or vertex colours",
    "render": "Render the object under the scene's lights, or a studio sky if it has none",
    "photos": "Use a capture or COLMAP folder, or else the cameras' background images",
}
TEXTURE_FORMATS = {"png": "PNG, 8 bit", "png16": "PNG, 16 bit", "exr": "EXR"}


@dataclass(frozen=True)
class Options:
    source: str = "auto"
    photos: str = ""
    texture_size: int = 0  # 0 for the source's own size, else 2048
    model: str = "compact"
    replace_roughness: bool = False
    replace_metallic: bool = False
    steps: int = 1
    refine: bool | None = None  # None for only if there are many photos


@dataclass(frozen=True)
class CommandOptions:
    objects: list[str] = field(default_factory=list)
    textures: str | None = None
    orm: bool = False
    overwrite: bool = False
    format: str = "glb"
    online_mode: bool = False


@dataclass(frozen=True)
class DatasetOptions:
    lightings: int = 1
    views: int = 4
    size: int = 256
    scan_size: int = 512
    samples: int = 24
    seed: int = 0


def file_stem(name: str) -> str:
    """An artist's name for something, as one that fits Blender's images and every file system."""
    stem = re.sub(r"\W+", "_", name)
    return (
        stem
        if len(stem.encode()) <= 44
        else f"{stem.encode()[:35].decode(errors='ignore')}_{checksum(name):08x}"
    )


def checksum(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))
