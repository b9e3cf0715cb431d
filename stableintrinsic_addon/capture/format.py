"""The backend's definition of the capture format, loaded by path to leave `sys.path` alone."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from typing import TYPE_CHECKING

from ..runtime.location import BACKEND_SOURCE

__all__ = ["schema"]

if TYPE_CHECKING:
    from stableintrinsic import capture as schema
else:
    _spec = spec_from_file_location(f"{__name__}.schema", BACKEND_SOURCE / "stableintrinsic" / "capture.py")
    schema = sys.modules[_spec.name] = module_from_spec(_spec)
    _spec.loader.exec_module(schema)
