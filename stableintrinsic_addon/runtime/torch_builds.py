"""Which build of torch fits this computer, and how large the backend is with it."""

import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import ArtistError


@dataclass(frozen=True)
class Build:
    title: str
    flavour: str  # its index at PyTorch's site; empty for PyPI's own build
    download_gb: float
    disk_gb: float

    @property
    def index_url(self) -> str:
        own = self.flavour and f"https://download.pytorch.org/whl/{self.flavour}"
        return os.environ.get("STABLEINTRINSIC_TORCH_INDEX", own)

    def __str__(self) -> str:
        return f"{self.title}: about {self.download_gb:g} GB to download, {self.disk_gb:g} GB on disk"


@dataclass(frozen=True)
class Machine:
    system: str  # as `sys.platform`
    processor: str
    nvidia: tuple[float, int] | None = None  # the card's compute capability, and the driver's major version
    amd: bool = False  # with the kernel driver that ROCm needs


def choose_build(machine: Machine, cpu_only: bool = False) -> Build:
    is_arm = machine.processor.lower() in ("arm64", "aarch64")
    if machine.system == "darwin" and is_arm:
        return Build("Apple GPU", "", 0.4, 1.5)
    if machine.system == "darwin" or (machine.system == "win32" and is_arm):
        raise ArtistError(
            "There is no current torch for Intel Macs or Windows on Arm. Use a Blender built for Apple "
            "silicon or x64, or name a Python that has the backend's dependencies in the preferences."
        )
    capability, driver = machine.nvidia or (0, 0)
    if not cpu_only and not is_arm:
        if capability >= 7.5 and driver >= 580:
            return Build("NVIDIA GPU (CUDA 13.0)", "cu130", 3, 6)
        if capability >= 10 and driver >= 570:
            return Build("NVIDIA GPU (CUDA 12.8)", "cu128", 4, 8)
        if 5 <= capability < 10 and driver >= 528:
            return Build("NVIDIA GPU (CUDA 12.6)", "cu126", 3.5, 7)
        if machine.amd:
            return Build("AMD GPU (ROCm 6.4)", "rocm6.4", 5, 16)
    return Build("CPU", "cpu" if machine.system == "linux" else "", 0.5, 1.9)


@cache
def this_machine() -> Machine:
    return Machine(sys.platform, platform.machine(), _nvidia(), _has_amd_card())


def _nvidia() -> tuple[float, int] | None:
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        quiet = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        cards = subprocess.check_output(query, text=True, timeout=5, creationflags=quiet).splitlines()
        return max((float(card.split(",")[0]), int(card.split(",")[1].split(".")[0])) for card in cards)
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None


def _has_amd_card() -> bool:
    """A processor's built-in graphics have the driver too, but little memory of their own."""
    sizes = Path("/sys/class/drm").glob("card*/device/mem_info_vram_total")
    return Path("/dev/kfd").exists() and any(int(size.read_text()) > 6e9 for size in sizes)
