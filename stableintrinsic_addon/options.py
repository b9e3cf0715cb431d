"""What the panel, the operator and the command can ask for."""

from dataclasses import dataclass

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
