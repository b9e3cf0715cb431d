"""Textures of all sizes in one table, so that every pixel of a batch can look up a different one."""

import numpy as np
import torch
from torch import Tensor

from ..colour import to_linear


class TextureBank:
    def __init__(self, textures: list[np.ndarray], device: torch.device) -> None:
        """From square textures [S,S,9], as `Model` describes them."""
        flat = [texture.reshape(-1, 9)[:, [0, 1, 2, 4, 5, 6, 7]] for texture in textures]
        self.means = np.array([_decoded(torch.from_numpy(texels[::7])).mean(0).numpy() for texels in flat])
        self.texels = torch.from_numpy(np.concatenate(flat)).to(device)
        self.sizes = torch.tensor([len(texture) for texture in textures], device=device)
        self.starts = self.sizes.square().cumsum(0) - self.sizes.square()

    def at(self, texture: Tensor, uv: Tensor) -> Tensor:
        """[...,7]: linear albedo, roughness, metallic and slopes in U and V, of `texture` [...,1] at `uv`."""
        size, start = self.sizes[texture], self.starts[texture]
        x, y = uv[..., :1] % 1 * size - 0.5, -uv[..., 1:] % 1 * size - 0.5
        left, top = x.floor(), y.floor()

        def texel(right: int, down: int) -> Tensor:
            index = start + (top.long() + down) % size * size + (left.long() + right) % size
            return self.texels[index[..., 0]].float()

        upper, lower = (texel(0, down).lerp(texel(1, down), x - left) for down in (0, 1))
        return _decoded(upper.lerp(lower, y - top))


def _decoded(stored: Tensor) -> Tensor:
    values = stored / 255
    return torch.cat([to_linear(values[..., :3]), values[..., 3:5], values[..., 5:] * 2 - 1], -1)
