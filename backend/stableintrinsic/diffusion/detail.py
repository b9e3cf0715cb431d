"""The Detail Injection Network: equation 8 and figure 6 of the paper."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from diffusers import AutoencoderKL, ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from ..models.layers import DenseBlock, zeroed

LEVELS = 2


class DetailNetwork(ModelMixin, ConfigMixin):
    """Updates the decoder's last two layers from the encoder's first two."""

    @register_to_config
    def __init__(
        self, vae_widths: Sequence[int] = (128, 256), width: int = 64, blocks: int = 2, layers: int = 4
    ) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(2 * hidden, width, 3, padding=1),
                *(DenseBlock(width, layers=layers, growth=width // 2, spatial=True) for _ in range(blocks)),
                zeroed(nn.Conv2d(width, hidden, 3, padding=1)),
            )
            for hidden in vae_widths
        )

    @contextmanager
    def watching(self, vae: AutoencoderKL) -> Iterator[list[Tensor]]:
        """Gathers the encoder's features, finest first, from an encoding within."""
        found: list[Tensor] = []
        with _hooked(vae.encoder.down_blocks[:LEVELS], lambda level, features: found.append(features)):
            yield found

    @contextmanager
    def injecting(self, vae: AutoencoderKL, encoded: Sequence[Tensor]) -> Iterator[None]:
        """Changes a decoding within, of any number of maps of each image."""

        def update(level: int, decoded: Tensor) -> Tensor:
            detail = torch.empty_like(decoded)  # in its layout, which joining them then keeps
            detail.unflatten(0, (len(encoded[level]), -1)).copy_(encoded[level][:, None])
            return self.levels[level](torch.cat([detail, decoded], 1)) + decoded

        with _hooked(list(vae.decoder.up_blocks)[::-1][:LEVELS], update):
            yield


@contextmanager
def _hooked(blocks: Sequence[Any], hook: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
    """Hooks each block where it has not yet changed the size."""
    with ExitStack() as undo:
        for level, block in enumerate(blocks):
            call = partial(lambda level, module, inputs, features: hook(level, features), level)
            undo.enter_context(block.resnets[-1].register_forward_hook(call))
        yield
