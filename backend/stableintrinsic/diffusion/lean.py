"""Forms of diffusers' layers that give the same values from the same weights, with less work."""

import torch
from diffusers import AutoencoderKL
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, silu

_DOUBLED_TAPS = [[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]]
"""Which of three taps meet a doubled pixel, for each of the four outputs that it reaches along an axis."""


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


def make_lean(vae: AutoencoderKL) -> None:
    for layer in vae.modules():
        if type(layer) is Upsample2D:
            layer.__class__ = _FusedUpsampling
        elif type(layer) is ResnetBlock2D and isinstance(layer.nonlinearity, nn.SiLU):
            layer.__class__ = _InPlaceBlock
