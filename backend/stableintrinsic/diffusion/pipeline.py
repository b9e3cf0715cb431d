"""StableIntrinsic as a diffusers pipeline. Without its detail network, and with a normal, it is IDArb."""

from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler
from torch import Tensor
from torch.nn.functional import normalize

from ..colour import to_linear
from ..models.interface import Estimate, Traits, metal_logit_of
from .detail import DetailNetwork
from .latent import LatentEstimator
from .multi_view import MultiViewUNet, poses_of
from .prompts import Prompts

PIPELINE_VERSION = 1
PAPER_TASKS = ("albedo", "roughness and metallic")
IDARB_TASKS = ("albedo", "normal", "metallic and roughness")
"""The prompts also name the maps, in their order. A third channel of the last is zero."""


class StableIntrinsicPipeline(LatentEstimator):
    _optional_components = ["din"]  # noqa: RUF012
    background = 1.0
    eta = 0.9999  # IDArb's is 1, where rounding has DDIM take the root of a negative number at zero SNR
    din: Any

    def __init__(
        self,
        vae: AutoencoderKL,
        unet: MultiViewUNet,
        scheduler: DDIMScheduler,
        prompts: Prompts,
        din: DetailNetwork | None = None,
        view_px: int = 512,
        published_steps: int = 1,
        version: int = PIPELINE_VERSION,
    ) -> None:
        super().__init__()
        self.register_modules(vae=vae, unet=unet, scheduler=scheduler, prompts=prompts, din=din)
        self.register_to_config(view_px=view_px, published_steps=published_steps, version=version)
        more = ("normal",) * ("normal" in self.tasks)
        self.traits = Traits(
            view_px, keeps_detail=din is not None, published_steps=published_steps, also_gives=more
        )

    @property
    def tasks(self) -> list[str]:
        return list(self.prompts.config.texts)

    def encode(self, images: Tensor) -> list[Tensor]:
        if self.din is None:
            return super().encode(images)
        with self.din.watching(self.vae) as found:
            return [*super().encode(images), *found]

    def predict(self, noisy: Tensor, timestep: Tensor, condition: Tensor, eyes: Tensor | None) -> Tensor:
        objects, views, components = noisy.shape[:3]
        rows = torch.cat([noisy, condition[:, :, None].expand_as(noisy)], 3).flatten(0, 2)
        layout = {"views": views, "components": components, "poses": None if eyes is None else poses_of(eyes)}
        timesteps = timestep.expand(objects).repeat_interleave(views * components)
        text = self.prompts.embeddings.repeat(objects * views, 1, 1)
        return self.unet(rows, timesteps, text, cross_attention_kwargs=layout).sample.reshape(noisy.shape)

    def decode(self, latents: Tensor, details: list[Tensor]) -> Tensor:
        if self.din is None:
            return super().decode(latents, details)
        with self.din.injecting(self.vae, details):
            return super().decode(latents, details)

    def interpret(self, maps: Tensor) -> Estimate:
        material = dict(zip(self.tasks[-1].split(" and "), maps[:, -1].split(1, 1), strict=False))
        normal = None
        if "normal" in self.tasks:  # its X points left
            normal = normalize(
                (maps[:, self.tasks.index("normal")] * 2 - 1) * torch.tensor([-1, 1, 1]), dim=1
            )
        return Estimate(
            to_linear(maps[:, 0]), material["roughness"], metal_logit_of(material["metallic"]), normal=normal
        )


def zero_snr_scheduler(**settings: Any) -> DDIMScheduler:
    """Stable Diffusion's, but that the last step is pure noise and sampling starts there."""
    stock = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}
    ours = {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    return DDIMScheduler.from_config(stock | settings | ours | {"clip_sample": False})
