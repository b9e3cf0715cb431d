"""Pixel losses, and the figures reported during training."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, mse_loss

from ..colour import to_srgb
from ..models.interface import Estimate, decide_metal
from .samples import Truth


def equation_7(albedo_error: Tensor, material_error: Tensor, gradient_weight: float) -> dict[str, Tensor]:
    """The paper's own loss, on the errors of images [...,H,W]."""
    steps = material_error.diff(dim=-1), material_error.diff(dim=-2)
    return {
        "albedo": albedo_error.square().mean(),
        "material": material_error.square().mean(),
        "material_gradient": gradient_matching(*steps) * gradient_weight,
    }


def gradient_matching(*steps: Tensor) -> Tensor:
    """Equation 6, from how an error changes between neighbouring pixels."""
    return torch.stack([values.abs().mean() for values in steps]).sum()


def material_losses(estimate: Estimate, truth: Truth) -> dict[str, Tensor]:
    """Weighted terms for `compact`'s maps [B,N,C] whose second half of pixels neighbours the first."""
    assert estimate.irradiance is not None and estimate.normal is not None and estimate.depth is not None
    albedo, target = to_srgb(estimate.albedo), to_srgb(truth.albedo)
    scaled = _best_scaled(albedo, target)
    error = scaled - target
    packed = torch.cat(
        [estimate.roughness - truth.roughness, estimate.metal_logit.sigmoid() - truth.metallic], 2
    )
    losses = {
        # The root makes each object count by its PSNR, so that hopeless ones do not drown the rest.
        "albedo": _root_mean_square(error) * 10,
        "albedo_gradient": gradient_matching(_steps(error)) * 12,
        # Error alone is least for a faded picture, so print and colour are held to their contrast.
        "contrast": _fading(_steps(scaled), _steps(target), 0.015) * 0.6
        + _fading(scaled - scaled.mean(1, True), target - target.mean(1, True), 0.03) * 0.6,
        "exposure": _root_mean_square(albedo - target) * 2.5,
        "roughness": mse_loss(estimate.roughness, truth.roughness) * 6,
        "metallic": binary_cross_entropy_with_logits(estimate.metal_logit, truth.metallic),
        "material_gradient": gradient_matching(_steps(packed)) * 0.5,
        "irradiance": l1_loss((estimate.irradiance + 0.02).log(), (truth.irradiance + 0.02).log()) * 0.15,
        "normal": (1 - (estimate.normal * truth.normal).sum(2)).mean() * 0.5,
        "depth": l1_loss(estimate.depth, truth.depth) * 0.1,
    }
    if estimate.unlit_logit is not None:
        unlit = (truth.irradiance == 1).flatten(1).all(1).float()
        losses["unlit"] = binary_cross_entropy_with_logits(estimate.unlit_logit[:, 0, 0], unlit) * 0.3
    return losses


@torch.no_grad()
def figures(estimate: Estimate, truth: Truth, colour: Tensor) -> dict[str, float]:
    """Means over a batch; `gain_db` is over taking the input `colour` as the albedo."""
    target = to_srgb(truth.albedo)

    def psnr(albedo: Tensor) -> float:
        return float(
            -10
            * (_best_scaled(to_srgb(albedo), target) - target)
            .square()
            .mean((1, 2))
            .clamp(min=1e-4)
            .log10()
            .mean()
        )

    def metal_wrong(metallic: Tensor) -> float:
        return float(
            (((metallic - truth.metallic).abs() > 0.15) & ((truth.metallic - 0.5).abs() > 0.35))
            .float()
            .mean()
        )

    return {
        "psnr": psnr(estimate.albedo),
        "gain_db": psnr(estimate.albedo) - psnr(colour),
        "roughness_mse": float(mse_loss(estimate.roughness, truth.roughness)),
        "metal_wrong": metal_wrong(decide_metal(estimate.metal_logit)),
        "metal_wrong_if_none": metal_wrong(torch.zeros_like(truth.metallic)),
    }


def _best_scaled(albedo: Tensor, target: Tensor) -> Tensor:
    return albedo * (albedo * target).mean((1, 2), True) / (albedo.square().mean((1, 2), True) + 1e-6)


def _root_mean_square(error: Tensor) -> Tensor:
    return (error.square().mean((1, 2)) + 1e-5).sqrt().mean()


def _steps(values: Tensor) -> Tensor:
    first, second = values.chunk(2, 1)
    return first - second


def _fading(guess: Tensor, target: Tensor, faint: float) -> Tensor:
    """The squared share of the target's variation that the guess lacks, unless that is `faint`."""
    lost = ((target - guess) * target).mean((1, 2)) / (target.square().mean((1, 2)) + faint**2)
    return lost.clamp(min=0).square().mean()
