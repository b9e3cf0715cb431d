"""What each stage trains, and its loss. Batches hold `images`, `maps`, `eyes` and `seed` [B,V,...]."""

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss
from torch.utils.checkpoint import checkpoint

from ...diffusion.pipeline import StableIntrinsicPipeline
from ..losses import equation_7
from .recipes import Stage

Batch = dict[str, Tensor]
MOST_SNR, DROPPED_CONDITIONS = 5, 0.1


class Objective(nn.Module):
    """Only the part that is trained is a submodule, so only that is synchronised, averaged and resumed."""

    part: str

    def __init__(self, pipeline: StableIntrinsicPipeline, stage: Stage, checkpointing: bool) -> None:
        super().__init__()
        self.pipeline, self.stage, self.checkpointing = pipeline, stage, checkpointing
        for name, part in pipeline.components.items():
            if isinstance(part, nn.Module):
                part.requires_grad_(name == self.part)
        self.trained = getattr(pipeline, self.part)
        if checkpointing and self.part == "unet":
            self.trained.enable_gradient_checkpointing()

    def targets(self, maps: Tensor) -> Tensor:
        """The albedo and the material [B,V,2,3,H,W], whose channels are in the order of its prompt."""
        order = [{"roughness": 3, "metallic": 4}[name] for name in self.pipeline.tasks[-1].split(" and ")]
        return torch.stack([maps[:, :, :3], torch.cat([maps[:, :, order], 0 * maps[:, :, :1]], 2)], 2)

    @torch.no_grad()
    def encoded(self, images: Tensor) -> list[Tensor]:
        """The latents [...,4,h,w] of images [...,3,H,W], then any details, with a row for each image."""
        parts = map(self.pipeline.encode, images.flatten(0, -4).split(8))
        latents, *details = map(torch.cat, zip(*parts, strict=True))
        return [latents.float().unflatten(0, images.shape[:-3]), *details]

    def noise(self, batch: Batch, condition: Tensor) -> Tensor:
        return torch.cat([self.pipeline.start(condition[:1], chance) for chance in _generators(batch)])


class Autoencoding(Objective):
    """Not in the paper: a VAE for a model that does not start from Stable Diffusion."""

    part = "vae"

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        images = torch.cat([batch["images"][:, :, None], self.targets(batch["maps"])], 2) * 2 - 1
        count, images = images.shape[1:3].numel(), images.flatten(0, 2)
        posterior = self.trained.encode(images).latent_dist
        shape = count, *posterior.mean.shape[1:]
        noise = torch.cat([torch.randn(shape, generator=chance) for chance in _generators(batch)])
        decoded = self.trained.decode(posterior.mean + posterior.std * noise.to(images.device)).sample.float()
        kl = posterior.kl().mean() / posterior.mean[0].numel()
        return {"image": l1_loss(decoded, images) + mse_loss(decoded, images), "kl": kl * 1e-3}


class MultiStep(Objective):
    """Equations 1 to 3, weighted and with the image sometimes left out as IDArb does."""

    part = "unet"

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        pipeline, scheduler = self.pipeline, self.pipeline.scheduler
        count, seeds = scheduler.config.num_train_timesteps, batch["seed"].to(pipeline.device)
        timestep, kept = seeds % count, seeds // count % 1000 >= 1000 * DROPPED_CONDITIONS
        (condition,), (known,) = self.encoded(batch["images"]), self.encoded(self.targets(batch["maps"]))
        noise = self.noise(batch, condition)
        clean = torch.zeros_like(noise)
        clean[:, :, [0, -1]] = known  # a normal has no truth, and no loss
        noisy = scheduler.add_noise(clean, noise, timestep)
        velocity = scheduler.get_velocity(clean, noise, timestep)
        answer = pipeline.predict(noisy, timestep, condition * kept.view(-1, 1, 1, 1, 1), batch["eyes"])
        signal = scheduler.alphas_cumprod.to(seeds.device)[timestep]
        weight = (MOST_SNR * (1 - signal) / signal).clamp(max=1)
        errors = (answer.float() - velocity)[:, :, [0, -1]].square().flatten(1).mean(1)
        return {"velocity": (errors * weight).mean()}


class OneStep(Objective):
    """Equations 4 to 7: one step from pure noise, judged on the pixels that the frozen decoder makes."""

    part = "unet"

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        pipeline = self.pipeline
        condition, *details = self.encoded(batch["images"])
        last = torch.tensor(pipeline.scheduler.config.num_train_timesteps - 1, device=pipeline.device)
        latents = -pipeline.predict(self.noise(batch, condition), last, condition, batch["eyes"])
        rows = latents[:, :, [0, -1]].flatten(0, 1), *details
        if self.checkpointing:
            views = zip(*(part.split(1) for part in rows), strict=True)
            maps = torch.cat([checkpoint(self._decoded, *view, use_reentrant=False) for view in views])
        else:
            maps = self._decoded(*rows)
        errors = maps.float() - self.targets(batch["maps"]).flatten(0, 1)
        return equation_7(errors[:, 0], errors[:, 1], self.stage.gradient_matching)

    def _decoded(self, latents: Tensor, *details: Tensor) -> Tensor:
        return self.pipeline.decode(latents.flatten(0, 1), list(details)).unflatten(0, (-1, 2))


class Detail(OneStep):
    """The same loss, with everything frozen but the Detail Injection Network."""

    part = "din"


OBJECTIVES = {"vae": Autoencoding, "multi_step": MultiStep, "one_step": OneStep, "detail": Detail}


def _generators(batch: Batch) -> list[torch.Generator]:
    return [torch.Generator().manual_seed(seed) for seed in batch["seed"].tolist()]
