"""The `stableintrinsic` command. Each verb imports its own code, which keeps `--help` quick."""

import argparse
import math
import sys
from pathlib import Path

from . import __version__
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
    estimate.add_argument(
        "--model", default="compact", help="'compact' (the default) or a folder that train wrote"
    )
    estimate.add_argument(
        "--no-geometry", action="store_true", help="use the images alone, though there is a mesh"
    )
    estimate.set_defaults(run=_estimate)

    pack = verbs.add_parser("pack", help="gather training assets into one file")
    pack.add_argument("--objects", type=Path, required=True, metavar="DIR", help="PBR models, as .glb")
    pack.add_argument("--skies", type=Path, required=True, metavar="DIR", help="equirectangular .hdr or .exr")
    pack.add_argument("--materials", type=Path, metavar="DIR", help="one folder for each tileable material")
    pack.add_argument("-o", "--output", type=Path, required=True, metavar="PACK")
    pack.set_defaults(run=_pack)

    train = verbs.add_parser("train", help="train a model; the same command resumes it")
    train.add_argument("recipe", metavar="RECIPE", help="compact, compact-gpu, smoke, or a TOML file")
    train.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    train.add_argument(
        "--data", type=Path, metavar="PACK", help="without it, only generated objects are used"
    )
    train.add_argument("--captures", type=Path, metavar="DIR", help="captures with true maps, to mix in")
    train.add_argument("--validation", type=Path, metavar="DIR", help="captures to score on and keep out")
    train.add_argument(
        "--stop-after", type=float, default=math.inf, metavar="MINUTES", help="save and stop then"
    )
    train.set_defaults(run=_train)
    verbs.add_parser("doctor", help="check the set-up, and explain what is broken").set_defaults(run=_doctor)
    return parser


def _doctor(args: argparse.Namespace) -> None:
    from .doctor import diagnose

    diagnose()


def _estimate(args: argparse.Namespace) -> None:
    from .pipeline import estimate

    report = estimate(args.input, args.output, model=args.model, geometry=not args.no_geometry)
    for warning in report["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {len(report['views'])} views and {len(report['textures'])} texture sets to {args.output}")


def _pack(args: argparse.Namespace) -> None:
    from .training.assets import read_assets
    from .training.pack import write_pack

    write_pack(read_assets(args.objects, args.skies, args.materials), args.output)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 2**20:.1f} MiB)")


def _train(args: argparse.Namespace) -> None:
    from .training.batches import Sources
    from .training.recipe import read_recipe
    from .training.trainer import train

    sources = Sources(args.data, args.captures, args.validation)
    finished = train(read_recipe(args.recipe), args.output, sources, args.stop_after)
    print(f"Finished: use --model {args.output}" if finished else "Stopped. The same command resumes.")
