"""Point pairs, their relations, and the judges."""

import json
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import torch

import hub
from stableintrinsic.errors import UserError
from stableintrinsic.judging.answers import ANSWERS_FILE, CachedJudge, agreement
from stableintrinsic.judging.folders import load_judge, new_judge, save_judge
from stableintrinsic.judging.judge import UNSURE, JudgeConfig, TrueJudge
from stableintrinsic.judging.modalities import MODALITIES, readings
from stableintrinsic.judging.pairs import draw_pairs, marked
from stableintrinsic.judging.pictures import Picture
from stableintrinsic.models.interface import Estimate
from stableintrinsic.training.reasonx.judge_task import judge_figures

SIDE = 64


@pytest.fixture(scope="module")
def ramp():
    """Two paints. To the right it is better lit, rougher, more metallic, farther off and more turned away."""
    x = ((torch.arange(SIDE) + 0.5) / SIDE).repeat(SIDE)[:, None]
    albedo, light = torch.where(x < 0.5, 0.2, 0.6).expand(-1, 3), (0.1 + x).expand(-1, 3)
    maps = Estimate(albedo, x, x * 8 - 4, light, torch.cat([x.sin(), 0 * x, x.cos()], 1), 5 + x)
    return Picture(torch.ones(SIDE, SIDE, dtype=torch.bool), albedo * light, readings(albedo * light, maps))


@pytest.mark.parametrize("seed", range(3))
def test_guided_pairs_keep_the_papers_limits_and_have_the_known_answers(ramp, seed):
    for name, modality in MODALITIES.items():
        pairs = draw_pairs(ramp, modality, 200, np.random.default_rng(seed), ramp.truth)
        distance, (red, green) = (pairs[:, 0] - pairs[:, 1]).norm(dim=1) * 512, pairs[..., 0].T
        assert len(pairs) == 200 and distance.min() >= 20 and distance.max() <= 350
        assert pairs.min() * 512 >= 30 and pairs.max() * 512 <= 482
        answers = TrueJudge().answers(ramp, modality, pairs)
        if name == "albedo":
            assert torch.equal(answers, (red < 0.5) == (green < 0.5)) and 0.3 < answers.float().mean() < 0.5
        else:
            assert torch.equal(answers, red < green if name in ("depth", "normal") else red > green)
        if name == "roughness":
            assert (red - green).abs().min() >= 0.02


def test_uniform_pairs_have_no_limits_and_a_flat_guide_offers_none(ramp):
    rng, depth = np.random.default_rng(0), MODALITIES["depth"]
    pairs = draw_pairs(ramp, depth, 400, rng, None)
    assert (pairs[:, 0] - pairs[:, 1]).norm(dim=1).max() * 512 > 400
    assert not len(draw_pairs(ramp, depth, 40, rng, ramp.truth * 0))


def test_markers_are_a_dot_in_a_ring():
    image = marked(torch.zeros(512, 512, 3), torch.tensor([[100.5, 40.5], [300.5, 200.5]]) / 512)
    assert image[40, 100:108, 0].tolist() == [1, 1, 0, 0, 1, 1, 1, 0] == image[200:208, 300, 1].tolist()
    assert image.sum((0, 1)).tolist() == [73, 73, 0]  # 113 lattice points within 6, 45 nearer than 4, and 5


def test_an_answer_is_asked_for_once_and_stored_under_its_judge(ramp, tmp_path):
    class Counting(TrueJudge):
        asked = 0

        def answers(self, picture, modality, pairs):
            self.asked += len(pairs)
            return super().answers(picture, modality, pairs)

    judge, depth = Counting(), MODALITIES["depth"]
    pairs = draw_pairs(ramp, depth, 30, np.random.default_rng(0), ramp.truth)
    CachedJudge(judge, tmp_path).answers(ramp, depth, pairs[:20])
    answers = CachedJudge(judge, tmp_path).answers(ramp, depth, pairs)
    assert judge.asked == 30 and agreement(depth, ramp.truth[ramp.rows(pairs)], answers) == 1
    judge.name = "another's"
    CachedJudge(judge, tmp_path).answers(ramp, depth, pairs)
    stored = sqlite3.connect(tmp_path / ANSWERS_FILE).execute(
        "SELECT judge, count(*) FROM answers GROUP BY 1"
    )
    assert judge.asked == 60 and dict(stored) == {"truth": 30, "another's": 30}


def test_accuracy_and_macro_f1_by_hand():
    found = judge_figures(torch.tensor([1, 1, 1, 0, 0, UNSURE]), torch.tensor([1, 1, 0, 1, 0, 1]))
    expected = {"accuracy": 0.6, "f1": (2 / 3 + 1 / 2) / 2, "commonest_accuracy": 0.6, "commonest_f1": 0.375}
    assert found == pytest.approx(expected | {"pairs": 6, "unsure": 1})


@pytest.mark.parametrize("kind", ["fast", "language"])
def test_a_judge_learns_and_is_stored_without_its_base(ramp, tmp_path, kind):
    {"fast": hub.dinov2, "language": hub.vision_language}[kind](tmp_path / "base")
    judge, depth = (
        new_judge(JudgeConfig(kind, str(tmp_path / "base"), 32, ("depth",), rank=4), False),
        MODALITIES["depth"],
    )
    ramp = replace(ramp, colour=ramp.colour * 0 + 0.18)  # only the markers can tell
    pair = torch.tensor([[0.2, 0.5], [0.8, 0.5]])
    pairs, optimiser = torch.stack([pair, pair.flip(0)]), torch.optim.Adam(judge.parameters(), 5e-3)
    for _ in range(40):
        optimiser.zero_grad()
        (judge(ramp, [(depth, pairs)]) * torch.tensor([-1, 1])).exp().sum().backward()
        optimiser.step()
    save_judge(judge, tmp_path)
    loaded = load_judge(str(tmp_path), "cpu", False)
    assert loaded.answers(ramp, depth, pairs).tolist() == [1, 0] and loaded.name == judge.name
    assert (UNSURE in loaded.answers(ramp, MODALITIES["normal"], pairs)) == (kind == "fast")
    assert not any("frozen" in key for key in judge.state_dict())


def test_the_public_judge_runs_its_code_only_with_consent(ramp, tmp_path):
    hub.internvl(tmp_path)
    with pytest.raises(UserError, match="--trust-remote-code"):
        load_judge(str(tmp_path), "cpu", False)
    assert not (tmp_path / "ran").exists()
    judge, depth = load_judge(str(tmp_path), "cpu", True), MODALITIES["depth"]
    pairs = draw_pairs(ramp, depth, 6, np.random.default_rng(0), ramp.truth)
    assert torch.equal(judge.answers(ramp, depth, pairs), TrueJudge().answers(ramp, depth, pairs))
    assert (tmp_path / "ran").read_text() == f"<image>\n{depth.question}"
    assert judge.answers(ramp, MODALITIES["metallic"], pairs).tolist() == [UNSURE] * 6


def test_a_missing_or_newer_judge_is_named(tmp_path):
    with pytest.raises(UserError, match="Cannot load"):
        load_judge(str(tmp_path), "cpu", False)
    (tmp_path / "judge.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(UserError, match="newer release"):
        load_judge(str(tmp_path), "cpu", False)
