"""The training pack: all assets in one small file, to carry to a machine with a GPU."""

import lzma
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ..errors import UserError
from .assets import Assets, Model

PACK_VERSION = 1
_STEPS = {"vertices": 4096, "normals": 48, "uv": 1024, "faces": 1, "face_texture": 1}
"""Stored integers per unit. They are delta coded, which LZMA packs well."""


def write_pack(assets: Assets, path: Path) -> None:
    arrays = {
        "version": np.array(PACK_VERSION),
        "names": np.array([model.name for model in assets.models]),
        "texture_counts": np.array([len(model.textures) for model in assets.models]),
        "skies": (assets.skies / assets.skies.mean((1, 2, 3), keepdim=True).clamp(min=1e-9)).half().numpy(),
        "swatch_count": np.array(len(assets.swatches)),
    }
    for index, model in enumerate(assets.models):
        for key, steps in _STEPS.items():
            whole = (getattr(model, key) * steps).round().int().numpy()
            arrays[f"{index}.{key}"] = np.diff(whole.T, prepend=np.int32(0))
        arrays |= {f"{index}.texture{n}": _encode(texture) for n, texture in enumerate(model.textures)}
    arrays |= {f"swatch{n}": _encode(swatch) for n, swatch in enumerate(assets.swatches)}
    plain = BytesIO()
    np.savez(plain, **arrays)  # type: ignore[arg-type, unused-ignore]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(plain.getvalue(), preset=3))


def read_pack(path: Path) -> Assets:
    try:
        arrays = np.load(BytesIO(lzma.decompress(path.read_bytes())))
        if arrays["version"] > PACK_VERSION:
            raise UserError(f"{path} was made by a newer release. Update StableIntrinsic.")
    except (OSError, ValueError, KeyError, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise UserError(
            f"Cannot read the pack {path} ({error}). Make one with 'stableintrinsic pack'."
        ) from error

    def column(index: int, key: str) -> torch.Tensor:
        whole = torch.from_numpy(arrays[f"{index}.{key}"].cumsum(-1, np.int64).T.copy())
        return whole / _STEPS[key] if _STEPS[key] > 1 else whole

    models = [
        Model(
            name=str(name),
            textures=[_decode(arrays[f"{index}.texture{n}"]) for n in range(count)],
            **{key: column(index, key) for key in _STEPS},
        )
        for index, (name, count) in enumerate(zip(arrays["names"], arrays["texture_counts"], strict=True))
    ]
    swatches = [_decode(arrays[f"swatch{n}"]) for n in range(arrays["swatch_count"])]
    return Assets(models, swatches, torch.from_numpy(arrays["skies"]).float())


def _encode(texture: np.ndarray) -> np.ndarray:
    """The three RGB layers side by side, as one JPEG."""
    file = BytesIO()
    Image.fromarray(np.hstack(np.split(texture, 3, 2))).save(
        file, "JPEG", quality=76, subsampling=0, optimize=True
    )
    return np.frombuffer(file.getvalue(), np.uint8)


def _decode(data: np.ndarray) -> np.ndarray:
    return np.concatenate(np.split(np.array(Image.open(BytesIO(data.tobytes()))), 3, 1), 2)
