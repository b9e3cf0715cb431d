"""The training loop that every model shares. Running it again on the same folder resumes it."""

import json
import time
from collections import Counter
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from ..errors import UserError
from ..tensors import fusing
from .curves import write_curves
from .schedule import Schedule

GPU_STEPS_UNWATCHED = 10
"""Reading the loss or the clock makes a GPU run dry, so it is done only this often."""
MOST_FAILURES = 2
"""Steps in a row that may be dropped for a gradient that is not finite. None may come just before a save."""


class Task(Protocol):
    """What is trained. Its data must depend only on the arguments and the weights."""

    config: dict[str, Any]  # what a run must have had to be resumed by this task

    @property
    def schedule(self) -> Schedule: ...

    @property
    def model(self) -> nn.Module: ...

    def begin(self, step: int, parts: range) -> None:
        """Get the data ready, to go on from `step` with these parts of each step's batch."""

    def optimiser(self) -> torch.optim.Optimizer: ...

    def rate(self, progress: float) -> float:
        """The learning rate, as a share of the schedule's."""

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        """The terms to add up, on one part of a step's batch; detached, if it has added their gradient."""

    def report(self, average: nn.Module, folder: Path) -> dict[str, float]:
        """Save the model for use, with anything to look at, and give its figures."""


class Run:
    def __init__(self, task: Task, accelerator: Accelerator, folder: Path) -> None:
        self.task, self.accelerator, self.folder = task, accelerator, folder
        self.model = task.model.to(accelerator.device).train()
        self.average = (
            deepcopy(self.model).eval().requires_grad_(False) if task.schedule.averaging else self.model
        )
        self.optimiser = task.optimiser()
        first = accelerator.process_index * task.schedule.accumulation
        self.parts = range(first, first + task.schedule.accumulation)
        self.step, self.minutes = 0, 0.0
        self.failures = torch.tensor(0, device=accelerator.device)  # steps in a row that were not finite
        self.history: list[dict[str, float]] = []
        if (folder / "state.pt").exists():
            self._resume(torch.load(folder / "state.pt", "cpu", weights_only=True))

    @property
    def progress(self) -> float:
        schedule = self.task.schedule
        return self.minutes / schedule.minutes if schedule.minutes else self.step / schedule.steps

    def train(self, deadline: float) -> bool:
        """Go on until the monotonic clock's `deadline`, and say whether the run is finished."""
        accelerator, schedule = self.accelerator, self.task.schedule
        reported = self.history and self.history[-1]["step"] == self.step
        if self.progress >= 1 and reported:
            return True
        self.task.begin(self.step, self.parts)
        if self.progress >= 1 and accelerator.is_main_process:  # it was killed while it saved
            self._report({})
        on_gpu = accelerator.device.type == "cuda"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = on_gpu
        if on_gpu:
            torch.backends.cuda.preferred_linalg_library("cusolver")  # MAGMA cannot be recorded in a graph
        wrapped, totals = accelerator.prepare(self.model), Counter[str]()
        last_report, stopping, started = self.step, self.progress >= 1, None
        while not stopping:
            with fusing(schedule.compiled and on_gpu):
                totals.update(self._step(wrapped))
            due = self.step % schedule.report_steps == 0
            if on_gpu and self.step % GPU_STEPS_UNWATCHED and not due and self.progress < 1:
                continue

            # Every process must agree, or they would stop at different steps. Setting up is not timed.
            failures, now = int(self.failures), time.monotonic()
            mine = torch.tensor([now - (started or now), now > deadline, failures], device=accelerator.device)
            seconds, late, failures = accelerator.reduce(mine, "mean").tolist()
            self.minutes += seconds / 60
            stopping = late > 0 or self.progress >= 1
            if failures > (0 if stopping or due else MOST_FAILURES):
                raise UserError(
                    f"The loss is not finite by step {self.step}. Lower learning_rate, and resume."
                )
            if stopping or due:
                if accelerator.is_main_process:
                    self._report(
                        {name: float(total) / (self.step - last_report) for name, total in totals.items()}
                    )
                totals, last_report = Counter(), self.step
            started = time.monotonic()
        accelerator.wait_for_everyone()
        return self.progress >= 1

    def _step(self, wrapped: nn.Module) -> dict[str, Tensor]:
        accelerator, schedule, terms = self.accelerator, self.task.schedule, Counter[str]()
        turns = len(self.parts)
        for part in self.parts:
            with accelerator.no_sync(wrapped) if part != self.parts[-1] else nullcontext():
                losses = self.task.losses(wrapped, self.average, self.step, part)
                if (total := torch.stack(list(losses.values())).sum() / turns).requires_grad:
                    accelerator.backward(total)
            terms.update({f"loss_{name}": value.detach() / turns for name, value in losses.items()})
        weights = list[Tensor](self.model.parameters())
        gradient = accelerator.clip_grad_norm_(weights, schedule.gradient_limit)
        self.failures = (self.failures + 1) * ~(gradient + total.detach()).isfinite()
        for weight in weights:
            if weight.grad is not None:
                weight.grad.nan_to_num_(0, 0, 0)
        rate = min((self.step + 1) / max(schedule.warm_up_steps, 1), self.task.rate(self.progress))
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.learning_rate * rate
        self.optimiser.step()
        self.optimiser.zero_grad()
        if self.average is not self.model:
            with torch.no_grad():
                share = max(1 - schedule.averaging, 10 / (self.step + 10))
                torch._foreach_lerp_(list(self.average.parameters()), weights, share)
        self.step += 1
        return {name: value.nan_to_num(0, 0, 0) for name, value in {**terms, "gradient": gradient}.items()}

    def _report(self, means: dict[str, float]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._save_state()  # first, as a folder with a model and no state is not resumed
        figures = self.task.report(self.average, self.folder)
        self.history.append({"step": self.step, "minutes": self.minutes} | figures | means)
        print(json.dumps({key: round(value, 4) for key, value in self.history[-1].items()}), flush=True)
        write_curves(self.history, self.folder)
        (self.folder / "recipe.json").write_text(json.dumps(asdict(self.task.schedule), indent=1))

    def _save_state(self) -> None:
        parts = {"model": self.model, "average": self.average, "optimiser": self.optimiser}
        state = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
        state |= {"config": self.task.config, "step": self.step, "minutes": self.minutes}
        torch.save(state, self.folder / "state.partial")
        (self.folder / "state.partial").replace(self.folder / "state.pt")

    def _resume(self, state: dict[str, Any]) -> None:
        try:
            if any(self.task.config.get(key) != value for key, value in state["config"].items()):
                raise RuntimeError
            self.model.load_state_dict(state["model"])
            self.average.load_state_dict(state["average"])
            self.optimiser.load_state_dict(state["optimiser"])
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"The run in {self.folder} has another architecture, optimiser, judge or start. "
                "Use its recipe, or another folder."
            ) from error
        self.step, self.minutes = state["step"], state["minutes"]
        if (file := self.folder / "history.jsonl").exists():
            self.history = [json.loads(line) for line in file.read_text().splitlines()]
