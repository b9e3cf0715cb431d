"""Chooses the UVs for the new textures: the artist's own where they serve, else a new map."""

from collections import defaultdict
from functools import partial

import numpy as np

from ..errors import ArtistError
from ..jobs import Job, in_thread
from ..material import add_uv_map
from .images import is_tiled
from .meshes import Part, Snapshot, take_snapshot
from .scratch import Scratch
from .unwrapping import unwrap

UV_NAME = "StableIntrinsic"
MOST_UV_MAPS = 8
Members = list[tuple[Snapshot, Part]]
_PROBES, _PROBE_GRID = 100_000, 1024


def choose_layouts(
    snapshots: list[Snapshot], stem: str, source: str
) -> Job[dict[str, tuple[str, np.ndarray]]]:
    """Fill in each part's layout, and give the UV maps to add, by object name: name and corner UVs.

    Parts that share a source image share a texture set, and so do all that need new UVs.
    """
    groups: dict[object, Members] = defaultdict(list)
    for snapshot in snapshots:
        for part in snapshot.parts:
            groups[part.colour.image].append((snapshot, part))
    lacking: Members = []
    for index, members in enumerate(groups.values()):
        for _, part in members:
            part.uv_map, part.texture_set = (
                part.colour.uv_map,
                f"{stem}_{index + 1}" if len(groups) > 1 else stem,
            )
        lacking += [] if (yield from _check(members)) else members
    if not lacking:
        return {}

    # A modifier's copies share their texels, which does no harm if they share their colours too.
    modified = [snapshot.item for snapshot, _ in lacking if snapshot.item.modifiers]
    may_overlap = source == "texture" and any(
        m.type in ("MIRROR", "ARRAY") for item in modified for m in item.modifiers
    )
    for name in [name for name in lacking[0][0].uv_maps if name.startswith(UV_NAME)] or [UV_NAME]:
        for _, part in lacking:
            part.uv_map, part.texture_set = name, stem
        if (yield from _check(lacking, may_overlap)):
            return {}
    added = yield from _add_layout(lacking)
    if modified and not (yield from _check(lacking, may_overlap)):
        raise ArtistError(
            f"The modifiers of '{modified[0].name}' drop its UVs or make them overlap. Apply them first."
        )
    return added


def _add_layout(members: Members) -> Job[dict[str, tuple[str, np.ndarray]]]:
    slots, added = defaultdict(list), {}
    for snapshot, part in members:
        slots[snapshot.item].append(part.slot)
    for item in slots:
        if len(item.data.uv_layers) >= MOST_UV_MAPS:
            raise ArtistError(
                f"'{item.name}' needs a new UV map, but has {MOST_UV_MAPS} already. Remove one."
            )
    for item, uv in (yield from unwrap(slots)).items():
        with Scratch() as scratch:  # modifiers must act on the new map too
            copy = scratch.stand_in(item, item.data.copy())
            name = add_uv_map(copy.data, UV_NAME, uv)
            drawn = {key: value for key, value in take_snapshot(copy).uv_maps.items() if key == name}
        added[item.name] = name, uv
        for snapshot, part in members:
            if snapshot.item == item:
                snapshot.uv_maps |= drawn
                part.uv_map = name
    return added


def uses_tiles(part: Part) -> bool:
    return is_tiled(part.colour.image) and not part.uv_map.startswith(UV_NAME)


def _check(members: Members, may_overlap: bool = False) -> Job[bool]:
    return in_thread(
        ("Checking the UVs", 0.1), partial(_serves, members, may_overlap, uses_tiles(members[0][1]))
    )


def _serves(members: Members, may_overlap: bool, tiled: bool) -> bool:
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
    magnified = any(part.colour.needs_baking for _, part in members)  # a Mapping node may enlarge small UVs
    if not area.sum() > (0.1 if magnified else 0.005) or surface[unplaced].sum() > 0.01 * surface.sum():
        return False
    if may_overlap:
        return True
    if not tiled:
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
