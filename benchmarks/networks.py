"""The networks beside the paper-size model run plainly, with random weights; and training's data."""

import time
from dataclasses import replace
from functools import partial

import torch

import stableintrinsic
from stableintrinsic.device import best_device
from stableintrinsic.parallel import using_threads
from stableintrinsic.training.batches import Sources
from stableintrinsic.training.compact_task import CompactTask
from stableintrinsic.training.recipe import RECIPES

from .inputs import Inputs
from .measuring import listed, measure_on, row

DEVICE, VIEW_PX = best_device(), 512


def one_view(inputs: Inputs) -> None:
    """`compact` is timed from files to files, and the baseline on the network alone."""
    baseline = _paper_size(1)
    folder = inputs.photos(4, VIEW_PX)
    for name, views, source in (("an image", 1, folder / "0.png"), ("four views and a mesh", 4, folder)):
        job = partial(stableintrinsic.estimate, source, inputs.folder / "out")
        job()
        stages = job()["seconds"]
        seconds = sum(value for key, value in stages.items() if "texture" not in key and "crease" not in key)
        ratio = f"{baseline * views / seconds:.0f} times faster"
        row(f"`compact` on {name}, for each view", f"{seconds / views:.2f} s", ratio, "", listed(stages))


def four_views(inputs: Inputs) -> None:
    _paper_size(4)


def _paper_size(views: int) -> float:
    """Gives the baseline's seconds."""
    from .paper import paper_size  # diffusers would add to the memory of every other row

    pipeline, images = paper_size(), torch.rand(views, 3, VIEW_PX, VIEW_PX)
    for part in (pipeline.vae, pipeline.unet, pipeline.din):
        part.eval()  # as a loaded model is; diffusers copies more while training

    def run() -> dict[str, float]:
        pipeline.seconds.clear()
        pipeline(images)
        return dict(pipeline.seconds)

    if DEVICE == "cuda":
        pipeline.to(torch.float16)
    plainly = measure_on(DEVICE, f"Paper-size model, {views} x {VIEW_PX} px, plainly", run)
    pipeline.placed(DEVICE)
    measure_on(DEVICE, "The same, as the product runs it", run, ("plainly", plainly))
    return plainly


def waiting(inputs: Inputs) -> None:
    """The share of the default recipe's steps that goes to getting batches, on generated objects."""
    recipe, device, warm_up, timed = replace(RECIPES["compact"], shapes=8), torch.device(DEVICE), 6, 300
    task = CompactTask(recipe, Sources(), device)
    model, optimiser, waited, steps = task.model.to(device), task.optimiser(), [], []
    with using_threads(torch.get_num_threads() - recipe.workers):
        task.begin(0, range(1))
        for step in range(warm_up + timed):
            started = time.perf_counter()
            task.feed.at(step, 0)
            waited.append(time.perf_counter() - started)
            torch.stack(list(task.losses(model, model, step, 0).values())).sum().backward()
            optimiser.step()
            optimiser.zero_grad()
            steps.append(time.perf_counter() - started)
    seconds = sum(steps[warm_up:])
    row(
        "A training step",
        f"{seconds / timed:.2f} s",
        f"{sum(waited[warm_up:]) / seconds:.1%} waiting",
        "",
        "",
    )
