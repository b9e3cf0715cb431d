"""What the panel, the operator and the command can ask for."""

from dataclasses import dataclass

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
    "auto": "Photos if a folder is given, else the object's own colours if it has any, else renders",
    "texture": "Remove the light baked into image textures or vertex colours",
    "render": "Render the object under the scene's lights, or a studio sky if it has none",
    "photos": "Use photos and cameras from a capture folder",
}


@dataclass(frozen=True)
class Options:
    source: str = "auto"
    photos: str = ""
    texture_size: int = 0  # 0 for the source's own size, else 2048
    model: str = "compact"


@dataclass(frozen=True)
class DatasetOptions:
    lightings: int = 1
    views: int = 4
    size: int = 256
    scan_size: int = 512
    samples: int = 24
    seed: int = 0
