"""`blender -c stableintrinsic`, which is also `python -m stableintrinsic_addon`.

Blender is loaded only once a command runs, which keeps `--help` quick.
"""

import argparse
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from .batch import Shard
from .errors import ArtistError
from .options import SOURCES, TEXTURE_FORMATS, CommandOptions, DatasetOptions, Options
from .shared import catalogue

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
        _run(_parser().parse_args(argv))
    except SystemExit as stop:  # Blender wants the code returned
        return int(stop.code or 0)
    except (ArtistError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    return 0


def _run(args: argparse.Namespace) -> None:
    from . import commands

    def settings(kind: Any) -> Any:
        return kind(**{field.name: getattr(args, field.name) for field in fields(kind)})

    if args.verb == "install":
        commands.install_backend(args.cpu, args.online_mode, args.dry_run)
    elif args.verb == "remove":
        commands.remove_backend()
    elif args.verb == "doctor":
        commands.diagnose()
    elif args.verb == "dataset":
        from .dataset.cases import render_dataset

        render_dataset(args.input, args.skies, args.output, settings(DatasetOptions), args.shard)
    elif args.input.is_dir():
        commands.estimate_folder(
            args.input, args.output, settings(Options), settings(CommandOptions), args.shard
        )
    elif args.shard != Shard():
        raise ArtistError("--shard divides a folder of models. Name one.")
    else:
        commands.estimate_file(args.input, args.output, settings(Options), settings(CommandOptions))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "stableintrinsic", description="Turn a lit model into one with PBR materials."
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    _add_estimate(verbs.add_parser("estimate", help="estimate a model, or a folder of them").add_argument)

    add = verbs.add_parser("install", help="install or repair the backend's environment").add_argument
    add("--cpu", action="store_true", help="take the small torch build, though there is a GPU")
    _add_online(add)
    add("--dry-run", action="store_true", help="only state the build, its size and its place")
    verbs.add_parser("remove", help="delete the backend's environment")
    verbs.add_parser("doctor", help="check the set-up, and explain what is broken")

    add = verbs.add_parser("dataset", help="render PBR models to captures with true maps").add_argument
    add("input", type=_path, metavar="MODELS", help="a folder of models")
    add("--skies", type=_path, required=True, metavar="DIR", help=".hdr or .exr files")
    add("-o", "--output", type=_path, required=True, metavar="DIR")
    for name, text in _DATASET_HELP.items():
        default = getattr(DatasetOptions, name)
        add(f"--{name.replace('_', '-')}", type=int, default=default, metavar="N", help=f"{text} ({default})")
    _add_shard(add)
    return parser


def _add_estimate(add: Any) -> None:
    add("input", type=_path, metavar="MODEL|FOLDER", help="GLB, glTF, OBJ, PLY, STL, FBX, USD or .blend")
    add("-o", "--output", type=_path, required=True, metavar="OUT.glb|OUT.blend|DIR")
    add("--source", choices=SOURCES, default=Options.source)
    add("--photos", default=Options.photos, metavar="DIR", help="a capture or a COLMAP project")
    add("--texture-size", type=int, default=0, metavar="N", help="by default the source's own, else 2048")
    add("--model", default=Options.model, help=catalogue.MODELS_HELP)
    add("--steps", type=int, default=Options.steps, metavar="N", help="for a model that samples")
    _add_online(add)
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="fit the maps and the light to the photos; on for many",
    )
    for name in ("roughness", "metallic"):
        add(f"--replace-{name}", action="store_true", help=f"even where the asset has a {name} map")
    add("--objects", nargs="+", default=[], metavar="NAME", help="only these; the others just cast shadows")
    add("--textures", choices=TEXTURE_FORMATS, help="also write the maps, into OUT_textures")
    add("--orm", action="store_true", help="there, pack occlusion, roughness and metallic into one file")
    add("--overwrite", action="store_true", help="replace files that are not untouched exports of ours")
    add("--format", choices=("glb", "blend"), default="glb", help="of a folder's results")
    _add_shard(add)


def _add_online(add: Any) -> None:
    add("--online-mode", action="store_true", help="allow a download, though online access is off")


def _add_shard(add: Any) -> None:
    add("--shard", type=Shard.parse, default=Shard(), metavar="I/N", help="do share I of N of the folder")


def _path(text: str) -> Path:
    return Path(text).absolute()
