"""LPIPS (Zhang et al. 2018) on VGG-16. The libraries' own need torchvision, which often fails to import."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d, normalize, relu

from ..colour import imagenet_normalised
from ..errors import UserError
from ..images import resize

REPOSITORY = "timm/vgg16.tv_in1k"
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
LEAST_PX, MOST_PX = 16, 1024
_CALIBRATION = "torchmetrics/functional/image/lpips_models/vgg.pth"


class Lpips:
    def __init__(self, device: str) -> None:
        try:
            calibration = Path(str(distribution("torchmetrics").locate_file(_CALIBRATION)))
        except PackageNotFoundError as error:
            raise UserError("LPIPS needs torchmetrics. Install it, or stableintrinsic[reasonx].") from error
        try:
            file = hf_hub_download(REPOSITORY, "model.safetensors")
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            raise UserError(
                f"Cannot download {REPOSITORY} ({error!s:.200}). Check the connection."
            ) from error
        with safe_open(file, "pt", device) as stored:
            self.layers = {
                n: [stored.get_tensor(f"features.{n}.{part}") for part in ("weight", "bias")]
                for block in BLOCKS
                for n in block
            }
        self.device, self.weights = device, torch.load(calibration, device, weights_only=True)

    @torch.inference_mode()
    def __call__(self, first: np.ndarray, second: np.ndarray) -> float | None:
        """Between sRGB images [H,W,3], unless they are too small. Large ones are shrunk, to bound memory."""
        shrink = min(1, MOST_PX / max(first.shape))
        height, width = (round(side * shrink) for side in first.shape[:2])
        if min(height, width) < LEAST_PX:
            return None
        images = [
            imagenet_normalised(resize(torch.from_numpy(i).float(), width, height)) for i in (first, second)
        ]
        features: Tensor = torch.cat(images).to(self.device)
        total = 0.0
        for index, block in enumerate(BLOCKS):
            features = max_pool2d(features, 2) if index else features
            for layer in block:
                weight, bias = self.layers[layer]
                features = relu(conv2d(features, weight, bias, padding=1))
            gap = normalize(features, dim=1).diff(dim=0).square()
            total += float(conv2d(gap, self.weights[f"lin{index}.model.1.weight"]).mean())
        return total
