"""Photos that are cameras' background images, as photogrammetry importers leave them."""

import math
from pathlib import Path

import bpy
import numpy as np
from bpy.types import CameraBackgroundImage, Object

from ..errors import ArtistError
from .format import schema
from .images import export_image, image_size, is_linear, path_of


def photo_cameras() -> list[Object]:
    """An orthographic camera's background is a blueprint, not a photo."""
    cameras = (item for item in bpy.context.scene.objects if item.type == "CAMERA")
    return [item for item in cameras if item.data.type == "PERSP" and _background(item)]


def check_camera(camera: Object) -> None:
    shown = _background(camera)
    if any(shown.offset) or shown.rotation or shown.scale != 1 or shown.use_flip_x or shown.use_flip_y:
        raise ArtistError(
            f"The background image of '{camera.name}' is moved, scaled, turned or flipped. "
            "Reset that, and use the lens shift instead."
        )
    if not shown.image.packed_file and not path_of(shown.image).is_file():
        image_size(shown.image)  # which names the fault. Asking for every photo's size would load them all


def camera_frame(camera: Object, stem: Path) -> schema.Frame:
    """The lens is taken to fit its own photo, whatever the scene's resolution is."""
    lens, image = camera.data, _background(camera).image
    encoding: str | None
    if image.packed_file or image.is_dirty or image.source != "FILE":
        file, encoding = export_image(image, None, stem)
    else:
        file, encoding = path_of(image), "linear" if is_linear(image) else None
    key = {"AUTO": "camera_angle", "HORIZONTAL": "camera_angle_x", "VERTICAL": "camera_angle_y"}[
        lens.sensor_fit
    ]
    sensor = lens.sensor_height if lens.sensor_fit == "VERTICAL" else lens.sensor_width
    values = {key: 2 * math.atan(sensor / 2 / lens.lens), "shift_x": lens.shift_x, "shift_y": lens.shift_y}
    name = f"{image.name} (camera '{camera.name}')"
    return schema.Frame(file, np.array(camera.matrix_world), values, None, encoding, exif="ignore", name=name)


def _background(camera: Object) -> CameraBackgroundImage:
    stills = (shown for shown in camera.data.background_images if shown.source == "IMAGE" and shown.image)
    return next((shown for shown in stills if shown.image.source in ("FILE", "GENERATED")), None)
