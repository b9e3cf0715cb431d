"""Compares the training shader with Cycles, on each GLB of a folder under one of the skies.

python -m benchmarks.shader MODELS SKIES [SHEET.png]
"""

import math
import os
import sys
from pathlib import Path

import bpy
import numpy as np
import torch
from mathutils import Matrix
from torch import Tensor
from torch.nn.functional import normalize

from stableintrinsic.colour import to_srgb
from stableintrinsic.geometry.cameras import Camera
from stableintrinsic.images import resize, to_integers, write_png
from stableintrinsic.lighting.sky import Sky
from stableintrinsic.training import staging
from stableintrinsic.training.assets import read_model, read_sky
from stableintrinsic.training.relighting import Painted, lit
from stableintrinsic.training.textures import TextureBank
from stableintrinsic_addon.capture.studio import FOV_RAD, orbit_pose, sky_world
from stableintrinsic_addon.dataset.stage import Stage
from stableintrinsic_addon.options import DatasetOptions

SIZE_PX, OVERSAMPLING = 128, 2


def our_render(model: Path, sky_file: Path, pose: Matrix) -> Tensor:
    size, sky = SIZE_PX * OVERSAMPLING, Sky.from_radiance(read_sky(sky_file))
    focal = size / 2 / math.tan(FOV_RAD / 2)
    camera = Camera(torch.tensor(pose), size, size, (focal, focal), (size / 2, size / 2))
    asset = read_model(model)
    stage = staging.Stage(asset, np.random.default_rng(0))
    mask, points = stage.surface.look(camera)
    seen = {key: values[None] for key, values in stage.columns([points]).items()}
    maps = TextureBank(asset.textures, mask.device).at(seen["texture"], seen["uv"])
    across, along = seen["tangents"].split(3, 2)
    normal = normalize(seen["normal"] + across * maps[..., 5:6] + along * maps[..., 6:], dim=2)
    to_eye = normalize(camera.position - seen["position"], dim=2)
    painted = Painted(maps[..., :5], normal, to_eye, seen["sources"], floor=torch.zeros(1, 1, 3))
    image = torch.zeros(size, size, 3)
    image[mask] = lit(painted, staging.lighting_directions(), Sky(sky.levels[None, None]))[0, :, :3]
    return resize(image, SIZE_PX, SIZE_PX)


def main(models: Path, skies: Path, sheet: Path | None = None) -> None:
    sky_files, pose, columns = sorted(skies.glob("*.hdr")), orbit_pose((0, 0, 0), 1, -1, 0.45), []
    scores: dict[str, list[float]] = {"matte": [], "metal": []}
    for index, model in enumerate(sorted(models.glob("*.glb"))):
        sky, stage = sky_files[index % len(sky_files)], Stage(model, DatasetOptions(size=SIZE_PX, samples=64))
        stage.scene.world = sky_world(bpy.data.images.load(str(sky)))
        cycles, _, packed = torch.from_numpy(stage.photograph([pose], floor=False)[:, 0])
        solid = cycles[..., 3] > 0.99
        gain = 0.8 / cycles[solid][:, :3].amax(1).quantile(0.98)
        ours, theirs = (
            to_srgb(image * gain).clamp(0, 1) for image in (our_render(model, sky, pose), cycles[..., :3])
        )
        kind = "metal" if packed[solid][:, 1].mean() > 0.3 else "matte"
        scores[kind].append(-10 * math.log10((ours - theirs)[solid].square().mean()))
        print(f"{model.stem} ({kind}): {scores[kind][-1]:.1f} dB", file=sys.stderr)
        columns.append(torch.cat([ours, theirs]))
    for kind, values in scores.items():
        print(f"{len(values)} {kind} objects: {np.mean(values):.1f} dB", file=sys.stderr)
    if sheet:
        write_png(sheet, to_integers(torch.cat(columns, 1)))


if __name__ == "__main__":
    main(*(Path(name).absolute() for name in sys.argv[1:4]))
    os._exit(0)  # the bpy module can hang at exit once torch shares its process
