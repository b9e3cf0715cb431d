"""How large a job may be. Blender loads this too, to refuse one before any slow work."""

import ctypes
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .capture import CaptureError

MOST_TRIANGLES, MOST_PHOTOS, MOST_STEPS = 20_000_000, 2000, 1000
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class JobSize:
    triangles: int = 0
    photos: int = 0
    texels: int = 0  # of the largest texture to make
    view_px: int = 128  # the model's
    source_pixels: int = 0  # of all source textures together

    @property
    def peak_bytes(self) -> float:
        """Blender and the backend together, from measured runs."""
        textures = self._per_texel * self.texels + 14 * self.source_pixels
        return 8e8 + 900 * self.triangles + 100 * self.view_px**2 * self.photos + textures

    @property
    def spare_texels(self) -> int:
        """How many more would fit in half of the memory that it leaves."""
        return max(0, int(memory_bytes() - self.peak_bytes)) // (2 * self._per_texel)

    @property
    def _per_texel(self) -> int:
        return 100 if self.photos else 50

    def check(self) -> None:
        if self.triangles > MOST_TRIANGLES:
            raise CaptureError(
                f"There are {self.triangles:,} triangles, and the limit is {MOST_TRIANGLES:,}. "
                "Decimate the mesh, or estimate its parts one at a time."
            )
        if self.photos > MOST_PHOTOS:
            raise CaptureError(
                f"There are {self.photos:,} photos, and the limit is {MOST_PHOTOS:,}. Use fewer."
            )
        if self.peak_bytes > (memory := memory_bytes()):
            raise CaptureError(
                f"This needs about {self.peak_bytes / 1e9:.1f} GB of memory, and the computer has "
                f"{memory / 1e9:.1f} GB. Lower the texture size, or use fewer triangles or photos."
            )


def check_steps(steps: int) -> None:
    if not 1 <= steps <= MOST_STEPS:
        raise CaptureError(f"The steps must be 1 to {MOST_STEPS}.")


def memory_bytes() -> int:
    """The memory installed, or a container's share of it."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)
