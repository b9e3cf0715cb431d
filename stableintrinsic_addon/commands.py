"""What each headless command does."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import bpy
from bpy.types import Object

from . import register, unregister
from .batch import Shard, find_models, run_batch
from .errors import ArtistError
from .estimation import estimate, summary
from .export.ledger import check_free, is_made_from, writing
from .export.models import export_model, glb_losses
from .export.textures import export_textures
from .files import open_model
from .jobs import Job, finish
from .options import CommandOptions, Options
from .runtime import doctor, install, models
from .runtime.location import environment_folder
from .runtime.torch_builds import choose_build, this_machine
from .runtime.worker import backend
from .shared import catalogue


def estimate_file(model: Path, output: Path, options: Options, command: CommandOptions) -> None:
    if output.suffix.lower() not in (".glb", ".blend"):
        raise ArtistError(f"Cannot write {output.name}. End the output's name in .glb or .blend.")
    if output.exists() and model.exists() and output.samefile(model):
        raise ArtistError(f"The output would replace the input, {model.name}. Give it another name.")
    with _session(options.model, command.online_mode):
        _estimate(model, output, options, command)


def estimate_folder(
    folder: Path, output: Path, options: Options, command: CommandOptions, shard: Shard
) -> None:
    if options.photos:
        raise ArtistError("--photos belongs to one model. Estimate each of those on its own.")
    files = find_models(folder, output)

    def result(name: str) -> Path:
        return output / f"{name}.{command.format}"

    def is_done(name: str) -> bool:
        return is_made_from(result(name), _recipe(files[name], options, command))

    with _session(options.model, command.online_mode):
        run_batch(
            list(files), shard, output, is_done, lambda n: _estimate(files[n], result(n), options, command)
        )


def install_backend(cpu_only: bool, online: bool, dry_run: bool) -> None:
    build = choose_build(this_machine(), cpu_only)
    print(f"{build}, in {environment_folder()}", flush=True)
    if not dry_run:
        _follow(install.install(build, online))


def remove_backend() -> None:
    was_there = install.is_installed()
    install.remove()
    print(
        f"Removed {environment_folder()}" if was_there else f"There is no backend in {environment_folder()}"
    )


def diagnose() -> None:
    print(*finish(doctor.diagnose()), sep="\n")


def _follow(job: Job[str]) -> None:
    stages = set()

    def show(stage: str, share: float) -> None:
        if (line := f"{int(share * 10) * 10:3}% {stage}") not in stages:
            stages.add(line)
            print(line, flush=True)

    with closing(job):
        print(finish(job, show))


@contextmanager
def _session(model: str, online: bool) -> Iterator[None]:
    with ExitStack() as undo:
        if not hasattr(bpy.types.Material, "stableintrinsic"):  # on the bpy module, nothing has enabled it
            register()
            undo.callback(unregister)
        undo.callback(backend.stop)
        if models.is_missing(model):
            print(catalogue.DOWNLOADS[model], flush=True)
            _follow(models.download(model, online))
        yield


def _estimate(model: Path, output: Path, options: Options, command: CommandOptions) -> None:
    light = output.with_name(f"{output.stem}_light.hdr")
    for path in [] if command.overwrite else [output, light] if options.refine else [output]:
        check_free(path)
    backend.start()
    objects = _named(open_model(model), command.objects)
    report = finish(estimate(objects, options))
    if command.textures or command.orm:
        folder = output.with_name(f"{output.stem}_textures")
        finish(export_textures(objects, folder, command.textures or "png", command.orm, command.overwrite))
    if options.refine and (refined := report.get("refinement")):
        with writing(light, command.overwrite) as file:
            file.write_bytes(bpy.data.images[refined["light"]].packed_file.data)
    finish(export_model(output, None, command.overwrite, _recipe(model, options, command)))
    losses = glb_losses(list(bpy.context.view_layer.objects)) if output.suffix.lower() == ".glb" else []
    for warning in report["warnings"] + losses:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{summary(report)}. Wrote {output}")


def _named(meshes: list[Object], names: list[str]) -> list[Object]:
    known = {item.name: item for item in meshes}
    if missing := set(names) - set(known):
        raise ArtistError(
            f"There is no visible mesh called '{min(missing)}'. Use some of: {', '.join(known)}."
        )
    return [known[name] for name in names] or meshes


def _recipe(model: Path, options: Options, command: CommandOptions) -> str:
    """What a result depends on, so that a batch redoes it once that changes."""
    stat, asked = model.stat(), (command.objects, command.textures, command.orm)
    unnoted = [("steps", Options.steps), ("refine", Options.refine)]  # stored ledgers lack them
    chosen = dict(pair for pair in asdict(options).items() if pair not in unnoted)
    return repr((stat.st_size, int(stat.st_mtime), chosen, asked))
