from copy import deepcopy

import pytest
import torch
from torch import nn

from stableintrinsic.diffusion.winograd import WinogradConv, use_winograd


@pytest.mark.parametrize("shape", [(1, 32, 32), (3, 20, 44), (5, 16, 16), (1, 72, 136), (1, 33, 40)])
@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_it_gives_what_torch_does(shape, bias):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(64, 80, 3, padding=1, bias=bias), nn.Conv2d(80, 64, 3, 2, 1))
    use_winograd(quick := deepcopy(plain))
    assert [type(layer) for layer in quick] == [WinogradConv, nn.Conv2d]
    images = torch.randn(shape[0], 64, *shape[1:])
    assert torch.allclose(quick[0](images), plain[0](images), atol=1e-4)
