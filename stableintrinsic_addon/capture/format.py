"""The backend's own definition of captures and their limits."""

from typing import TYPE_CHECKING

from ..shared import backend_module

__all__ = ["colmap", "limits", "schema"]

if TYPE_CHECKING:
    from stableintrinsic import capture as schema
    from stableintrinsic import colmap, limits
else:
    schema, colmap, limits = map(backend_module, ("capture", "colmap", "limits"))
