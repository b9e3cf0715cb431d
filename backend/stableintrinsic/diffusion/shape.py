"""The size of a StableIntrinsic model. It is apart from the model so that recipes load without diffusers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PaperShape:
    """The defaults are Stable Diffusion 2.1's."""

    vae_widths: tuple[int, ...] = (128, 256, 512, 512)
    unet_widths: tuple[int, ...] = (320, 640, 1280, 1280)
    layers: int = 2
    groups: int = 32
    head_width: int = 64
    text_tokens: int = 77
    text_width: int = 1024
    detail_width: int = 64
    detail_blocks: int = 2
    view_px: int = 512  # at inference
