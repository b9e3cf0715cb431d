"""Albedo, roughness and metallic maps from lit images and meshes. Never imports bpy."""

from typing import TYPE_CHECKING

from .errors import UserError

__all__ = ["UserError", "estimate"]
__version__ = "0.8.6"

if TYPE_CHECKING:
    from .pipeline import estimate


def __getattr__(name: str) -> object:
    """Load torch only when it is needed."""
    if name != "estimate":
        raise AttributeError(name)
    from .pipeline import estimate

    return estimate
