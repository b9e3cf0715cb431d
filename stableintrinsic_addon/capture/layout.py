"""Chooses the UVs for the new textures: the artist's own where they serve, else a new map."""

import math
from collections import defaultdict

import bpy
import numpy as np
from mathutils import Matrix

from ..errors import ArtistError
from ..material import add_uv_map
from .images import is_tiled
from .meshes import Part, Snapshot, read, take_snapshot
from .scratch import Scratch

UV_NAME = "StableIntrinsic"
MOST_UV_MAPS = 8
_PROBES, _PROBE_GRID = 100_000, 1024


def choose_layouts(snapshots: list[Snapshot], stem: str) -> dict[str, tuple[str, np.ndarray]]:
    """Fill in each part's layout, and give the UV maps to add, by object name: name and corner UVs.

    Parts that share a source image share a texture set, and so do parts without one.
    """
    groups: dict[object, list[tuple[Snapshot, Part]]] = defaultdict(list)
    for snapshot in snapshots:
        for part in snapshot.parts:
            groups[part.colour.image].append((snapshot, part))
    lacking: dict[str, Snapshot] = {}
    for index, members in enumerate(groups.values()):
        for names in ([part.colour.uv_map for _, part in members], [UV_NAME] * len(members)):
            for (_, part), name in zip(members, names, strict=True):
                part.uv_map, part.texture_set = name, f"{stem}_{index + 1}" if len(groups) > 1 else stem
            if _serves(members):
                break
        else:
            lacking |= {snapshot.item.name: snapshot for snapshot, _ in members}
    if not lacking:
        return {}

    added = {}
    for snapshot, uv in zip(lacking.values(), _unwrap(list(lacking.values())), strict=True):
        with Scratch() as scratch:  # modifiers must act on the new map too
            copy = scratch.stand_in(snapshot.item, snapshot.item.data.copy())
            name = add_uv_map(copy.data, UV_NAME, uv)
            uv_maps = take_snapshot(copy).uv_maps
        if name not in uv_maps:
            raise ArtistError(f"The modifiers of '{snapshot.item.name}' drop its UVs. Apply them first.")
        snapshot.uv_maps[name], added[snapshot.item.name] = uv_maps[name], (name, uv)
        for part in snapshot.parts:
            part.uv_map, part.texture_set = name, stem
    return added


def uses_tiles(part: Part) -> bool:
    return is_tiled(part.colour.image) and not part.uv_map.startswith(UV_NAME)


def _serves(members: list[tuple[Snapshot, Part]]) -> bool:
    """Whether the UVs give the surface room, each texel to one place, without crossing a tile's edge."""
    if any(part.uv_map not in snapshot.uv_maps for snapshot, part in members):
        return False
    uv = np.concatenate([snapshot.uv_maps[part.uv_map][part.rows] for snapshot, part in members])
    corners = np.concatenate([snapshot.vertices[snapshot.faces[part.rows]] for snapshot, part in members])
    tiles = np.floor(uv.mean(1, keepdims=True))
    area = _areas(np.pad(uv, ((0, 0), (0, 0), (0, 1))))
    surface = _areas(corners)
    unplaced = (area < 1e-3 * surface * area.sum() / (surface.sum() + 1e-300)) | (
        abs(uv - tiles - 0.5).max((1, 2)) > 0.51
    )
    if not area.sum() > 0.005 or surface[unplaced].sum() > 0.01 * surface.sum():
        return False
    if not uses_tiles(members[0][1]):
        uv = uv - tiles

    # Scatter points over the layout: two that share a cell should be neighbours on the surface.
    rng = np.random.default_rng(0)
    face, weights = (
        rng.choice(len(area), _PROBES, p=area / area.sum()),
        rng.dirichlet(np.ones(3), _PROBES)[..., None],
    )
    cells = np.floor((uv[face] * weights).sum(1) * _PROBE_GRID).astype(np.int64) @ [1, 1 << 32]
    order = np.argsort(cells)
    shared = np.diff(cells[order]) == 0
    gaps = np.linalg.norm(np.diff((corners[face] * weights).sum(1)[order], axis=0), axis=1)
    cell_size = np.sqrt(surface[face] / area[face])[order][1:] / _PROBE_GRID
    return bool((shared & (gaps > 20 * cell_size)).sum() <= 0.03 * shared.sum())


def _areas(corners: np.ndarray) -> np.ndarray:
    sides = (corners[:, 1:] - corners[:, :1]).astype(np.float64)
    return np.asarray(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2)


def _unwrap(snapshots: list[Snapshot]) -> list[np.ndarray]:
    """Corner UVs that pack all the objects into one square. The work is done on copies."""
    size = max(np.ptp(snapshot.vertices, axis=0).max() for snapshot in snapshots) or 1
    with Scratch() as scratch:
        copies = []
        for item in (snapshot.item for snapshot in snapshots):
            if len(item.data.uv_layers) >= MOST_UV_MAPS:
                raise ArtistError(
                    f"'{item.name}' needs a new UV map, but has {MOST_UV_MAPS} already. Remove one."
                )
            copy = scratch.stand_in(item, item.data.copy())
            copy.modifiers.clear()
            copy.shape_key_clear()
            copy.data.transform(Matrix.Diagonal([*(item.matrix_world.to_scale() / size), 1]))
            copy.data.uv_layers.active = copy.data.uv_layers.new(do_init=False)
            copies.append(copy)
        scratch.select_only(copies)
        bpy.ops.object.mode_set(mode="EDIT")
        try:
            bpy.ops.mesh.reveal()
            bpy.ops.mesh.select_all(action="SELECT")
            bpy.ops.uv.smart_project(angle_limit=math.radians(66), island_margin=0.003, correct_aspect=False)
        finally:
            bpy.ops.object.mode_set(mode="OBJECT")
        return [read(copy.data.uv_layers.active.uv, "vector", 2) for copy in copies]
