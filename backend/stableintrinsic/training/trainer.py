"""The training loop. Running it again on the same folder resumes it."""

import json
import math
import time
from collections import Counter
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from ..errors import UserError
from ..models.checkpoint import load_model, save_model
from ..models.compact import Compact
from .batches import Data, Sources
from .losses import material_losses
from .optimiser import MuonWithAdam
from .recipe import Recipe
from .reports import write_curves, write_preview, write_samples
from .validation import validate

WARM_UP_STEPS = 50
AVERAGING = 0.995


def train(recipe: Recipe, folder: Path, sources: Sources, stop_minutes: float = math.inf) -> bool:
    """Train into `folder` for at most `stop_minutes`, and say whether the recipe is finished."""
    deadline = time.monotonic() + stop_minutes * 60
    accelerator = Accelerator()
    state_file = folder / "state.pt"
    if not state_file.exists() and (folder / "model.safetensors").exists():
        raise UserError(f"{folder} holds a model that is not a run to resume. Train into another folder.")
    torch.manual_seed(recipe.seed)
    model = (load_model(recipe.start_from) if recipe.start_from else Compact(recipe.model)).to(
        accelerator.device
    )
    average = deepcopy(model).eval().requires_grad_(False)
    optimiser = MuonWithAdam(model, recipe.learning_rate, recipe.weight_decay)
    step, minutes, history = 0, 0.0, []
    if state_file.exists():
        state = torch.load(state_file, accelerator.device, weights_only=True)
        if state["config"] != asdict(model.config):
            raise UserError(
                f"The run in {folder} has another architecture. Use its recipe, or another folder."
            )
        model.load_state_dict(state["model"])
        average.load_state_dict(state["average"])
        optimiser.load_state_dict(state["optimiser"])
        step, minutes, history = state["step"], state["minutes"], state["history"]

    def progress() -> float:
        return minutes / recipe.minutes if recipe.minutes else step / recipe.steps

    if progress() >= 1:
        return True
    data = Data(recipe, sources, accelerator.device)
    wrapped = accelerator.prepare(model.train())
    totals: Counter[str] = Counter()
    last_report, stopping = step, False

    while not stopping:
        started = time.monotonic()
        rng = np.random.default_rng([recipe.seed, step, accelerator.process_index, 1])
        batch = data.batch([data.draw(rng) for _ in range(recipe.objects_per_step)], recipe.mix, average, rng)
        losses = material_losses(wrapped(batch.inputs), batch.truth)
        loss = torch.stack(list(losses.values())).sum()
        accelerator.backward(loss)
        if not accelerator.clip_grad_norm_(model.parameters(), 2).isfinite():
            raise UserError(
                f"The loss is not finite at step {step}. Lower learning_rate and run again to resume."
            )
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * min(1, (step + 1) / WARM_UP_STEPS, (1.02 - progress()) / 0.7)
        optimiser.step()
        optimiser.zero_grad()
        for mean, now in zip(average.parameters(), model.parameters(), strict=True):
            mean.lerp_(now.detach(), max(1 - AVERAGING, 10 / (step + 10)))

        # Every process must agree on the clock, or they would stop at different steps.
        clock = loss.new_tensor([time.monotonic() - started, time.monotonic() > deadline])
        seconds, late = accelerator.reduce(clock, "mean").tolist()
        step, minutes = step + 1, minutes + seconds / 60
        totals.update({f"loss_{name}": value.detach() for name, value in losses.items()})
        stopping = late > 0 or progress() >= 1
        if accelerator.is_main_process and (stopping or step % recipe.report_steps == 0):
            means = {name: float(total) / (step - last_report) for name, total in totals.items()}
            history.append({"step": step, "minutes": minutes} | validate(average, data) | means)
            print(json.dumps({key: round(value, 4) for key, value in history[-1].items()}), flush=True)
            totals, last_report = Counter(), step

            folder.mkdir(parents=True, exist_ok=True)
            state = {
                "model": model.state_dict(),
                "average": average.state_dict(),
                "optimiser": optimiser.state_dict(),
            }
            state |= {"config": asdict(model.config), "step": step, "minutes": minutes, "history": history}
            torch.save(state, folder / "state.partial")
            (folder / "state.partial").replace(state_file)
            (folder / "recipe.json").write_text(json.dumps(asdict(recipe), indent=1))
            save_model(average, folder)
            write_curves(history, folder)
            write_preview(average, data, folder)
            if len(history) == 1:
                write_samples(data, folder)
    return progress() >= 1
