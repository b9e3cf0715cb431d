"""The `stableintrinsic` command. Each verb imports its own code, which keeps `--help` quick."""

import argparse
import math
import sys
from pathlib import Path

from . import __version__
from .catalogue import DOWNLOADS, ESTIMATORS, MODELS_HELP, download_folder, is_missing
from .errors import UserError


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "stableintrinsic", description="Albedo, roughness and metallic maps from lit images."
    )
    parser.add_argument("--version", action="version", version=__version__)
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")

    estimate = verbs.add_parser("estimate", help="estimate an image, a folder of images or a capture")
    estimate.add_argument("input", type=Path, metavar="IMAGE|FOLDER|CAPTURE")
    estimate.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    estimate.add_argument("--model", default="compact", help=MODELS_HELP)
    estimate.add_argument("--steps", type=int, default=1, metavar="N", help="for a model that samples")
    estimate.add_argument(
        "--no-geometry", action="store_true", help="use the images alone, though there is a mesh"
    )
    estimate.add_argument(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="fit the maps and the light to the photos; on for many",
    )
    estimate.set_defaults(run=_estimate)

    pack = verbs.add_parser("pack", help="gather training assets into one file")
    pack.add_argument("--objects", type=Path, required=True, metavar="DIR", help="PBR models, as .glb")
    pack.add_argument("--skies", type=Path, required=True, metavar="DIR", help="equirectangular .hdr or .exr")
    pack.add_argument("--materials", type=Path, metavar="DIR", help="one folder for each tileable material")
    pack.add_argument("-o", "--output", type=Path, required=True, metavar="PACK")
    pack.set_defaults(run=_pack)

    train = verbs.add_parser("train", help="train a model; the same command resumes it")
    train.add_argument("recipe", metavar="RECIPE", help="a built-in one, such as compact, or a TOML file")
    train.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    train.add_argument(
        "--data", type=Path, metavar="PACK", help="without it, only generated objects are used"
    )
    train.add_argument("--captures", type=Path, metavar="DIR", help="captures with true maps, to mix in")
    train.add_argument("--validation", type=Path, metavar="DIR", help="captures to score on and keep out")
    train.add_argument(
        "--stop-after", type=float, default=math.inf, metavar="MINUTES", help="save and stop then"
    )
    train.add_argument(
        "--dataset", action="append", default=[], metavar="KIND=DIR", help="for a paper recipe"
    )
    train.add_argument(
        "--training-list", type=Path, metavar="FILE", help="IDArb's, of the objects to train on"
    )
    train.add_argument("--photos", type=Path, metavar="DIR", help="unlabelled, for a reasonx recipe")
    train.set_defaults(run=_train)

    add = (evaluate := verbs.add_parser("evaluate", help="compare models on the same images")).add_argument
    add("datasets", nargs="+", metavar="CAPTURES|KIND=DIR", help="images with their true maps")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--model", action="append", help=f"{MODELS_HELP}; repeat it for several")
    add("--steps", type=int, default=0, metavar="N", help="in place of each model's published number")
    add("--seeds", type=int, default=3, metavar="N", help="runs of each object, for the variance (3)")
    add("--training-list", type=Path, metavar="FILE", help="IDArb's, of the objects to leave out")
    add("--no-geometry", action="store_true", help="use the images alone, though there is a mesh")
    add("--raw", action="store_true", help="score the networks' own output, without the images' detail")
    add("--scale-each-view", action="store_true", help="fit the albedo's brightness to each view")
    add("--lpips", action="store_true", help="add LPIPS, which downloads VGG-16 (530 MB)")
    add("--judge", default="", metavar="DIR|internvl", help="add the agreement with a ReasonX judge")
    evaluate.set_defaults(run=_evaluate)
    for verb in (train, evaluate):
        verb.add_argument("--trust-remote-code", action="store_true", help="let a judge run code of its own")

    download = verbs.add_parser("download", help="fetch a public model")
    download.add_argument("model", choices=DOWNLOADS)
    download.set_defaults(run=lambda args: print(f"It is in {_fetched(args.model)}"))
    verbs.add_parser("doctor", help="check the set-up, and explain what is broken").set_defaults(run=_doctor)
    return parser


def _fetched(model: str) -> Path:
    """Naming a public model asks for it."""
    if is_missing(model):
        from tqdm import tqdm

        from .download import download

        print(f"{DOWNLOADS[model]} It goes into {download_folder(model)}", file=sys.stderr, flush=True)
        with tqdm(total=1, bar_format="{l_bar}{bar}| {remaining}", disable=None) as bar:
            download(model, download_folder(model), lambda stage, share: bar.update(share - bar.n))
    return download_folder(model)


def _evaluate(args: argparse.Namespace) -> None:
    from .datasets.objects import split
    from .evaluation.comparison import Contender, evaluate, table
    from .evaluation.scoring import Protocol

    entries, models = split(args.datasets, args.training_list)[1], args.model or ["compact"]
    for model in set(models) & set(ESTIMATORS):
        _fetched(model)
    protocol = Protocol(
        args.seeds, not args.no_geometry, args.raw, args.scale_each_view, args.lpips, args.judge
    )
    result = evaluate(
        entries,
        [Contender(model, model, args.steps) for model in models],
        protocol,
        args.output,
        args.trust_remote_code,
    )
    _warn(result)
    print(table(result))


def _warn(report: dict) -> None:
    for warning in report["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)


def _doctor(args: argparse.Namespace) -> None:
    from .doctor import diagnose

    diagnose()


def _estimate(args: argparse.Namespace) -> None:
    from .pipeline import estimate

    if args.input.exists() and args.model in ESTIMATORS:
        _fetched(args.model)
    report = estimate(
        args.input,
        args.output,
        model=args.model,
        steps=args.steps,
        geometry=not args.no_geometry,
        refine=args.refine,
    )
    _warn(report)
    print(f"Wrote {len(report['views'])} views and {len(report['textures'])} texture sets to {args.output}")


def _pack(args: argparse.Namespace) -> None:
    from .training.assets import read_assets
    from .training.pack import write_pack

    write_pack(read_assets(args.objects, args.skies, args.materials), args.output)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 2**20:.1f} MiB)")


def _train(args: argparse.Namespace) -> None:
    from .judging.folders import JUDGE_FOLDER
    from .training.batches import Sources
    from .training.recipe_files import read_recipe
    from .training.trainer import train

    sources = Sources(
        args.data,
        args.captures,
        args.validation,
        args.dataset,
        args.training_list,
        args.photos,
        args.trust_remote_code,
    )
    if not train(read_recipe(args.recipe), args.output, sources, args.stop_after):
        print("Stopped. The same command resumes.")
    else:
        only_judge = (args.output / JUDGE_FOLDER).exists() and not (args.output / "state.pt").exists()
        print(f"Finished: use --{'judge' if only_judge else 'model'} {args.output}")
