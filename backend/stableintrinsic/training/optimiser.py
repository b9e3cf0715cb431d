"""Muon for the hidden weight matrices and Adam for the rest, as one optimiser.

torch's own Muon takes no convolutions and orthogonalises in bfloat16, which is very slow on
processors without it.
"""

import torch
from torch import Tensor, nn


class MuonWithAdam(torch.optim.AdamW):
    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        matrices = [p for p in model.parameters() if p.ndim > 1 and min(len(p), p[0].numel()) >= 16]
        rest = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
        groups: list[dict[str, object]] = [{"params": rest, "weight_decay": 0}, {"params": matrices}]
        super().__init__(groups, lr=lr, betas=(0.9, 0.98), weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        for weight in group["params"]:
            state = self.state[weight]
            if not state:
                state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
            state["momentum"].lerp_(weight.grad, 0.07)
            update = _orthogonalise(weight.grad.lerp(state["momentum"], 0.93).flatten(1))
            rate = group["lr"] * 0.2 * max(update.shape) ** 0.5  # the size of an Adam update
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(weight.shape), alpha=rate)
            weight.grad = None  # so that Adam passes over it
        super().step()


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1 with Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide.T.contiguous() if tall else wide
