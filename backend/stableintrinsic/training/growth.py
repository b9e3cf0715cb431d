"""Makes a trained `compact` into a larger one that starts out with nearly the same answers."""

import torch
from torch import Tensor

from ..errors import UserError
from ..models.compact import Compact, CompactConfig

_KEPT = "head_width", "attention_heads", "normalised", "pooling_heads"


def grown(small: Compact, config: CompactConfig) -> Compact:
    """New inputs have no weight at first, new layers pass on what they are given, and widths are copies."""
    large, before = Compact(config), small.config
    weights, more = large.state_dict(), config.features - before.features
    # The unlit head only reads the rest, which loses nothing without it.
    known = {k: v for k, v in small.state_dict().items() if config.unlit_parts or not k.startswith("unlit.")}
    if (
        more < 0
        or any(getattr(before, key) != getattr(config, key) for key in _KEPT)
        or len(config.widths) != len(before.widths)
        or any(new % old for new, old in zip(config.widths, before.widths, strict=True))
        or not known.keys() <= weights.keys()
    ):
        raise UserError(
            "The recipe's model cannot grow from start_from. It may only have multiples of its widths, "
            "and more features, deep_levels, attention layers and rounds."
        )
    for name, values in known.items():
        if values.ndim > 1 and (name.startswith(("trunk.down.0.0.", "detail.")) or ".own." in name):
            end = before.features + before.head_width * (".own." in name)
            zeros = values.new_zeros(len(values), more, *values.shape[2:])
            values = torch.cat([values[:, :end], zeros, values[:, end:]], 1)
        shape = weights[name].shape
        weights[name] = values if values.shape == shape else _widened(name, values, shape)
    large.load_state_dict(weights)
    return large


def _widened(name: str, values: Tensor, shape: torch.Size) -> Tensor:
    copies = shape[0] // len(values)
    wide = values.repeat_interleave(copies, 0)
    if ".qkv.1." in name:
        wide[: len(wide) // 3] /= copies**0.5  # longer queries would sharpen the attention
    if wide.shape == shape:
        return wide
    wide = wide[:, :, None].repeat_interleave(shape[1] // wide.shape[1], 2)
    if name.endswith(".weight"):  # an input's copies share its weight unevenly, or they would stay alike
        noise = torch.randn_like(wide) * values.std() / 2
        wide = (wide + noise - noise.mean(2, keepdim=True)) / wide.shape[2]
    return wide.flatten(1, 2)
