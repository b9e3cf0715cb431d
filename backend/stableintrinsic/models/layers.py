"""Building blocks of the estimators."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, scaled_dot_product_attention

from ..tensors import fused


def zeroed(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """The layer, set to give zero, so that a residual branch starts as the identity."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class PixelNorm(nn.LayerNorm):
    """Normalises each pixel of [B,C,H,W] by itself, so that empty background changes nothing."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, normalised: bool) -> None:
        super().__init__()
        self.norm = PixelNorm(width) if normalised else nn.Identity()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1))

    @fused
    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(relu(self.first(self.norm(features)), inplace=True))


class Attention(nn.Module):
    """A transformer layer over tokens [B,T,C]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = zeroed(nn.Linear(width, width))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), zeroed(nn.Linear(2 * width, width))
        )

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if tokens.shape[1] <= 3:  # the fused kernels work on tiles of 64 tokens or more
            mixed = (query @ key.mT / key.shape[3] ** 0.5).softmax(3) @ value
        else:
            mixed = scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.out(mixed.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


def across_views(tokens: Tensor, views: int) -> Tensor:
    """The tokens [B*V,T,C] of each object's views, as one sequence."""
    return tokens.reshape(len(tokens) // views, -1, tokens.shape[2])


def as_images(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.reshape(len(like), *like.shape[2:], -1).permute(0, 3, 1, 2)


class ViewAndComponentAttention(nn.Module):
    """Attention across all pixels of an object's views, then across each pixel's components."""

    def __init__(self, width: int, heads: int, components: int = 3) -> None:
        super().__init__()
        self.across_views = Attention(width, heads)
        self.component = nn.Parameter(torch.randn(components, width // components) * 0.1)
        self.across_components = Attention(width // components, 1)

    def forward(self, features: Tensor, views: int) -> Tensor:
        tokens = self.across_views(across_views(features.flatten(2).mT, views))
        tokens = self.across_components(tokens.reshape(-1, *self.component.shape) + self.component)
        return as_images(tokens, features)


class DenseBlock(nn.Module):
    """The residual dense block of StableIntrinsic's detail injection, on pixels [...,C] or images."""

    def __init__(
        self, width: int, detail: int = 0, layers: int = 2, growth: int = 0, spatial: bool = False
    ) -> None:
        super().__init__()
        growth, self.axis = growth or width, 1 if spatial else -1
        *seen, all_seen = (detail + width + growth * index for index in range(layers + 1))
        self.dense = nn.ModuleList(
            nn.Conv2d(size, growth, 3, padding=1) if spatial else nn.Linear(size, growth) for size in seen
        )
        self.fuse = nn.Conv2d(all_seen, width, 1) if spatial else nn.Linear(all_seen, width)

    def forward(self, features: Tensor, detail: Tensor | None = None) -> Tensor:
        joined = features if detail is None else torch.cat([detail, features], self.axis)
        for layer in self.dense:
            joined = torch.cat([joined, layer(joined).relu_()], self.axis)
        return features + self.fuse(joined)
