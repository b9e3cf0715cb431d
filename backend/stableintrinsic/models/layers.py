"""Building blocks of the estimators."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu, scaled_dot_product_attention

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


def likeness_cues(log_albedo: Tensor, position: Tensor) -> Tensor:
    """Brightness, two colour differences and position, [B,N,6]."""
    grey = log_albedo.mean(2, keepdim=True)
    return torch.cat([grey + 2, log_albedo[..., ::2] - grey, position], 2)


def average_alike(embedding: Tensor, values: Tensor, log_weight: Tensor | float = 0) -> Tensor:
    """For each of the points [B,H,N,E], the mean of the first K's values [B,H,K,C] by Gaussian likeness."""
    key, width = embedding[:, :, : values.shape[2]], values.shape[3]
    bias = log_weight - key.square().sum(3, keepdim=True) / 2  # makes a dot product of the distance
    values = pad(values, (0, key.shape[3] + 1 - width))  # the fused kernel wants equal widths
    query, key = pad(embedding, (0, 1), value=1), torch.cat([key, bias], 3)
    return scaled_dot_product_attention(query, key, values, scale=1)[..., :width]


class MaterialPooling(nn.Module):
    """Averages each pixel with pixels from all views that look like the same material.

    Real objects are made of few materials, so what differs within one is mostly light. One head
    starts out local and the others global; all learn what makes two pixels alike. With `by_hue` they
    start out nearly blind to brightness, and so reach across the edge of a shadow or a reflection.
    """

    SIZE = 16

    def __init__(self, width: int, heads: int, by_hue: bool = False) -> None:
        super().__init__()
        self.heads, self.width_out = heads, heads * self.SIZE
        self.embed = nn.Linear(width, heads * (self.SIZE - 7))
        self.confidence = zeroed(nn.Linear(width, heads))
        self.value = nn.Linear(width, heads * (self.SIZE - 4))
        scales = [[2.0, 8, 8, 4, 4, 4], [1.2, 8, 8, 0.5, 0.5, 0.5]] + [[0.4, 3, 3, 1, 1, 1]] * (heads - 2)
        if by_hue:
            scales = [[0.3, *row[1:]] for row in scales]
        self.log_scale = nn.Parameter(torch.tensor(scales).log() / 4)

    def forward(self, features: Tensor, log_albedo: Tensor, position: Tensor, keys: int) -> Tensor:
        """[B,N,heads,SIZE]: the pooled albedo's offset from the pixel's, its spread, and features.

        The first `keys` pixels are the ones averaged.
        """
        grey = log_albedo.mean(2, keepdim=True)
        scaled = likeness_cues(log_albedo, position)[:, None] * (4 * self.log_scale).exp()[:, None]
        embedding = torch.cat([scaled, self._heads(self.embed(features))], 3)

        confidence = self._heads(self.confidence(features[:, :keys]))
        moments = torch.cat([log_albedo, grey.square()], 2)[:, None, :keys].expand(-1, self.heads, -1, -1)
        value = torch.cat([moments, self._heads(self.value(features[:, :keys]))], 3)
        pooled = average_alike(embedding, value, confidence).transpose(1, 2)
        mean, square, rest = pooled.split([3, 1, self.SIZE - 4], 3)
        spread = ((square - mean.mean(3, keepdim=True).square()).clamp(min=0) + 0.01).sqrt()
        return torch.cat([mean - log_albedo[:, :, None], spread, rest], 3)

    def _heads(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (self.heads, -1)).transpose(1, 2)


class LightRefit(nn.Module):
    """Keeps the part of a log shading guess that geometry can explain.

    It is a ridge regression on a basis of light shares and smooth functions of the normal, in
    which the network chooses the pixels to trust.
    """

    MOST_POINTS = 8192

    def __init__(self, width: int) -> None:
        super().__init__()
        self.trust = zeroed(nn.Linear(width, 1))
        self.log_ridge = nn.Parameter(torch.tensor(-1.8))

    def forward(self, features: Tensor, basis: Tensor, guess: Tensor) -> Tensor:
        some = slice(self.MOST_POINTS)
        weighted = (basis[:, some] * self.trust(features[:, some]).softmax(1)).mT
        ridge = (4 * self.log_ridge).exp() + 1e-5
        gram = weighted @ basis[:, some] + ridge * torch.eye(basis.shape[2], device=basis.device)
        return basis @ torch.linalg.solve_ex(gram, weighted @ guess[:, some])[0]
