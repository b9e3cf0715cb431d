"""Ray-cast views, kept without their backgrounds, and laid out as whole images for a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..geometry.cameras import Camera
from .dice import Dice

LEAST_PIXELS = 16


@dataclass(frozen=True)
class Shots:
    """The views of one object."""

    columns: dict[str, Tensor]  # [P,C], about the points that were seen; most floats are halves
    rows: Tensor  # [V,H,W], each pixel's point, or -1
    poses: Tensor  # [V,4,4]
    projections: Tensor  # [V,3,4]
    baked: bool | None = None  # of a capture; None for an object that is yet to be lit

    @classmethod
    def of(
        cls, columns: dict[str, Tensor], seen: list[tuple[Camera, Tensor]], baked: bool | None = None
    ) -> "Shots":
        """The last rows of `columns` are the pixels of the cameras' masks, in order."""
        mask = torch.stack([mask for _, mask in seen])
        rows, end = torch.full(mask.shape, -1, dtype=torch.int32), len(columns["position"])
        rows[mask] = torch.arange(end - int(mask.sum()), end, dtype=torch.int32)
        poses, projections = zip(*((c.camera_to_world, c.projection) for c, _ in seen), strict=True)
        return cls(columns, rows, torch.stack(poses), torch.stack(projections), baked)

    def to(self, device: torch.device) -> "Shots":
        return self._each(lambda values: values.to(device, copy=True, non_blocking=device.type == "cuda"))

    def pin_memory(self) -> "Shots":
        """A data loader calls this."""
        return self._each(Tensor.pin_memory)

    def _each(self, move: Callable[[Tensor], Tensor]) -> "Shots":
        columns = {key: move(values) for key, values in self.columns.items()}
        return Shots(columns, move(self.rows), move(self.poses), move(self.projections), self.baked)


def laid_out(
    subjects: Sequence[Shots], views: int, one_view: np.ndarray, dice: Dice, leading_rows: int = 0
) -> dict[str, Tensor]:
    """Some views of each subject: `mask`, `poses`, `projections`, and each column as [B,leading+N,C]."""
    picks = [
        _pick_views(len(subject.rows), views, single, dice.rng)
        for subject, single in zip(subjects, one_view, strict=True)
    ]
    first_views = np.cumsum([0] + [len(subject.rows) for subject in subjects[:-1]])
    chosen = dice.put(np.array(picks) + first_views[:, None])
    found = {
        key: torch.cat([getattr(subject, key) for subject in subjects])[chosen]
        for key in ("rows", "poses", "projections")
    }
    rows = found.pop("rows")
    leading = torch.arange(leading_rows, device=dice.device).expand(len(subjects), -1)
    first_rows = dice.put(np.cumsum([0] + [len(subject.columns["position"]) for subject in subjects[:-1]]))
    index = torch.cat([leading, rows.flatten(1).clamp(min=0)], 1) + first_rows[:, None]
    for key in subjects[0].columns:
        values = _gathered(torch.cat([subject.columns[key] for subject in subjects]), index)
        found[key] = values.float() if values.is_floating_point() else values
    return found | {"mask": rows >= 0}


def _gathered(table: Tensor, index: Tensor) -> Tensor:
    wide = table.view(torch.int64) if table[0].nbytes % 8 == 0 else table  # a GPU moves words, not bytes
    return wide.index_select(0, index.flatten()).view(table.dtype).view(*index.shape, -1)


def _pick_views(count: int, wanted: int, one_view: bool, rng: np.random.Generator) -> list[int]:
    """Views spread round an object. Attention over copies of one view is the same as over that view."""
    start = int(rng.integers(count))
    return [
        (start + int((i + rng.random()) * count / wanted) * (not one_view)) % count for i in range(wanted)
    ]
