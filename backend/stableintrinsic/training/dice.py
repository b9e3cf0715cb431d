"""Random settings for each object of a batch, drawn on the processor and sent to the training device."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

_OCTAVES = np.geomspace(0.2, 2.5, 12)


@dataclass(frozen=True)
class Dice:
    """Draws are [B,1,1], which broadcasts over pixels and channels, unless a `shape` follows the B."""

    rng: np.random.Generator
    count: int
    device: torch.device

    def put(self, values: Any) -> Tensor:
        array = np.array(values)
        tensor = torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array)
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.put(self.rng.uniform(low, high, (self.count, *(shape or (1, 1)))))

    def normal(self, spread: float, *shape: int) -> Tensor:
        return self.put(self.rng.normal(0, spread, (self.count, *(shape or (1, 1)))))

    def which(self, share: Any) -> np.ndarray:
        """Whether each object is picked, [B]. It stays on the processor, where a branch costs nothing."""
        return self.rng.random(self.count) < share

    def each(self, values: np.ndarray) -> Tensor:
        """One number for each object, as floats [B,1,1]."""
        return self.put(values.astype(float)[:, None, None])

    def gate(self, share: Any) -> Tensor:
        return self.each(self.which(share))

    def rotations(self, tumbled: np.ndarray) -> Tensor:
        """Matrices [B,3,3] that turn about Z, or about any axis for the `tumbled`."""
        quaternions = self.rng.normal(size=(self.count, 4))
        quaternions[~tumbled, :2] = 0
        return self.put(Rotation.from_quat(quaternions).as_matrix())

    def single(self) -> "Dice":
        """For what is too rare to be worth doing to the whole batch."""
        return replace(self, count=1)

    def like(self, shape: tuple[int, ...], kind: Any = torch.randn) -> Tensor:
        """Many random numbers, made on the device."""
        generator = torch.Generator(self.device).manual_seed(int(self.rng.integers(2**62)))
        return kind(shape, generator=generator, device=self.device)

    def noise(self, position: Tensor, *frequencies: tuple[float, float]) -> Tensor:
        """Smooth noise [B,N,C] of about unit variance: a channel for each range of frequencies."""
        low, high = np.array(frequencies).T
        scale = self.rng.uniform(low, high, (self.count, 1, len(low)))[..., None] * _OCTAVES
        ways = self.put(
            self.rng.normal(size=(self.count, 3, scale[0].size)) * scale.reshape(self.count, 1, -1)
        )
        amplitude = np.sqrt(2 / _OCTAVES / (1 / _OCTAVES).sum())
        waves = torch.baddbmm(self.uniform(0, math.tau, 1, ways.shape[2]), position, ways).sin_()
        return waves @ self.put(np.kron(np.eye(len(low)), amplitude[:, None]))

    def pixels(self, mask: Tensor, count: int) -> Tensor:
        """Indices [B,count] of random pixels that are set in `mask` [B,...]."""
        running = mask.flatten(1).cumsum(1).float()
        wanted = self.like((len(mask), count), torch.rand) * (running[:, -1:] - 0.01)
        return torch.searchsorted(running, wanted, right=True)
