"""Intrinsic-GRPO: its formulas, what it learns, and its recipes."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.distributions import Normal, kl_divergence

import hub
from stableintrinsic.cli import main
from stableintrinsic.errors import UserError
from stableintrinsic.judging.modalities import NEARNESS, NORMAL, READINGS
from stableintrinsic.judging.pictures import Picture
from stableintrinsic.models.checkpoint import read_compact, save_model
from stableintrinsic.models.loading import load_estimator
from stableintrinsic.training.batches import Sources
from stableintrinsic.training.reasonx import grpo
from stableintrinsic.training.reasonx.album import photo_album
from stableintrinsic.training.reasonx.latent_policy import LatentPolicy
from stableintrinsic.training.reasonx.recipes import REASONX_RECIPES, GrpoStage
from stableintrinsic.training.reasonx.rewards import depth_normal_reward, integrated
from stableintrinsic.training.recipe_files import read_recipe
from stableintrinsic.training.trainer import train

SMOKE = REASONX_RECIPES["reasonx-smoke"]


def tiny(judge_from="truth", **changes):
    judge = replace(SMOKE.judge, steps=2, renders=12, validation_samples=2)
    return replace(SMOKE, shapes=2, judge_from=judge_from, judge=judge, grpo=replace(SMOKE.grpo, **changes))


def last_report(run):
    return json.loads((run / "history.jsonl").read_text().splitlines()[-1])


def photos(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(number).integers(255, size=(3, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((80, 60), Image.BILINEAR).save(folder / name)
    return folder


@pytest.mark.parametrize("seed", range(3))
def test_log_probability_and_kl_are_a_gaussians(seed):
    torch.manual_seed(seed)
    (action, mean, other), spread = torch.randn(3, 8, 2, 50), torch.rand(2, 1) + 0.05
    own = Normal(mean, spread)
    assert torch.allclose(grpo.log_probability(action, mean, spread), own.log_prob(action).mean(2))
    assert torch.allclose(
        grpo.divergence(mean, other, spread), kl_divergence(own, Normal(other, spread)).mean(2)
    )


def test_the_objective_follows_the_advantage_until_it_is_clipped():
    action, rewards = torch.tensor([1.0, -1]).view(2, 1, 1), torch.tensor([0.9, 0.5])
    rollout = grpo.Rollout(None, torch.zeros(1, 1, 1), torch.ones(1), action, torch.zeros(0), slice(None))
    slopes = []
    for moved in (0.0, 0.5, -0.5):
        mean = torch.full((1, 1, 1), moved, requires_grad=True)
        slopes.append(float(torch.autograd.grad(grpo.clipped_loss(rollout, mean, rewards, 0.2), mean)[0]))
    backwards = -(1.5 * np.exp(-0.625) + 0.5 * np.exp(0.375)) / 2  # the wrong way is never clipped
    assert slopes == pytest.approx([-1, 0, backwards], abs=1e-3)
    assert not grpo.advantages(torch.full((8,), 0.5)).any()


@pytest.mark.parametrize("noise", [0, 0.7])
def test_the_sde_keeps_the_marginals_of_gaussian_data(noise):
    """For data N(2, 0.5²) the ideal denoiser is known, and every sampler must end at that."""
    torch.manual_seed(0)
    state, levels = torch.randn(20_000), np.linspace(1, 0, 201).tolist()
    for level, following in pairwise(levels):
        kept = 1 - level
        clean = 2 + kept * 0.25 / (kept**2 * 0.25 + level**2) * (state - kept * 2)
        mean, spread = grpo.sde_step(state, clean, level, following, noise)
        state = mean + spread * torch.randn_like(mean)
    assert [state.mean(), state.std()] == pytest.approx([2, 0.5], abs=0.02)


@pytest.mark.parametrize("make", [hub.marigold_lighting, hub.idarb])
def test_without_noise_the_policy_is_the_models_own_sampler(tmp_path, make):
    make(tmp_path)
    pipeline, chance = load_estimator(str(tmp_path)), torch.Generator().manual_seed
    pipeline.eta, pipeline.scheduler.final_alpha_cumprod = 0, torch.tensor(1.0)
    policy = LatentPolicy(pipeline, GrpoStage(group=2, noise=0, sampler_steps=5), torch.device("cpu"))
    picture = Picture(torch.ones(64, 64, dtype=torch.bool), torch.rand(64 * 64, 3, generator=chance(0)))
    with torch.no_grad():
        rollout = policy.explore(policy.network, picture, torch.arange(4), None, chance(1))
        condition = pipeline.encode(pipeline.images_of(picture.views))[0]
        plain = pipeline.sample(condition[None], None, 5, chance(1))
    last = [visit.step for visit in rollout.state].index(4)
    assert torch.allclose(rollout.action[1, last], plain.flatten(), atol=2e-3)
    assert torch.allclose(policy.means(deepcopy(policy.network), rollout), rollout.mean, atol=1e-5)


def test_a_spheres_normals_add_up_to_its_depth():
    cells = torch.cartesian_prod(torch.arange(32), torch.arange(32))
    cells = cells[(cells - 16.0).norm(dim=1) < 14]
    down, right = ((cells - 16) / 16).T
    height = (1 - down**2 - right**2).sqrt()
    found = torch.zeros(2, len(cells), READINGS)
    found[..., NORMAL], found[..., NEARNESS] = torch.stack([right, -down, height], 1), height[:, None]
    found[1, :, NEARNESS] *= -1
    assert (integrated(cells, found[..., NORMAL])[0] / 16 - height).std() < 2e-3
    right_way, inside_out = depth_normal_reward(cells, found)
    assert right_way > -2e-3 and inside_out < -0.2


@pytest.mark.slow
def test_true_answers_raise_the_held_out_reward_and_shuffled_ones_do_not(tmp_path):
    weakened, gains = read_compact(), []
    weakened.maps[-1].weight.data[2:5] *= -0.1  # its irradiance, made faint and the wrong way round
    save_model(weakened, tmp_path)
    for shuffled in (False, True):
        recipe = tiny(
            steps=60,
            learning_rate=2e-3,
            group=64,
            modalities=("irradiance",),
            guided=False,
            shuffled=shuffled,
        )
        train(replace(recipe, start_from=str(tmp_path)), run := tmp_path / str(shuffled), Sources())
        gains.append(
            last_report(run)["irradiance_alignment"] - last_report(run)["irradiance_alignment_before"]
        )
    assert gains[0] > 0.3 and gains[1] < 0.05


def test_a_run_on_photos_resumes_to_the_same_weights_and_is_evaluated(tmp_path, capsys):
    folder = photos(tmp_path / "phötos", ["a.JPG", "b.png", "sub/c.png", ".hidden.png"])
    recipe, sources = tiny("", steps=3), Sources(photos=folder)
    assert train(recipe, tmp_path / "whole", sources)
    assert not any(train(recipe, tmp_path / "parts", sources, stop_minutes=0) for _ in range(2))
    longer_judge = replace(recipe, judge=replace(recipe.judge, steps=9))  # too late to matter
    assert train(longer_judge, tmp_path / "parts", sources)
    whole, parts = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "parts"))
    assert all(torch.allclose(whole[key], parts[key], atol=1e-5) for key in whole)
    assert whole["first.weight"].abs().max() > 1e-4  # it starts at zero

    run = str(tmp_path / "whole")
    assert (
        main(["evaluate", f"photos={folder}", "--model", run, "--judge", run, "--seeds=1", "-o", run + "-e"])
        == 0
    )
    table = capsys.readouterr().out
    assert "albedo_alignment" in table and "cycle_psnr" in table and "Means over 3 objects" in table


def test_the_depth_normal_reward_trains_between_supervised_steps(tmp_path):
    recipe = tiny(steps=4, reward="depth-normal", interleaved=True, kl=0, validation_samples=1)
    assert train(recipe, tmp_path, Sources())
    report = last_report(tmp_path)
    assert report["loss_supervised"] > 0 and report["loss_policy"] != 0 and report["loss_kl"] == 0


def test_marigold_is_tuned_into_a_folder_that_needs_no_other(tmp_path):
    before = hub.marigold_lighting(tmp_path / "base").unet.conv_out.weight
    recipe = tiny(steps=1, view_px=64, group=3, sampler_steps=3, trained_steps=2, validation_samples=1)
    assert train(replace(recipe, start_from=str(tmp_path / "base")), tmp_path / "run", Sources())
    shutil.rmtree(tmp_path / "base")
    assert 1e-5 < (load_estimator(str(tmp_path / "run")).unet.conv_out.weight - before).abs().max() < 0.01


def test_subfolders_are_held_out_whole_and_stay_so_when_photos_are_added(tmp_path):
    def sides():
        album = photo_album(tmp_path, 32, 3)
        return [
            {album.picture(number, side).frame.image.parent for number in range(count)}
            for side, count in ((False, album.count), (True, album.held_count))
        ]

    photos(tmp_path, [f"{thing}/{n}.png" for thing in "abcdefgh" for n in range(2)])
    used, held = sides()
    photos(tmp_path, ["new/0.png", "loose.png"])
    assert (
        held and not used & held and all(old <= new for old, new in zip((used, held), sides(), strict=True))
    )
    (tmp_path / "a/0.png").write_text("half a download")
    with pytest.raises(UserError, match="damaged"):
        photo_album(tmp_path, 32, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[grpo]\nmodalities = ["gloss"]', "modalities must be among"),
        ("[grpo]\ngroup = 1", "at least 2"),
        ("[judge]\npairs = 0", "at least 1"),
        ('[judge.model]\nkind = "language"\nabsolute = true', "kind must be among: fast"),
        ("", "needs photos"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(f'base = "reasonx"\n{text}')
    with pytest.raises(UserError, match=cause):
        train(read_recipe(str(tmp_path / "recipe.toml")), tmp_path / "run", Sources())
    assert not (tmp_path / "run").exists()
