"""Ray casting through Embree."""

from dataclasses import dataclass

import numpy as np
import torch
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..parallel import spans, thread_map

RAYS_PER_TASK = 1 << 16


@dataclass(frozen=True)
class Hits:
    """Points on triangles."""

    face: Tensor  # [N], -1 for a miss
    barycentric: Tensor  # [N,2], the weights of corners 1 and 2

    def __getitem__(self, index: Tensor | slice) -> "Hits":
        return Hits(self.face[index], self.barycentric[index])

    def interpolate(self, corners: Tensor) -> Tensor:
        """Blend per-corner values [F,3,C] to [N,C]."""
        second, third = self.barycentric.unbind(1)
        weights = torch.stack([1 - second - third, second, third], 1)
        rows = torch.stack([self.face * 3 + corner for corner in range(3)], 1)
        return embedding_bag(rows, corners.flatten(0, 1), per_sample_weights=weights, mode="sum")


class RayCaster:
    def __init__(self, triangles: Tensor) -> None:
        """Index triangles [F,3,3]."""
        self._scene = EmbreeScene()
        corners = np.ascontiguousarray(triangles.reshape(-1, 3).numpy(), np.float32)
        TriangleMesh(self._scene, corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3))
        self._scene.run(corners[:1], np.ones((1, 3), np.float32))  # builds it, before any thread

    def cast(self, origins: Tensor, directions: Tensor) -> Hits:
        parts = self._run(origins, directions, output=True)
        face, u, v = (np.concatenate([part[key] for part in parts]) for key in ("primID", "u", "v"))
        return Hits(torch.from_numpy(face).long(), torch.from_numpy(np.stack([u, v], 1)))

    def faces_met(self, origins: Tensor, directions: Tensor) -> Tensor:
        """Only the faces of `cast`, which is quicker."""
        return torch.from_numpy(np.concatenate(self._run(origins, directions))).long()

    def blocked(self, origins: Tensor, directions: Tensor, reach: float | None = None) -> Tensor:
        """Whether each ray meets anything within `reach` lengths of its direction."""
        return torch.from_numpy(np.concatenate(self._run(origins, directions, reach, query="OCCLUDED")) >= 0)

    def _run(
        self, origins: Tensor, directions: Tensor, reach: float | None = None, **options: object
    ) -> list:
        starts, ways = (rays.contiguous().numpy() for rays in torch.broadcast_tensors(origins, directions))

        def run(span: slice) -> object:
            lengths = np.full(span.stop - span.start, reach, np.float32) if reach else None
            return self._scene.run(starts[span], ways[span], lengths, **options)

        return thread_map(run, spans(len(starts), RAYS_PER_TASK))
