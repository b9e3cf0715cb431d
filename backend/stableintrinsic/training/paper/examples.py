"""Training examples from the data sets. Each depends only on its step and its place in the whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...colour import to_srgb
from ...datasets.cases import Shot, packed_truth
from ...datasets.objects import Entry
from ...errors import UserError
from ...texture.photos import Photo

POSED = 0.5
"""The share of objects whose cameras are told: a photo without a mesh has none."""


@dataclass
class Examples(Dataset):
    entries: Sequence[Entry]
    views: int
    view_px: int

    def __getitem__(self, key: Sequence[int]) -> dict[str, Tensor] | UserError:
        """`images` [V,3,H,W] and `maps` [V,5,H,W] on white, `eyes` [V,3], and a `seed` for its noise.

        An error is returned, since one raised in a worker would arrive wrapped in its traceback.
        """
        rng = np.random.default_rng(key)
        entry = self.entries[int(rng.integers(len(self.entries)))]
        try:
            with entry.named():
                views = entry.reader.shots(entry.reader.root / entry.name)
                picks = rng.choice(len(views), self.views, replace=len(views) < self.views)
                shots = [views[view][rng.integers(len(views[view]))] for view in picks]
                both = torch.stack([self._read(shot) for shot in shots]).permute(0, 3, 1, 2)
        except UserError as error:
            return error
        eyes, poses = np.ones((self.views, 3)), [shot.frame.camera_to_world for shot in shots]
        if rng.random() < POSED and all(pose is not None for pose in poses):
            eyes = np.array(poses)[:, :3, 3] * 2  # views that share one place are as good as unposed
        seed = torch.tensor(rng.integers(2**62))
        return {"images": both[:, :3], "maps": both[:, 3:], "eyes": torch.tensor(eyes).float(), "seed": seed}

    def _read(self, shot: Shot) -> Tensor:
        photo = Photo(shot.frame, None, self.view_px)
        if not (view := photo.view()):
            raise UserError(f"{shot.frame.image.name} is wholly transparent. Restore or remove the object.")
        truth = photo.as_viewed(packed_truth(shot, photo.width, photo.height))[view.mask]
        both = torch.ones(*view.mask.shape, 8)
        both[view.mask] = torch.cat([to_srgb(view.colour), truth], 1).clamp(0, 1)
        return both
