"""Forms of diffusers' layers that give the same values from the same weights, with less work."""

import torch
from diffusers import AutoencoderKL
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, silu

from .winograd import convolved

_DOUBLED_TAPS = [[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]]
"""Which of three taps meet a doubled pixel, for each of the four outputs that it reaches along an axis."""
_LEAST_WINOGRAD_PIXELS, _LEAST_WINOGRAD_CHANNELS = 64 * 64, 128


class _WinogradConvolution(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu or torch.is_grad_enabled() or features[:, 0].numel() < _LEAST_WINOGRAD_PIXELS:
            return super().forward(features)
        return convolved(features, self.weight, self.bias)


class _FusedUpsampling(Upsample2D):
    """Doubling and a 3 x 3 convolution as one transposed convolution, which has 4/9 of the products."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        taps = hidden_states.new_tensor(_DOUBLED_TAPS)
        kernel = torch.einsum("yr,oirc,xc->iyxo", taps, self.conv.weight, taps).contiguous()
        return conv_transpose2d(hidden_states, kernel.permute(0, 3, 1, 2), self.conv.bias, 2, 1)


class _InPlaceBlock(ResnetBlock2D):
    """At full size, finding memory for a layer's features costs more than an activation or a sum does."""

    def forward(self, input_tensor: Tensor, temb: None = None) -> Tensor:
        features = input_tensor
        for norm, conv in ((self.norm1, self.conv1), (self.norm2, self.conv2)):
            features = conv(silu(norm(features), inplace=True))
        return features.add_(self.conv_shortcut(input_tensor) if self.conv_shortcut else input_tensor)


def make_lean(network: nn.Module, device: str) -> None:
    """Moves it to `device`, in the form that runs fastest there."""
    is_vae = isinstance(network, AutoencoderKL)
    for layer in network.modules():
        if type(layer) is Upsample2D and is_vae:
            layer.__class__ = _FusedUpsampling
        elif type(layer) is ResnetBlock2D and is_vae and isinstance(layer.nonlinearity, nn.SiLU):
            layer.__class__ = _InPlaceBlock
        elif type(layer) is nn.Conv2d and _suits_winograd(layer):
            layer.__class__ = _WinogradConvolution
    dtype = torch.float16 if device == "cuda" else torch.float32
    nn.Module.to(network, device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _suits_winograd(layer: nn.Conv2d) -> bool:
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups
    wide = min(layer.in_channels, layer.out_channels) >= _LEAST_WINOGRAD_CHANNELS
    return wide and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
