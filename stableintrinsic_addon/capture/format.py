"""The backend's torch-free modules, loaded by path to leave `sys.path` alone."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING

from ..runtime.location import BACKEND_SOURCE

__all__ = ["colmap", "limits", "schema"]

if TYPE_CHECKING:
    from stableintrinsic import capture as schema
    from stableintrinsic import colmap, limits
else:
    _spec = spec_from_file_location(f"{__name__}.backend", BACKEND_SOURCE / "stableintrinsic" / "__init__.py")
    sys.modules[_spec.name] = module_from_spec(_spec)
    schema, colmap, limits = (
        import_module(f"{_spec.name}.{name}") for name in ("capture", "colmap", "limits")
    )
