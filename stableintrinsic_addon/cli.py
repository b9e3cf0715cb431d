"""`blender -c stableintrinsic`, which is also `python -m stableintrinsic_addon`."""

import argparse
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from .batch import Shard
from .errors import ArtistError
from .options import SOURCES, DatasetOptions, Options

_DATASET_HELP = {
    "lightings": "cases for each model, each under its own sky",
    "views": "photos in a case",
    "size": "of a photo, in pixels",
    "scan_size": "of the scan's texture, in pixels",
    "samples": "Cycles samples",
    "seed": "for skies and cameras",
}


def main(argv: list[str]) -> int:
    try:
        args = _parser().parse_args(argv)
        args.run(args)
    except SystemExit as stop:  # Blender wants the code returned
        return int(stop.code or 0)
    except ArtistError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "stableintrinsic", description="Turn a lit model into one with PBR materials."
    )
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")
    estimate = verbs.add_parser("estimate", help="estimate every visible mesh in a file")
    estimate.add_argument(
        "input", type=Path, metavar="MODEL", help="GLB, glTF, OBJ, PLY, STL, FBX, USD or .blend"
    )
    estimate.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.glb|OUT.blend")
    estimate.add_argument("--source", choices=SOURCES, default=Options.source)
    estimate.add_argument("--photos", default=Options.photos, metavar="DIR", help="a capture folder")
    estimate.add_argument(
        "--texture-size",
        type=int,
        default=Options.texture_size,
        metavar="N",
        help="by default the source's own, else 2048",
    )
    estimate.add_argument(
        "--model", default=Options.model, help="'compact' (the default) or a folder that train wrote"
    )
    estimate.set_defaults(run=_estimate)

    dataset = verbs.add_parser("dataset", help="render PBR models to captures with true maps, for training")
    dataset.add_argument("input", type=Path, metavar="MODELS", help="a folder of models")
    dataset.add_argument("--skies", type=Path, required=True, metavar="DIR", help=".hdr or .exr files")
    dataset.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    for name, text in _DATASET_HELP.items():
        default = getattr(DatasetOptions, name)
        flag = f"--{name.replace('_', '-')}"
        dataset.add_argument(flag, type=int, default=default, metavar="N", help=f"{text} ({default})")
    dataset.add_argument("--shard", type=Shard.parse, default=Shard(), metavar="I/N", help="do share I of N")
    dataset.set_defaults(run=_dataset)
    return parser


def _settings(kind: Any, args: argparse.Namespace) -> Any:
    return kind(**{field.name: getattr(args, field.name) for field in fields(kind)})


def _dataset(args: argparse.Namespace) -> None:
    for name in _DATASET_HELP:
        least = {"seed": 0, "size": 16, "scan_size": 16}.get(name, 1)
        if not least <= getattr(args, name) <= 16384 and not (name == "seed" and args.seed > 0):
            raise ArtistError(f"--{name.replace('_', '-')} must be {least} to 16384.")

    from .dataset.cases import render_dataset

    folders = args.input.absolute(), args.skies.absolute(), args.output.absolute()
    render_dataset(*folders, _settings(DatasetOptions, args), args.shard)


def _estimate(args: argparse.Namespace) -> None:
    model, output = args.input.absolute(), args.output.absolute()
    if output.suffix.lower() not in (".glb", ".blend"):
        raise ArtistError(f"Cannot write {output.name}. End the output's name in .glb or .blend.")
    if output.exists() and model.exists() and output.samefile(model):
        raise ArtistError(f"The output would replace the input, {model.name}. Give it another name.")

    from . import files, job
    from .runtime.worker import backend

    try:
        backend.start()
        report = job.finish(job.estimate(files.open_model(model), _settings(Options, args)))
    finally:
        backend.stop()
    files.save_result(output)
    for warning in report["warnings"] + (files.glb_losses() if output.suffix.lower() == ".glb" else []):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{job.summary(report)}. Wrote {output}")
