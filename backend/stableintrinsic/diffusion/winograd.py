"""Winograd's 3 x 3 convolution in tiles of 4 x 4 outputs, which has a quarter of the products."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_POINTS = (0, 0.7, -0.7, 1.4, -1.4)
"""Where the polynomials are evaluated, with infinity. These lose fewer digits than the usual 1 and 2."""
_TILE, _REACH, _TILES_IN_CACHE = 4, 6, 256


def convolved(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """What `conv2d` gives with a padding of 1, with the channels last."""
    count, channels, height, width = features.shape
    of_tile, of_kernel, back = (torch.kron(m, m).to(features) for m in _transforms())
    kernels = (of_kernel @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(_REACH**2, channels, -1)
    rows, columns = -(-height // _TILE), -(-width // _TILE)
    result = features.new_empty(count, rows, _TILE, columns, _TILE, len(weight))
    band = max(1, _TILES_IN_CACHE // columns)
    for image, found in zip(features.permute(0, 2, 3, 1), result, strict=True):
        for row, out in zip(range(0, rows, band), found.split(band), strict=True):
            top, bottom = row * _TILE - 1, (row + len(out)) * _TILE + 1
            strip = pad(image, (0, 0, 1, columns * _TILE + 1 - width, -top, bottom - height))
            tiles = strip.unfold(0, _REACH, _TILE).unfold(1, _REACH, _TILE).permute(3, 4, 0, 1, 2)
            products = (of_tile @ tiles.reshape(_REACH**2, -1)).view(_REACH**2, -1, channels) @ kernels
            values = (back @ products.flatten(1)).view(_TILE, _TILE, len(out), columns, -1)
            torch.add(values.permute(2, 0, 3, 1, 4), 0 if bias is None else bias, out=out)
    return result.view(count, rows * _TILE, columns * _TILE, -1)[:, :height, :width].permute(0, 3, 1, 2)


def _transforms() -> list[Tensor]:
    """Along one axis: of an input tile, of a kernel, and from their product to the outputs."""

    def evaluation(terms: int) -> Tensor:
        powers = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([powers, torch.eye(terms)[-1:]])

    return [m.contiguous() for m in (evaluation(_REACH).inverse().T, evaluation(3), evaluation(_TILE).T)]
