"""The stock UNet, with IDArb's attention across components and views (section 4 of the paper)."""

import math
from functools import wraps
from typing import Any

import torch
from diffusers import ModelMixin, UNet2DConditionModel  # noqa: F401  (a pipeline looks for ModelMixin here)
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..models.layers import across_views, zeroed

NEAREST_EYE, FARTHEST_EYE = 1.2, 2.2
"""IDArb's cameras stand this far off, in diameters of the object."""


class MultiViewUNet(UNet2DConditionModel):
    """Rows of a batch run by object, then view, then component.

    Call it with `cross_attention_kwargs` of `views`, `components` and, if they are known, `poses` [B,V,4].
    """

    @wraps(UNet2DConditionModel.__init__)  # type: ignore[misc]  # diffusers reads the signature
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for module in list(self.modules()):
            if hasattr(module, "transformer_blocks"):
                module.transformer_blocks = nn.ModuleList(map(MultiViewBlock, module.transformer_blocks))

    @classmethod
    def from_stock(cls, stock: UNet2DConditionModel) -> "MultiViewUNet":
        """It also takes the image's latent. What is new starts at zero."""
        unet = cls.from_config(stock.config, in_channels=2 * stock.config.in_channels)
        weights = stock.state_dict()
        first = weights["conv_in.weight"]
        unet.load_state_dict(weights | {"conv_in.weight": torch.cat([first, 0 * first], 1)}, strict=False)
        return unet


class MultiViewBlock(nn.Module):
    """The layers of a stock transformer block under their own names, and one more for the views."""

    norm1: Any
    attn1: Any
    norm2: Any
    attn2: Any
    norm3: Any
    ff: Any

    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        for name, layer in stock.named_children():
            self.add_module(name, layer)
        width, heads = self.attn1.query_dim, self.attn1.heads
        self.norm_mv = nn.LayerNorm(width)
        self.attn_mv = Attention(width, heads=heads, dim_head=width // heads)
        zeroed(self.attn_mv.to_out[0])

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: None = None,
        timestep: None = None,
        cross_attention_kwargs: Any = None,
        class_labels: None = None,
    ) -> Tensor:
        tokens, layout = hidden_states, cross_attention_kwargs  # [B*V*K,T,C]
        views, components = layout["views"], layout["components"]
        tokens = tokens + self.attn1(across_views(self.norm1(tokens), components)).view(tokens.shape)
        by_component = self.norm_mv(tokens).unflatten(0, (-1, views, components)).transpose(1, 2)
        tokens = tokens + self._across_views(by_component, layout.get("poses")).transpose(1, 2).flatten(0, 2)
        tokens = tokens + self.attn2(self.norm2(tokens), encoder_hidden_states)
        return tokens + self.ff(self.norm3(tokens))

    def _across_views(self, tokens: Tensor, poses: Tensor | None) -> Tensor:
        attention = self.attn_mv  # on [B,K,V,T,C]
        query, key, value = (layer(tokens) for layer in (attention.to_q, attention.to_k, attention.to_v))
        if poses is not None:
            query, key = _turned(query, poses), _turned(key, poses)
        heads = (
            across_views(part.flatten(0, 2), tokens.shape[2])
            .unflatten(2, (attention.heads, -1))
            .transpose(1, 2)
            for part in (query, key, value)
        )
        mixed = scaled_dot_product_attention(*heads)
        return attention.to_out[0](mixed.transpose(1, 2).reshape(tokens.shape))


def poses_of(eyes: Tensor) -> Tensor:
    """The four angles [...,4] that stand for a camera at `eyes` [...,3], in radii of the object."""
    distance = eyes.norm(dim=-1)
    ratio = (distance / 2).clamp(NEAREST_EYE, FARTHEST_EYE) / NEAREST_EYE
    far = ratio.log() / math.log(FARTHEST_EYE / NEAREST_EYE)
    polar = (eyes[..., 2] / distance.clamp(min=1e-9)).clamp(-1, 1).acos()
    return torch.stack([polar, torch.atan2(eyes[..., 1], eyes[..., 0]), math.pi * far, 0 * far], -1)


def _turned(values: Tensor, poses: Tensor) -> Tensor:
    """Each quarter's pairs of channels, turned by one of the view's angles."""
    first, second = values.unflatten(4, (4, -1, 2)).unbind(6)
    cos, sin = (part[:, None, :, None, :, None].to(values.dtype) for part in (poses.cos(), poses.sin()))
    return torch.stack([first * cos - second * sin, first * sin + second * cos], 6).flatten(4)
