"""Each data set's layout. docs/evaluation.md lists them."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..capture import IMAGE_SUFFIXES, INDEX_FILE, CaptureError, Frame, read_capture, read_frame
from ..errors import UserError
from .cases import Case, Layer, Shot, capture_layer

TEST_VIEWS = 4


class Reader:
    """An object is a folder. One that is damaged is still listed, and fails by name when it is read."""

    pattern = "*"
    has_split = False  # whether it is for training, but for some test objects

    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = [path.relative_to(root).as_posix() for path in self.folders()]
        if not self.names:
            raise UserError(f"{root} holds no objects ({self.pattern}). Name the data set's top folder.")

    def folders(self) -> list[Path]:
        found = self.root.glob(self.pattern.replace("*", "[!._]*"))
        return sorted(path for path in found if path.is_dir())

    def shots(self, folder: Path) -> list[list[Shot]]:
        """All there are, by view and then by lighting."""
        raise NotImplementedError

    def case(self, name: str) -> Case:
        """The paper's four views, each in its own light where there are several."""
        views = self.shots(self.root / name)
        views = [views[index] for index in self.test_views(len(views))]

        def lit(first: int) -> list[Shot]:
            return [lights[(first + index) % len(lights)] for index, lights in enumerate(views)]

        return Case(lit(0), lit(1) if len(views[0]) > 1 else [], self.mesh(name))

    def test_views(self, count: int) -> list[int]:
        return sorted({index * count // TEST_VIEWS for index in range(TEST_VIEWS)})

    def mesh(self, name: str) -> Path | None:
        return None


class ArbObjaverse(Reader):
    pattern, has_split = "*/*", True

    def shots(self, folder: Path) -> list[list[Shot]]:
        lights = 1 + max((int(file.stem.split("_")[1]) for file in folder.glob("color_*_*.png")), default=0)

        def shot(view: int, light: int, pose: Any) -> Shot:
            truth = _packed(folder / f"albedo_{view:02}.png", folder / f"orm_{view:02}.png", rough=1, metal=2)
            return Shot(Frame(folder / f"color_{light}_{view:02}.png", _pose(pose)), truth)

        poses = _json(folder / "camera.json")["transform_matrix"]
        return [[shot(view, light, pose) for light in range(lights)] for view, pose in enumerate(poses)]


class GObjaverse(Reader):
    pattern, has_split = "*/*", True

    def shots(self, folder: Path) -> list[list[Shot]]:
        def shot(name: str) -> Shot:
            stem, camera = folder / name / name, _json(folder / name / f"{name}.json")
            pose = _pose(np.array([camera[key] for key in ("x", "y", "z", "origin")]).T)
            truth = _packed(Path(f"{stem}_albedo.png"), Path(f"{stem}_mr.png"), rough=1, metal=0, power=2.2)
            return Shot(Frame(stem.with_suffix(".png"), pose), truth)

        return [[shot(f"{view:05}")] for view in (*range(24), *range(25, 39))]

    def test_views(self, count: int) -> list[int]:
        return [0, 6, 12, 18]


class Abo(Reader):
    has_split = True

    def shots(self, folder: Path) -> list[list[Shot]]:
        lights = sorted(path.name for path in folder.glob("render/[0-9]*")) or ["0"]

        def shot(view: int, light: str, pose: Any) -> Shot:
            albedo, packed, mask = (
                folder / kind / f"{kind}_{view}.jpg"
                for kind in ("base_color", "metallic_roughness", "segmentation")
            )
            frame = Frame(folder / "render" / light / f"render_{view}.jpg", _pose(pose), mask=mask)
            return Shot(frame, _packed(albedo, packed, rough=1, metal=2))

        views = _json(folder / "metadata.json")["views"]
        return [[shot(view, light, entry["pose"]) for light in lights] for view, entry in enumerate(views)]


class ShinyBlender(Reader):
    """The published images, which have no true materials."""

    def shots(self, folder: Path) -> list[list[Shot]]:
        frames = _nerf_frames(folder)
        masks = [frame.image.with_name(f"{frame.image.stem}_alpha.png") for frame in frames]
        return [
            [Shot(replace(f, mask=mask if mask.exists() else None))]
            for f, mask in zip(frames, masks, strict=True)
        ]


class StanfordOrb(Reader):
    pattern = "blender_LDR/*"

    def shots(self, folder: Path) -> list[list[Shot]]:
        def shot(frame: Frame) -> Shot:
            albedo = self.root / "ground_truth" / folder.name / "pseudo_gt_albedo" / f"{frame.image.stem}.npy"
            masked = replace(frame, mask=folder / "test_mask" / f"{frame.image.stem}.png")
            return Shot(masked, {"albedo": Layer(albedo if albedo.exists() else albedo.with_suffix(".png"))})

        return [[shot(frame)] for frame in _nerf_frames(folder)]

    def mesh(self, name: str) -> Path | None:
        file = self.root / "ground_truth" / Path(name).name / "mesh_blender" / "mesh.obj"
        return file if file.exists() else None


class MitIntrinsic(Reader):
    def shots(self, folder: Path) -> list[list[Shot]]:
        image = folder / "diffuse.png" if (folder / "diffuse.png").exists() else folder / "original.png"
        frame = Frame(image, mask=folder / "mask.png", encoding="linear")
        return [[Shot(frame, {"albedo": Layer(folder / "reflectance.png", power=1 / 2.2)})]]


class Photos(Reader):
    """Each photo is an object, with no truth."""

    def folders(self) -> list[Path]:
        return find_photos(self.root)

    def shots(self, folder: Path) -> list[list[Shot]]:
        return [[Shot(Frame(folder))]]


class IntrinsicImagesInTheWild(Photos):
    def shots(self, folder: Path) -> list[list[Shot]]:
        return [[Shot(Frame(folder), judgements=folder.with_suffix(".json"))]]


class Captures(Reader):
    """Our own format. Captures without frames, such as scans, are passed over."""

    pattern = f"**/{INDEX_FILE}"

    def folders(self) -> list[Path]:
        try:
            return [folder for folder in find_captures(self.root) if read_capture(folder).frames]
        except CaptureError as error:
            raise UserError(str(error)) from error

    def shots(self, folder: Path) -> list[list[Shot]]:
        return [
            [Shot(frame, {key: capture_layer(key, file) for key, file in frame.truth.items()})]
            for frame in read_capture(folder).frames
        ]

    def case(self, name: str) -> Case:
        """The `dataset` command's second lighting of an object is the other light of its first."""
        case, other = super().case(name), re.sub(r"-0/photos$", "-1/photos", name)
        relit = super().case(other).shots if other != name and other in self.names else []
        return replace(case, relit=relit)

    def mesh(self, name: str) -> Path | None:
        return read_capture(self.root / name).mesh


READERS: dict[str, type[Reader]] = {
    "arb": ArbObjaverse,
    "gobjaverse": GObjaverse,
    "abo": Abo,
    "shiny": ShinyBlender,
    "orb": StanfordOrb,
    "mit": MitIntrinsic,
    "iiw": IntrinsicImagesInTheWild,
    "photos": Photos,
    "captures": Captures,
}


def open_dataset(text: str) -> Reader:
    """From `KIND=FOLDER`, or a folder of captures."""
    kind, _, folder = text.partition("=")
    if kind in READERS and folder:
        return READERS[kind](Path(folder).expanduser())
    if not Path(text).is_dir():
        raise UserError(
            f"{text} is no folder of captures, nor KIND=FOLDER with one of: {', '.join(READERS)}."
        )
    return Captures(Path(text))


def find_captures(folder: Path) -> list[Path]:
    """The captures under `folder`, but for hidden ones, which are still being rendered."""
    found = _unhidden([index.parent for index in sorted(folder.rglob(INDEX_FILE))], folder)
    if not found:
        raise UserError(f"{folder} holds no captures. Render some with the 'dataset' command.")
    return found


def find_photos(folder: Path) -> list[Path]:
    """The images under `folder`, at any depth, but for hidden ones."""
    found = [file for file in sorted(folder.rglob("*")) if file.suffix.lower() in IMAGE_SUFFIXES]
    if not (found := _unhidden(found, folder)):
        raise UserError(f"{folder} holds no photos. Name a folder of PNG, JPEG, TIFF or EXR files.")
    return found


def _unhidden(paths: list[Path], folder: Path) -> list[Path]:
    return [path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)]


def _json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _pose(values: Any) -> np.ndarray:
    return np.vstack([np.array(values, float).reshape(-1, 4)[:3], [0, 0, 0, 1]])


def _packed(albedo: Path, packed: Path, rough: int, metal: int, power: float = 1) -> dict[str, Layer]:
    return {
        "albedo": Layer(albedo),
        "roughness": Layer(packed, rough, power),
        "metallic": Layer(packed, metal, power),
    }


def _nerf_frames(folder: Path) -> list[Frame]:
    stored = _json(folder / "transforms_test.json")
    return [read_frame(folder, stored | frame) for frame in stored["frames"]]
