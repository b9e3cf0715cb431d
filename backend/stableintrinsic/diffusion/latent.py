"""What the latent diffusion models share: encoding, sampling, decoding, and serving as an estimator."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from diffusers import DiffusionPipeline
from torch import Tensor

from ..colour import to_srgb
from ..models.interface import Estimate, Traits, Views
from .lean import make_lean


class LatentEstimator(DiffusionPipeline):
    """Images are [V,3,H,W] in 0..1, and latents [B,V,K,4,h,w] for the K maps of each view."""

    vae: Any
    unet: Any
    scheduler: Any
    prompts: Any

    traits = Traits(view_px=512)
    background, eta = 0.5, 0.0

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)

    @property
    def maps_count(self) -> int:
        return int(self.prompts.embeddings.shape[0])

    def predict(self, noisy: Tensor, timestep: Tensor, condition: Tensor, eyes: Tensor | None) -> Tensor:
        """The UNet's answer, for images' latents [B,V,4,h,w]."""
        raise NotImplementedError

    def interpret(self, maps: Tensor) -> Estimate:
        """What decoded maps [N,K,3] mean."""
        raise NotImplementedError

    @torch.no_grad()
    def __call__(
        self,
        images: Tensor,
        eyes: Tensor | None = None,
        steps: int = 1,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """The maps [V,K,3,H,W] of one object's views."""
        images = images.to(self.device, self.vae.dtype)
        with self._timed("Encoding"):
            encoded = [self.encode(image[None]) for image in images]  # one at a time bounds the memory
            condition = torch.cat([own[0] for own in encoded])
        with self._timed("Denoising"):
            eyes = None if eyes is None else eyes[None].to(self.device)
            latents = self.sample(condition[None], eyes, steps, generator)[0]
        with self._timed("Decoding"):
            together = 1 if images.is_cpu else self.maps_count  # a processor gains nothing from a batch
            maps = [
                self.decode(some, details)
                for own, (_, *details) in zip(latents, encoded, strict=True)
                for some in own.split(together)
            ]
            return torch.cat(maps).unflatten(0, latents.shape[:2]).float().clamp(0, 1)

    def encode(self, images: Tensor) -> list[Tensor]:
        """The latents, then anything else that decoding wants."""
        return [self.vae.encode(images * 2 - 1).latent_dist.mode() * self.vae.config.scaling_factor]

    def sample(
        self, condition: Tensor, eyes: Tensor | None, steps: int, generator: torch.Generator | None
    ) -> Tensor:
        latents = self.start(condition, generator)
        self.scheduler.set_timesteps(steps)
        for timestep in self.scheduler.timesteps:
            answer = self.predict(latents.to(condition.dtype), timestep.to(self.device), condition, eyes)
            step = self.scheduler.step(answer.float(), timestep, latents, self.eta, generator=generator)
            latents = step.prev_sample
        return (step.pred_original_sample if steps == 1 else latents).to(condition.dtype)

    def start(self, condition: Tensor, generator: torch.Generator | None) -> Tensor:
        shape = *condition.shape[:2], self.maps_count, *condition.shape[2:]
        return torch.randn(shape, generator=generator).to(condition.device)

    def decode(self, latents: Tensor, details: list[Tensor]) -> Tensor:
        """Maps [V*K,3,H,W]."""
        return self.vae.decode(latents / self.vae.config.scaling_factor).sample / 2 + 0.5

    def estimate(self, views: Views, steps: int = 1, seed: int = 0) -> Estimate:
        chance = torch.Generator().manual_seed(seed)
        return self.estimate_of(self(self.images_of(views), views.eyes, steps, chance), views)

    def images_of(self, views: Views) -> Tensor:
        images = torch.full((*views.mask.shape, 3), self.background)
        images[views.mask] = to_srgb(views.colour).clamp(0, 1)
        return images.permute(0, 3, 1, 2)

    def estimate_of(self, maps: Tensor, views: Views) -> Estimate:
        return self.interpret(maps.cpu().permute(0, 3, 4, 1, 2)[views.mask])

    def placed(self, device: str) -> "LatentEstimator":
        for part in self.components.values():
            if isinstance(part, torch.nn.Module):
                make_lean(part, device)
        return self

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds[stage] += time.perf_counter() - started
