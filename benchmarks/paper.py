"""Time and memory of the paper-size model, with random weights.

python -m benchmarks.paper            four 512 px views
python -m benchmarks.paper plain      the same, after a run in the default memory layout
python -m benchmarks.paper training   a step of each stage, at the batch that the paper gives one GPU
"""

import resource
import sys
import time
from collections.abc import Callable

import torch

from stableintrinsic.device import best_device
from stableintrinsic.diffusion.pipeline import StableIntrinsicPipeline
from stableintrinsic.diffusion.shape import PaperShape
from stableintrinsic.diffusion.untrained import new_detail_network, random_pipeline
from stableintrinsic.training.paper.objectives import OBJECTIVES
from stableintrinsic.training.paper.recipes import PAPER_RECIPES

VIEWS, DEVICE = 4, best_device()


def paper_size() -> StableIntrinsicPipeline:
    with torch.device(DEVICE):
        pipeline = random_pipeline(PaperShape())
        pipeline.register_modules(din=new_detail_network(pipeline.vae, PaperShape()))
    pipeline.register_modules(scheduler=type(pipeline.scheduler).from_config(pipeline.scheduler.config))
    return pipeline


def measure(title: str, work: Callable[[], object]) -> None:
    """The best of a few runs on a GPU, and the only one on a processor."""
    on_gpu, times = DEVICE == "cuda", []
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    for _ in range(3 if on_gpu else 1):
        started = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    peak = (
        torch.cuda.max_memory_allocated()
        if on_gpu
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    )
    print(f"{title}: {min(times):.3f} s, {peak / 1e9:.1f} GB", flush=True)


def inference(plain: bool) -> None:
    pipeline, images = paper_size(), torch.rand(VIEWS, 3, 512, 512)
    if plain:
        pipeline.to(torch.float16 if DEVICE == "cuda" else torch.float32)
        measure("Plainly", lambda: pipeline(images))
    pipeline.placed(DEVICE)

    def run() -> None:
        pipeline.seconds.clear()
        pipeline(images)

    measure("As the product runs it", run)
    print({stage: round(seconds, 3) for stage, seconds in pipeline.seconds.items()})


def training() -> None:
    pipeline = paper_size()
    din = pipeline.din
    for name in ("multi_step", "one_step", "detail"):
        pipeline.register_modules(din=din if name == "detail" else None)
        measure(name, training_step(pipeline, name))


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
    training() if sys.argv[1:] == ["training"] else inference(sys.argv[1:] == ["plain"])
