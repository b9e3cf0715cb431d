"""Muon for the hidden weight matrices and Adam for the rest, as one optimiser.

torch's own Muon takes no convolutions and orthogonalises in bfloat16, which is very slow on
processors without it.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from .replay import replayed


class MuonWithAdam(torch.optim.AdamW):
    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        matrices = [p for p in model.parameters() if p.ndim > 1 and min(len(p), p[0].numel()) >= 16]
        rest = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
        groups: list[dict[str, object]] = [{"params": rest, "weight_decay": 0}, {"params": matrices}]
        super().__init__(groups, lr=lr, betas=(0.9, 0.98), weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if self.param_groups[1]["params"]:
            self._step_matrices(self.param_groups[1])
        super().step()

    def _step_matrices(self, group: dict) -> None:
        weights, by_shape = group["params"], defaultdict(list)
        for weight in weights:
            if not self.state[weight]:
                self.state[weight].update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        gradients, momenta = [w.grad for w in weights], [self.state[w]["momentum"] for w in weights]
        torch._foreach_lerp_(momenta, gradients, 0.07)
        torch._foreach_lerp_(gradients, momenta, 0.93)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        for weight in weights:
            by_shape[weight.shape].append(weight)
        for shape, alike in by_shape.items():  # together, as a GPU is slow to start small products
            updates = _orthogonalise(torch.stack([weight.grad for weight in alike]).flatten(2))
            rate = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5  # the size of an Adam update
            torch._foreach_add_(alike, updates.reshape(-1, *shape).unbind(), alpha=-rate)
        for weight in weights:
            weight.grad = None  # so that Adam passes over it


@replayed
def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values towards 1 with Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    wide = (matrices.mT if tall else matrices) / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(
            wide, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445
        )
    return wide.mT.contiguous() if tall else wide
