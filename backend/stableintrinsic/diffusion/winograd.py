"""Winograd's F(4x4, 3x3) convolution, which takes a quarter of the products.

Wide 3 x 3 convolutions are most of a diffusion model's work. GPU libraries have this form of them, and
torch's processor kernels do not.
"""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..parallel import spans

LEAST_CHANNELS, LEAST_TILES = 64, 64
"""With fewer, the transforms cost more than they save."""

_OF_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_OF_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # in 24ths
_TO_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


class WinogradConv(nn.Conv2d):
    """The same layer, with the same weights. Whatever it would not speed up is done as before."""

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        suits = images.is_cpu and images.dtype == torch.float32 and not torch.is_grad_enabled()
        if not suits or height % 4 or width % 4 or count * height * width < 16 * LEAST_TILES:
            return super().forward(images)
        of_input, of_kernel, to_output = map(images.new_tensor, (_OF_INPUT, _OF_KERNEL, _TO_OUTPUT))
        taps = self.weight.permute(2, 3, 1, 0).reshape(9, -1)
        kernels = (torch.kron(of_kernel, of_kernel) / 24**2 @ taps).view(36, self.in_channels, -1)
        padded = pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        down, across = height // 4, width // 4
        found = images.new_empty(count, down, 4, across, 4, self.out_channels)

        # A band of tiles should fit the cache, yet be worth reading all the kernels for.
        rows = max(1, min(self.in_channels, self.out_channels) * torch.get_num_threads() // across)
        for some, band in product(spans(count, max(1, rows // down)), spans(down, rows)):
            part = tiles[:, :, some, band]
            spectra = _both_ways(of_input, part).view(36, -1, self.in_channels) @ kernels
            if self.bias is not None:
                spectra[7] += self.bias  # the one term that reaches every pixel of a tile alike
            pixels = _both_ways(to_output, spectra).view(4, 4, *part.shape[2:5], -1)
            found[some, band] = pixels.permute(2, 3, 0, 4, 1, 5)
        return found.view(count, height, width, -1).permute(0, 3, 1, 2)


def use_winograd(model: nn.Module) -> None:
    for layer in model.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and min(layer.in_channels, layer.out_channels) >= LEAST_CHANNELS
        ):
            layer.__class__ = WinogradConv


def _both_ways(transform: Tensor, tiles: Tensor) -> Tensor:
    """Along the rows and the columns of 6 x 6 tiles, which are the leading dimensions."""
    return transform @ (transform @ tiles.reshape(6, -1)).view(len(transform), 6, -1)
