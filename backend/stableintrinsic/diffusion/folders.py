"""Loads a folder that our trainer wrote, or that is laid out as a public model's repository."""

import json
from pathlib import Path
from typing import Any

import diffusers
import transformers
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel

from ..catalogue import PIPELINE_INDEX, SUPERMAT_FILE
from ..errors import UserError
from .detail import DetailNetwork
from .latent import LatentEstimator
from .marigold import Marigold
from .multi_view import MultiViewUNet
from .parts import built, load_part, read_config, read_weights
from .pipeline import IDARB_TASKS, PAPER_TASKS, PIPELINE_VERSION, StableIntrinsicPipeline, zero_snr_scheduler
from .prompts import Prompts
from .supermat import BranchedUNet, SuperMat

IDARB_STEPS = 50
_IDARB_ONLY = ("num_domains", "attn1_cd", "attn_mid_cv", "camera_embedding_type")

for _library in (diffusers, transformers):
    _library.utils.logging.disable_progress_bar()
    _library.utils.logging.set_verbosity_error()


def load_pipeline(folder: Path) -> LatentEstimator:
    if (folder / SUPERMAT_FILE).exists():
        if not (folder / "vae").exists():
            raise UserError(
                f"SuperMat also needs Stable Diffusion 2.1's vae, text_encoder, tokenizer, scheduler and "
                f"unet/config.json. Copy them into {folder}."
            )
        config = read_config(folder / "unet/config.json")
        unet = BranchedUNet.from_weights(config, read_weights(folder / SUPERMAT_FILE))
        return SuperMat(_vae(folder), unet, _scheduler(folder), Prompts.encoded(folder, [""]))

    index = json.loads((folder / PIPELINE_INDEX).read_bytes())
    if index["_class_name"] == StableIntrinsicPipeline.__name__:
        return _ours(folder, index)
    if "target_properties" in index:
        parts = _vae(folder), load_part(UNet2DConditionModel, folder / "unet"), _scheduler(folder)
        settings = {
            key: value for key, value in index.items() if key.startswith(("target_", "default_")) and value
        }
        tuned = index["_class_name"] == Marigold.__name__
        prompts = (
            load_part(Prompts, folder / "prompts") if tuned else Prompts.encoded(folder, [""], padded=False)
        )
        return Marigold(*parts, prompts, **settings)
    if "DR2D" in str(config := read_config(folder / "unet/config.json")):
        unet = idarb_unet(config, read_weights(folder / "unet/diffusion_pytorch_model.safetensors"))
        scheduler = _scheduler(folder, timestep_spacing="trailing")  # or one step would start at t = 1
        prompts = Prompts.encoded(folder, IDARB_TASKS)
        return StableIntrinsicPipeline(_vae(folder), unet, scheduler, prompts, published_steps=IDARB_STEPS)
    raise ValueError(f"it is a {index['_class_name']}, which does not estimate materials")


def idarb_unet(config: dict[str, Any], weights: dict[str, Any]) -> MultiViewUNet:
    stock = json.loads(json.dumps(config).replace("DR2D", "2D"))
    return built(
        MultiViewUNet, {key: value for key, value in stock.items() if key not in _IDARB_ONLY}, weights
    )


def starting_point(folder: Path) -> StableIntrinsicPipeline:
    """A pipeline to train, from one of ours, IDArb or Stable Diffusion."""
    if json.loads((folder / PIPELINE_INDEX).read_bytes())["_class_name"] == "StableDiffusionPipeline":
        unet = MultiViewUNet.from_stock(load_part(UNet2DConditionModel, folder / "unet"))
        prompts = Prompts.encoded(folder, PAPER_TASKS)
        return StableIntrinsicPipeline(_vae(folder), unet, zero_snr_scheduler(), prompts)
    if not isinstance(start := load_pipeline(folder), StableIntrinsicPipeline):
        raise ValueError("only Stable Diffusion, IDArb and earlier runs can be trained on")
    start.register_modules(scheduler=zero_snr_scheduler(**start.scheduler.config))
    return start


def _ours(folder: Path, index: dict[str, Any]) -> StableIntrinsicPipeline:
    if index["version"] > PIPELINE_VERSION:
        raise UserError(f"The model in {folder} was made by a newer release. Update StableIntrinsic.")
    return StableIntrinsicPipeline(
        _vae(folder),
        load_part(MultiViewUNet, folder / "unet"),
        _scheduler(folder),
        load_part(Prompts, folder / "prompts"),
        load_part(DetailNetwork, folder / "din") if index["din"][0] else None,
        index["view_px"],
        index["published_steps"],
    )


def _vae(folder: Path) -> AutoencoderKL:
    return load_part(AutoencoderKL, folder / "vae")


def _scheduler(folder: Path, **changes: Any) -> DDIMScheduler:
    return DDIMScheduler.from_config(read_config(folder / "scheduler/scheduler_config.json") | changes)
