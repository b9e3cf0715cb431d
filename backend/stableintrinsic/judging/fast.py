"""The fast judge: a small network on frozen DINOv2 features, which looks at a picture once for all pairs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, layer_norm

from ..colour import imagenet_normalised, to_linear, to_log
from ..images import resize
from ..models.layers import ResidualBlock
from .judge import UNSURE, Asked, JudgeConfig, LearnedJudge
from .modalities import JUDGED, MODALITIES, Modality
from .pictures import Picture

GRADES = 5
SCALES = 4
MOST_KEPT = 4096
"""Pictures whose features are kept, at 0.4 MB each."""
_WIDTH, _QUESTIONS = 96, [MODALITIES[name].question for name in JUDGED]


class FastJudge(LearnedJudge):
    def __init__(self, config: JudgeConfig, trust_remote_code: bool = False) -> None:
        encoder = None
        if config.base:
            from transformers import AutoModel

            encoder = AutoModel.from_pretrained(config.base, trust_remote_code=trust_remote_code).eval()
        super().__init__(config, encoder)
        self.kept: dict[str, Tensor] = {}
        channels = 4 + (2 * encoder.config.hidden_size if encoder else 0)
        self.context = nn.Sequential(
            nn.Conv2d(channels, _WIDTH, 1), ResidualBlock(_WIDTH, True), ResidualBlock(_WIDTH, True)
        )
        self.point = _mlp(2 * _WIDTH + 3 + 27 * SCALES + 2, 192, _WIDTH)
        self.head = (
            _mlp(_WIDTH, 128, len(JUDGED) * GRADES) if config.absolute else _mlp(3 * _WIDTH, 128, len(JUDGED))
        )

    def forward(self, picture: Picture, asked: Asked) -> Tensor:
        """If it is `absolute`, the logits [n,2,GRADES] of each point's grade."""
        device = next(self.parameters()).device
        question = torch.cat([torch.full((len(p),), _QUESTIONS.index(m.question)) for m, p in asked])
        pairs, question = torch.cat([pairs for _, pairs in asked]).to(device), question.to(device)
        points, each = self._described(picture, pairs), torch.arange(len(pairs), device=device)
        if self.config.absolute:
            return self.head(points).unflatten(2, (-1, GRADES))[each, :, question]

        # Asking both ways round makes the answer follow the points, and never their colours.
        other = points.flip(1)
        ahead, back = self.head(torch.cat([points, other, (points - other).abs()], 2))[each, :, question].T
        return torch.where(question == JUDGED.index("albedo"), ahead + back, ahead - back)

    @torch.no_grad()
    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        if all(modality.question != MODALITIES[name].question for name in self.config.modalities):
            return torch.full((len(pairs),), UNSURE)
        if not self.config.absolute:
            return super().answers(picture, modality, pairs)
        red, green = self(picture, [(modality, pairs)]).argmax(2).cpu().T
        return (red > green).long().where(red != green, UNSURE) if modality.ordinal else (red == green).long()

    def _described(self, picture: Picture, points: Tensor) -> Tensor:
        """[n,2,_WIDTH], from the features there and the colours around."""
        image, grid = picture.image(self.config.view_px), points[None] * 2 - 1
        colours = (to_log(to_linear(image)) / 2 + 1).permute(2, 0, 1)[None].to(points.device)

        def at(planes: Tensor, grid: Tensor) -> Tensor:
            return grid_sample(planes, grid, padding_mode="border", align_corners=False)[0].permute(1, 2, 0)

        cells = self.config.view_px // 8
        masks = resize(picture.mask[..., None].float(), cells, cells).permute(2, 0, 1)[None].to(points.device)
        planes = [avg_pool2d(colours, 8), masks, *([self._encoded(picture, image)] if self.frozen else [])]
        context = self.context(torch.cat([plane.float() for plane in planes], 1))

        own, steps = at(colours, grid), torch.cartesian_prod(*[points.new_tensor([-1, 0, 1])] * 2)
        around = []
        for scale in range(SCALES):
            window = grid[..., None, :] + steps * 3 * 2**scale / len(image)
            near = at(avg_pool2d(colours, 2**scale), window.flatten(2, 3)).unflatten(1, (2, -1))
            around.append((near - own[:, :, None]).flatten(2) * 3)
        whole = context.mean((2, 3)).expand(*points.shape[:2], -1)
        return self.point(torch.cat([at(context, grid), whole, own * 2, *around, grid[0]], 2))

    @torch.no_grad()
    def _encoded(self, picture: Picture, image: Tensor) -> Tensor:
        """Features [1,C,S/8,S/8] of a middle layer, which knows shape, and the last, which knows things."""
        if picture.digest not in self.kept:
            if len(self.kept) >= MOST_KEPT:
                self.kept.popitem()
            cells = self.config.view_px // 8
            side = cells * self.frozen.config.patch_size
            pixels = imagenet_normalised(resize(image, side, side)).to(self.frozen.device)
            layers = self.frozen(pixels, output_hidden_states=True).hidden_states
            tokens = [layers[n][:, -cells * cells :] for n in (len(layers) * 3 // 5, -1)]
            features = torch.cat([layer_norm(values, values.shape[2:]) for values in tokens], 2)
            self.kept[picture.digest] = features.unflatten(1, (cells, cells)).permute(0, 3, 1, 2).half()
        return self.kept[picture.digest]


def grades(modality: Modality, readings: Tensor) -> Tensor:
    """The grades [...] of readings [...,READINGS], from very low to very high."""
    return (readings[..., modality.channels].mean(-1) * GRADES).long().clamp(0, GRADES - 1)


def _mlp(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, outputs)
    )
