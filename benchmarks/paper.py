"""Time and memory of a step of each of the paper's stages, with random weights, at its batch for one GPU.

python -m benchmarks.paper
"""

from collections.abc import Callable

import torch

from stableintrinsic.device import best_device
from stableintrinsic.diffusion.pipeline import StableIntrinsicPipeline
from stableintrinsic.diffusion.shape import PaperShape
from stableintrinsic.diffusion.untrained import new_detail_network, random_pipeline
from stableintrinsic.training.paper.objectives import OBJECTIVES
from stableintrinsic.training.paper.recipes import PAPER_RECIPES

from .measuring import measure_on

DEVICE = best_device()


def paper_size() -> StableIntrinsicPipeline:
    with torch.device(DEVICE):
        pipeline = random_pipeline(PaperShape())
        pipeline.register_modules(din=new_detail_network(pipeline.vae, PaperShape()))
    pipeline.register_modules(scheduler=type(pipeline.scheduler).from_config(pipeline.scheduler.config))
    return pipeline


def training() -> None:
    pipeline = paper_size()
    din = pipeline.din
    for name in ("multi_step", "one_step", "detail"):
        pipeline.register_modules(din=din if name == "detail" else None)
        measure_on(DEVICE, name, training_step(pipeline, name))


def training_step(pipeline: StableIntrinsicPipeline, name: str) -> Callable[[], None]:
    recipe = PAPER_RECIPES["paper"]
    stage, size = getattr(recipe, name), (recipe.view_px, recipe.view_px)
    objective = OBJECTIVES[name](pipeline, stage, recipe.checkpointing)
    optimiser = torch.optim.AdamW(objective.parameters(), stage.learning_rate, fused=True)
    rows = stage.objects_per_step, recipe.views
    shapes = {"images": (*rows, 3, *size), "maps": (*rows, 5, *size), "eyes": (*rows, 3)}
    batch = {key: torch.rand(shape, device=DEVICE) for key, shape in shapes.items()}

    def step() -> None:
        with torch.autocast(DEVICE, torch.bfloat16):
            losses = objective(batch | {"seed": torch.arange(rows[0])})
        torch.stack(list(losses.values())).sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


if __name__ == "__main__":
    training()
