"""SuperMat's single-view model: one step, with the UNet's last block doubled for two maps."""

import re
from copy import deepcopy
from functools import wraps
from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn

from ..colour import to_linear
from ..models.interface import Estimate, metal_logit_of
from .latent import LatentEstimator
from .parts import built
from .prompts import Prompts


class BranchedUNet(UNet2DConditionModel):
    """It gives twice the rows it takes: all the albedos, then all the materials."""

    @wraps(UNet2DConditionModel.__init__)  # type: ignore[misc]  # diffusers reads the signature
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.up_blocks[-1], self.conv_out = _Fork(self.up_blocks[-1]), _Branches(self.conv_out)  # type: ignore[has-type]

    @classmethod
    def from_weights(cls, config: dict[str, Any], weights: dict[str, Tensor]) -> "BranchedUNet":
        """From SuperMat's own names."""
        last = len(config["block_out_channels"]) - 1
        names = {"last_up_blocks": f"up_blocks.{last}.branches", "rep_conv_out": "conv_out.branches"}
        renamed = {re.sub(r"^\w+", lambda m: names.get(m[0], m[0]), key): w for key, w in weights.items()}
        return built(cls, config, renamed)


class _Branches(nn.Module):
    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList([stock, deepcopy(stock)])

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([branch(own) for branch, own in zip(self.branches, rows.chunk(2), strict=True)])


class _Fork(_Branches):
    has_cross_attention = True

    @property
    def resnets(self) -> Any:
        return self.branches[0].resnets

    def forward(self, **inputs: Any) -> Tensor:  # type: ignore[override]
        return torch.cat([branch(**inputs) for branch in self.branches])


class SuperMat(LatentEstimator):
    def __init__(
        self, vae: AutoencoderKL, unet: BranchedUNet, scheduler: DDIMScheduler, prompts: Prompts
    ) -> None:
        super().__init__()
        self.register_modules(vae=vae, unet=unet, scheduler=scheduler, prompts=prompts)

    def sample(
        self, condition: Tensor, eyes: Tensor | None, steps: int, generator: torch.Generator | None
    ) -> Tensor:
        """It has no noise and no other number of steps."""
        last = self.scheduler.config.num_train_timesteps - 1
        answers = [
            self.unet(view[None], last, self.prompts.embeddings).sample for view in condition.flatten(0, 1)
        ]
        spread = float(1 - self.scheduler.alphas_cumprod[last]) ** 0.5
        return -spread * torch.stack(answers).unflatten(0, condition.shape[:2])

    def interpret(self, maps: Tensor) -> Estimate:
        return Estimate(to_linear(maps[:, 0]), maps[:, 1, 1:2], metal_logit_of(maps[:, 1, 2:]))
