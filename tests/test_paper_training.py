"""The paper's three stages, on a tiny model."""

import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import hub
from stableintrinsic.cli import main
from stableintrinsic.diffusion.pipeline import StableIntrinsicPipeline
from stableintrinsic.diffusion.untrained import random_pipeline
from stableintrinsic.errors import UserError
from stableintrinsic.models.loading import load_estimator
from stableintrinsic.training.batches import Sources
from stableintrinsic.training.losses import equation_7
from stableintrinsic.training.paper.objectives import OneStep
from stableintrinsic.training.paper.recipes import PAPER_RECIPES, STAGES, Stage
from stableintrinsic.training.recipe_files import read_recipe
from stableintrinsic.training.trainer import train

SMOKE = PAPER_RECIPES["paper-smoke"]


def recipe_file(folder, objects):
    stage = f"steps = 3\nreport_steps = 2\nobjects_per_step = {objects}\n"
    text = 'base = "paper-smoke"\ngenerated = 3\n' + "".join(f"[{name}]\n{stage}" for name in STAGES)
    (file := folder / f"recipe{objects}.toml").write_text(text)
    return str(file)


def weights(folder, part):
    return torch.cat(
        [w.flatten() for w in load_file(folder / part / "diffusion_pytorch_model.safetensors").values()]
    )


def assert_same_training(first, second):
    """To a hundredth of how far training moved them: sums in another order round differently."""
    for part, before in (("unet", "0-vae"), ("din", None)):
        ours, theirs = (weights(run / "3-detail", part) for run in (first, second))
        moved = (ours - weights(first / before, part)).abs().mean() if before else 1e-3
        assert (ours - theirs).abs().mean() < 0.01 * moved


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    assert main(["train", recipe_file(folder, 2), "-o", str(folder / "run")]) == 0
    return folder / "run"


def test_each_stage_changes_only_its_own_part(run):
    stages = sorted(run.glob("[0-9]-*"))
    vae, unet = ([weights(stage, part) for stage in stages] for part in ("vae", "unet"))
    assert all(torch.equal(vae[0], later) for later in vae[1:])
    assert [torch.equal(*unet[n : n + 2]) for n in range(3)] == [False, False, True]
    assert (
        load_file(stages[3] / "din/diffusion_pytorch_model.safetensors")["levels.0.2.weight"].abs().max() > 0
    )


def test_the_run_is_a_model_and_diffusers_loads_it_too(run):
    images, ours = torch.rand(2, 3, 32, 32), load_estimator(str(run))
    theirs = StableIntrinsicPipeline.from_pretrained(run / "3-detail")
    first, second = (model(images, generator=torch.Generator().manual_seed(0)) for model in (ours, theirs))
    assert ours.din and ours.scheduler.alphas_cumprod[-1] == 0 and torch.equal(first, second)
    assert load_estimator(str(run / "1-multi-step"))(images, steps=5).isfinite().all()


@pytest.mark.slow
def test_two_processes_train_as_one_does_with_twice_the_batch(run, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command = [*launch, "-m", "stableintrinsic", "train", recipe_file(tmp_path, 1), "-o", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240)
    assert done.returncode == 0, done.stderr
    assert_same_training(run, tmp_path / "run")


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(run, tmp_path):
    command = ["train", recipe_file(tmp_path, 2), "-o", str(tmp_path / "run")]
    with subprocess.Popen([sys.executable, "-m", "stableintrinsic", *command]) as process:
        while not (tmp_path / "run/1-multi-step/state.pt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "run/3-detail").exists() and main(command) == 0
    assert_same_training(run, tmp_path / "run")


@pytest.mark.parametrize(("make", "tasks"), [(hub.stable_diffusion, 2), (hub.idarb, 3)])
def test_it_starts_from_stable_diffusion_or_idarb(run, tmp_path, make, tasks):
    make(tmp_path / "start")
    one, none = Stage(steps=1, objects_per_step=1, half_precision=False), Stage(steps=0)
    stages = {
        "vae": none,
        "multi_step": one if tasks == 2 else none,
        "one_step": none if tasks == 2 else one,
        "detail": none,
    }
    recipe = replace(SMOKE, start_from=str(tmp_path / "start"), view_px=64, views=1, **stages)
    assert train(recipe, tmp_path / "run", Sources(datasets=[f"arb={run / 'data'}"]))
    trained = load_estimator(str(tmp_path / "run"))
    assert len(trained.tasks) == tasks and trained.scheduler.alphas_cumprod[-1] == 0


def test_equation_7_has_its_closed_form():
    ramp = torch.arange(4.0).expand(3, 4, 4)
    losses = equation_7(torch.full((3, 4, 4), 0.5), 2 * ramp + ramp.mT, 1)
    assert losses["albedo"] == 0.25 and losses["material_gradient"] == 3 and losses["material"] == 26.5


def test_training_judges_what_one_step_of_sampling_gives():
    pipeline, images, eyes = random_pipeline(SMOKE.model), torch.rand(1, 2, 3, 32, 32), torch.rand(1, 2, 3)
    pipeline.vae.decoder.conv_out.weight.data *= 0.1  # so that nothing clips
    maps = pipeline(images[0], eyes[0], generator=torch.Generator().manual_seed(5))
    batch = {"images": images, "eyes": eyes, "seed": torch.tensor([5])}
    losses = OneStep(pipeline, Stage(), True)(
        batch | {"maps": torch.cat([maps[:, 0], maps[:, 1, :2]], 1)[None]}
    )
    assert losses["albedo"] < 1e-9 < maps[:, 0].var()


def test_a_diverging_stage_and_a_damaged_sample_stop_the_run(run, tmp_path):
    wild, data = replace(SMOKE, vae=replace(SMOKE.vae, learning_rate=1e30)), [f"arb={run / 'data'}"]
    with pytest.raises(UserError, match="not finite"):
        train(wild, tmp_path / "run", Sources(datasets=data))
    for name in "ab":
        (tmp_path / "data/000-000" / name).mkdir(parents=True)
    with pytest.raises(UserError, match=r"000-000.[ab].*camera\.json"):
        train(SMOKE, tmp_path / "run", Sources(datasets=[f"arb={tmp_path / 'data'}"]))
    assert not (tmp_path / "run").exists()


def test_eight_gpus_have_the_papers_global_batch():
    stages = [getattr(read_recipe("paper-8gpu"), name) for name in STAGES[1:]]
    assert [8 * stage.objects_per_step * stage.accumulation for stage in stages] == [256, 32 * 8, 32 * 4]


def test_a_finished_run_is_not_taken_for_another_recipe(run):
    with pytest.raises(UserError, match="finished with other settings"):
        train(SMOKE, run, Sources())


@pytest.mark.parametrize("setting", ["groups = 3", "head_width = 64", "view_px = 36", "unet_widths = [16]"])
def test_an_impossible_shape_is_refused(tmp_path, setting):
    (tmp_path / "recipe.toml").write_text(f'base = "paper-smoke"\n[model]\n{setting}')
    with pytest.raises(UserError, match="multiples of"):
        read_recipe(str(tmp_path / "recipe.toml"))
