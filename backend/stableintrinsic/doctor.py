"""Checks a set-up step by step. Each step is named before it runs, so that even a crash says where it was."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

from .errors import UserError

_MODULES = {
    "numpy": "numpy",
    "torch": "torch",
    "cv2": "opencv-python-headless",
    "scipy.spatial": "scipy",
    "embreex.rtcore_scene": "embreex",
    "safetensors": "safetensors",
    "trimesh": "trimesh",
    "plyfile": "plyfile",
    "diffusers": "diffusers",
}


def diagnose() -> None:
    """Print each check, and raise `UserError` for the first that fails."""
    _check(f"Python at {sys.executable}", _python, "Use Python 3.11 or later.")
    for module, package in _MODULES.items():
        _check(
            package, partial(_version, module), f"Repair the backend, or run 'pip install {package}' in it."
        )
    _check("Ray casting", _rays, "Repair the backend, or install embreex again.")
    _check("The bundled model", _model, "Install StableIntrinsic again.")
    print("The backend works.")


def _check(name: str, check: Callable[[], str], remedy: str) -> None:
    print(f"{name}: ", end="", flush=True)
    try:
        print(check(), flush=True)
    except Exception as error:  # a broken install can raise anything
        print("failed", flush=True)
        if "DLL" in str(error).upper():
            remedy = f"Install Microsoft's Visual C++ Redistributable (x64) if it is missing. {remedy}"
        raise UserError(f"{name} does not work ({error!s:.300}). {remedy}") from error


def _python() -> str:
    version = ".".join(map(str, sys.version_info[:3]))
    if sys.version_info[:2] < (3, 11):  # noqa: UP036  (Blender may be pointed at any Python)
        raise UserError(f"it is version {version}")
    return version


def _version(module: str) -> str:
    import_module(module)
    return str(getattr(sys.modules[module.partition(".")[0]], "__version__", "present"))


def _rays() -> str:
    import torch

    from .geometry.rays import RayCaster

    if not RayCaster(torch.eye(3)[None]).blocked(torch.zeros(1, 3), torch.ones(1, 3)):
        raise UserError("a ray went through a triangle")
    return "works"


def _model() -> str:

    import torch

    from .device import OnBestDevice
    from .models.interface import Views

    warnings: list[str] = []
    estimator = OnBestDevice("compact", warnings)
    views = Views(torch.ones(1, 32, 32, dtype=torch.bool), torch.rand(1024, 3))
    maps = estimator.retrying(lambda: estimator.estimate(views))
    if not maps.albedo.isfinite().all():
        raise UserError("it gives NaN")
    return " ".join([f"runs on {estimator.device.upper()}.", *warnings])
