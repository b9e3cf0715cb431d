"""`blender -c stableintrinsic`, which is also `python -m stableintrinsic_addon`."""

import argparse
import sys
from pathlib import Path

from .errors import ArtistError
from .options import SOURCES, Options


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "stableintrinsic", description="Turn a lit model into one with PBR materials."
    )
    estimate = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "estimate", help="estimate every visible mesh in a file"
    )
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
    try:
        args = parser.parse_args(argv)
    except SystemExit as stop:  # Blender wants the code returned
        return int(stop.code or 0)
    try:
        _estimate(
            args.input.absolute(),
            args.output.absolute(),
            Options(args.source, args.photos, args.texture_size, args.model),
        )
    except ArtistError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _estimate(model: Path, output: Path, options: Options) -> None:
    if output.suffix.lower() not in (".glb", ".blend"):
        raise ArtistError(f"Cannot write {output.name}. End the output's name in .glb or .blend.")
    if output.exists() and model.exists() and output.samefile(model):
        raise ArtistError(f"The output would replace the input, {model.name}. Give it another name.")

    from . import files, job
    from .runtime.worker import backend

    try:
        backend.start()
        report = job.finish(job.estimate(files.open_model(model), options))
    finally:
        backend.stop()
    files.save_result(output)
    for warning in report["warnings"] + (files.glb_losses() if output.suffix.lower() == ".glb" else []):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{job.summary(report)}. Wrote {output}")
