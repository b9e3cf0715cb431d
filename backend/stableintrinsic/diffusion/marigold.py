"""Marigold's intrinsic models: a stock UNet whose channels hold all the maps."""

from typing import Any

import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from torch import Tensor

from ..colour import to_linear
from ..models.interface import Estimate, Traits, metal_logit_of
from .latent import LatentEstimator
from .prompts import Prompts

MATERIAL_POWER = 2.2
"""Roughness and metallic were trained gamma-encoded, though the configuration calls them linear."""


class Marigold(LatentEstimator):
    def __init__(
        self,
        vae: AutoencoderKL,
        unet: UNet2DConditionModel,
        scheduler: DDIMScheduler,
        prompts: Prompts,
        target_properties: Any = None,  # diffusers takes an argument without a default for a model
        default_denoising_steps: int = 4,
        default_processing_resolution: int = 768,
    ) -> None:
        super().__init__()
        self.register_modules(vae=vae, unet=unet, scheduler=scheduler, prompts=prompts)
        self.register_to_config(
            target_properties=target_properties,
            default_denoising_steps=default_denoising_steps,
            default_processing_resolution=default_processing_resolution,
        )
        self.names = list(target_properties["target_names"])
        self.traits = Traits(
            default_processing_resolution,
            gives_material="material" in self.names,
            published_steps=default_denoising_steps,
            also_gives=("irradiance",) * ("shading" in self.names),
        )

    @property
    def maps_count(self) -> int:
        return len(self.names)

    def predict(self, noisy: Tensor, timestep: Tensor, condition: Tensor, eyes: Tensor | None) -> Tensor:
        rows = torch.cat([condition[:, :, None], noisy], 2).flatten(2, 3)
        text = self.prompts.embeddings.expand(len(rows), -1, -1)
        answers = [self.unet(view, timestep, text).sample for view in rows.unbind(1)]
        return torch.stack(answers, 1).reshape(noisy.shape)

    def interpret(self, maps: Tensor) -> Estimate:
        found = dict(zip(self.names, maps.unbind(1), strict=True))
        is_srgb = self.config.target_properties["albedo"]["prediction_space"] == "srgb"
        albedo = to_linear(found["albedo"]) if is_srgb else found["albedo"]
        material = (
            found["material"] ** MATERIAL_POWER
            if "material" in found
            else torch.tensor([0.5, 0]).expand(len(maps), 2)
        )
        light = {"irradiance": found.get("shading"), "residual": found.get("residual")}
        return Estimate(albedo, material[:, :1], metal_logit_of(material[:, 1:2]), **light)
