"""Textures of PLY scans. Blender's importer drops their `TextureFile` lines and per-face UVs."""

from pathlib import Path
from typing import BinaryIO

import bpy
import numpy as np
from bpy.types import Mesh

from .capture.colours import principled_of
from .errors import ArtistError
from .material import add_uv_map, with_nodes

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}


def add_ply_textures(path: Path, mesh: Mesh) -> None:
    with path.open("rb") as file:
        header = []
        while (line := file.readline().decode(errors="replace").strip()) not in ("end_header", ""):
            header.append(line)
        textures = [
            line.split(None, 2)[2] for line in header if line.lower().startswith("comment texturefile ")
        ]
        if textures and any(line.endswith(" texcoord") for line in header):
            faces = _read_faces(file, [line.split() for line in header])
            if faces is None or len(faces) != len(mesh.polygons):
                raise ArtistError(
                    f"The UVs in {path.name} need whole triangles. Export the scan as OBJ or GLB."
                )
            add_uv_map(mesh, "UVMap", np.ascontiguousarray(faces["texcoord"], np.float32))
            if "texnumber" in (faces.dtype.names or ()):
                mesh.polygons.foreach_set("material_index", faces["texnumber"].astype(np.int32))
    for name in textures if mesh.uv_layers else []:
        material = with_nodes(bpy.data.materials.new(Path(name).stem))
        shader, texture = principled_of(material), material.node_tree.nodes.new("ShaderNodeTexImage")
        texture.image = bpy.data.images.new(Path(name).name, 1, 1)
        texture.image.source, texture.image.filepath = "FILE", str(path.parent / name.replace("\\", "/"))
        material.node_tree.links.new(texture.outputs[0], shader.inputs["Base Color"])
        mesh.materials.append(material)


def _read_faces(file: BinaryIO, header: list[list[str]]) -> np.ndarray | None:
    """The face records, or None unless all are triangles."""
    layout = next(words[1] for words in header if words[0] == "format")
    elements: list[tuple[str, int, list]] = []
    for keyword, *words in header:
        if keyword == "element":
            elements.append((words[0], int(words[1]), []))
        elif keyword == "property" and words[0] == "list":
            length = 6 if words[3] == "texcoord" else 3
            elements[-1][2].extend(
                [
                    (f"{words[3]} count", _TYPES.get(words[1], words[1])),
                    (words[3], _TYPES.get(words[2], words[2]), length),
                ]
            )
        elif keyword == "property":
            elements[-1][2].append((words[1], _TYPES.get(words[0], words[0])))
    for name, count, fields in elements:
        record = np.dtype(fields)
        try:
            if layout == "ascii":
                rows = np.loadtxt([file.readline() for _ in range(count)], record, ndmin=1)
            else:
                rows = np.frombuffer(
                    file.read(record.itemsize * count), record.newbyteorder(">" if "big" in layout else "<")
                )
        except ValueError:
            return None
        if name == "face":
            return rows if (rows["texcoord count"] == 6).all() else None
    return None
