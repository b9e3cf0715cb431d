"""The backend's torch-free modules, loaded by path to leave `sys.path` alone."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["BACKEND_SOURCE", "ROOT", "backend_module", "catalogue"]

ROOT = Path(__file__).parents[1]
BACKEND_SOURCE = ROOT / "backend"
_PACKAGE = f"{__name__}.backend"


def backend_module(name: str) -> ModuleType:
    if _PACKAGE not in sys.modules:
        spec = spec_from_file_location(_PACKAGE, BACKEND_SOURCE / "stableintrinsic" / "__init__.py")
        assert spec
        sys.modules[_PACKAGE] = module_from_spec(spec)
    return import_module(f"{_PACKAGE}.{name}")


if TYPE_CHECKING:
    from stableintrinsic import catalogue
else:
    catalogue = backend_module("catalogue")
