"""Table 3 and figure 2 of the paper, on a model that a processor can train. The same command resumes.

python -m benchmarks.ablation DIR [PACK]
"""

import sys
from dataclasses import replace
from pathlib import Path

from stableintrinsic.datasets.objects import split
from stableintrinsic.evaluation.comparison import Contender, evaluate, table
from stableintrinsic.evaluation.scoring import Protocol
from stableintrinsic.training.batches import Sources
from stableintrinsic.training.paper.recipes import PAPER_RECIPES, Stage
from stableintrinsic.training.paper.stages import stage_folder
from stableintrinsic.training.trainer import train

TEST_OBJECTS = 30


def main(folder: Path, pack: Path | None = None) -> None:
    recipe, whole, plain = PAPER_RECIPES["paper-small"], folder / "whole", folder / "without-gm"
    train(recipe, whole, Sources(pack))
    multi_step, datasets = str(stage_folder(whole, "multi_step")), [f"arb={whole / 'data'}"]
    one_step, none = replace(recipe.one_step, gradient_matching=0), Stage(steps=0)
    ablated = replace(
        recipe, start_from=multi_step, vae=none, multi_step=none, one_step=one_step, detail=none
    )
    train(ablated, plain, Sources(datasets=datasets))
    contenders = [
        Contender("50 steps", multi_step),
        Contender("w/o Opt.", multi_step, steps=1),
        Contender("w/o L_GM", str(plain)),
        Contender("w/o DIN", str(stage_folder(whole, "one_step"))),
        Contender("w/ DIN", str(whole)),
    ]
    protocol = Protocol(raw=True, scale_each_view=True)
    print(table(evaluate(split(datasets, None)[1][:TEST_OBJECTS], contenders, protocol, folder)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
