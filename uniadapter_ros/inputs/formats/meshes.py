"""OBJ, STL, OFF and glTF, read by trimesh. A surface is sampled; a file with none gives its vertices."""

import io
import json
import logging
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.formats import records, surfaces
from uniadapter_ros.inputs.formats.columns import Columns
from uniadapter_ros.inputs.formats.lines import check_lines
from uniadapter_ros.inputs.limits import check_faces, check_size
from uniadapter_ros.settings import Settings

_GLTF = (".glb", ".gltf")
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression"}
_STL_HEADER = 84  # bytes
_STL_FACE = 50
_LINES_A_VERTEX = {".obj": 5, ".off": 3, ".stl": 14}  # with its normal and texture place, and two faces
_GREY = 102  # of the parts that have no colour, in a file where others do

logging.getLogger("trimesh").setLevel(logging.ERROR)  # it logs a traceback for a texture that is not there


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    suffix = path.suffix.casefold()
    source = {".obj": _obj, ".off": _off, ".stl": _stl}.get(suffix, _gltf)(path, settings)
    resolver = trimesh.resolvers.FilePathResolver(str(path))
    scene = trimesh.load_scene(source, suffix[1:], resolver, process=False)
    placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = [(scene.geometry[name], matrix) for matrix, name in placed]
    parts = [(part, matrix) for part, matrix in parts if np.shape(part.vertices)[1:] == (3,)]
    check_faces(sum(len(getattr(part, "faces", ())) for part, _ in parts), settings)
    check_size(sum(len(part.vertices) for part, _ in parts if not hasattr(part, "faces")), settings)
    surface = _sampled(parts, min(surfaces.POINTS_AN_OBJECT, settings.max_points))
    pieces = surface or _vertices(parts, settings)
    if not pieces:
        raise CloudError("the mesh is damaged or empty")
    x, y, z = np.concatenate([xyz for xyz, _ in pieces]).T
    # A glTF model is +Y up by its standard. Bare points are a scan, saved in its own axes.
    if suffix in _GLTF and surface and settings.up == "auto":
        y, z = -z, y
    columns = {"x": x, "y": y, "z": z}
    colours = np.concatenate(
        [np.full(xyz.shape, _GREY) if rgb is None else rgb[:, :3] for xyz, rgb in pieces]
    )
    if np.ptp(colours) >= 1:  # one grey all over is a default material
        columns |= zip("rgb", colours.T / 255, strict=True)
    return columns


def _text(path: Path, settings: Settings) -> str:
    """A mesh file's text. Only comments and names can be other than ASCII."""
    check_lines(path, _LINES_A_VERTEX[path.suffix.casefold()] * settings.max_points, settings)
    return path.read_text("utf-8-sig", "replace")


def _obj(path: Path, settings: Settings) -> io.StringIO:
    # trimesh finds a statement only at the start of a line, before a space.
    text = re.sub(r"\n +", "\n", "\n" + _text(path, settings).replace("\t", " "))
    text = re.sub(r" #.*", "", text)
    check_size(text.count("\nv "), settings)
    return io.StringIO(text)


def _off(path: Path, settings: Settings) -> io.StringIO:
    text = re.sub(r"#.*", "", _text(path, settings))
    counts = re.match(r"\s*(?:[A-Z]*OFF\s*)?(\d+)\s+(\d+).*", text)
    if not counts:
        raise CloudError("it has no OFF header")
    vertices = int(counts[1])
    faces = int(counts[2])
    check_size(vertices, settings)
    check_faces(faces, settings)
    if len(re.findall(r"\n[ \t]*\S", text[counts.end() :])) < vertices + faces:
        raise CloudError(records.CUT_SHORT)
    return io.StringIO(f"OFF\n{vertices} {faces} 0{text[counts.end() :]}")


def _stl(path: Path, settings: Settings) -> io.BytesIO:
    with path.open("rb") as file:
        head = file.read(4 * _STL_HEADER)
        if b"\0" not in head and head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(b"solid"):
            return io.BytesIO(_text(path, settings).encode())
        faces = int.from_bytes(head[_STL_HEADER - 4 : _STL_HEADER], "little")
        check_faces(faces, settings)
        file.seek(0)
        return io.BytesIO(records.read_exactly(file, _STL_HEADER + faces * _STL_FACE))


def _gltf(path: Path, settings: Settings) -> io.BytesIO:
    with path.open("rb") as file:
        size = records.bytes_left(file)
        if path.suffix.casefold() == ".glb":
            (size,) = struct.unpack("<12xI4x", records.read_exactly(file, 20))
        document = json.loads(records.read_exactly(file, size))
    if needed := _COMPRESSIONS & set(document.get("extensionsRequired", ())):
        raise CloudError(f"it is compressed with {needed.pop()}: export it without compression")
    for accessor in document.get("accessors", ()):
        if accessor["type"] == "SCALAR":
            check_faces(accessor["count"] // 3, settings)
        else:
            check_size(accessor["count"], settings)
    return io.BytesIO(path.read_bytes())


_Part = tuple[Any, np.ndarray]  # one of trimesh's geometries, and the 4 x 4 matrix that places it
_Piece = tuple[np.ndarray, np.ndarray | None]  # [n, 3] points, and their [n, 3 or 4] colours to 255


def _sampled(parts: Sequence[_Part], count: int) -> list[_Piece]:
    """`count` points of all the parts' faces, by area. There are none if there is no area."""
    meshes = [(part, matrix) for part, matrix in parts if len(getattr(part, "faces", ()))]
    placed = [trimesh.transform_points(mesh.vertices, matrix) for mesh, matrix in meshes]
    areas = [surfaces.areas(xyz, mesh.faces) for xyz, (mesh, _) in zip(placed, meshes, strict=True)]
    totals = np.array([area.sum() for area in areas])
    if not totals.sum() > 0:
        return []
    rng = np.random.default_rng(0)
    pieces = []
    for n, share in enumerate(rng.multinomial(count, totals / totals.sum())):
        if share:
            mesh = meshes[n][0]
            samples = surfaces.sample(np.asarray(mesh.faces), areas[n], share, rng)
            pieces.append((samples.blend(placed[n]), _colours(mesh.visual, samples)))
    return pieces


def _colours(visual: Any, samples: surfaces.Samples) -> np.ndarray | None:
    if visual.kind == "vertex":
        return samples.blend(visual.vertex_colors)
    if visual.kind == "face":
        return visual.face_colors[samples.triangles]
    if visual.kind != "texture":
        return None
    if "color" in visual.vertex_attributes:  # glTF's vertex colours, beside a material
        return samples.blend(trimesh.visual.to_rgba(visual.vertex_attributes["color"]))
    material = visual.material
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    # An image that trimesh makes up, in place of one that is missing, has no format.
    if image and image.format and visual.uv is not None:
        return trimesh.visual.uv_to_color(samples.blend(visual.uv), image)
    if image:
        return None
    return np.tile(material.main_color, (len(samples.triangles), 1))


def _vertices(parts: Sequence[_Part], settings: Settings) -> list[_Piece]:
    check_size(sum(len(part.vertices) for part, _ in parts), settings)
    pieces = []
    for part, matrix in parts:
        if len(part.vertices):
            coloured = isinstance(part, trimesh.PointCloud) and len(part.colors) == len(part.vertices)
            colours = part.colors if coloured else None
            pieces.append((trimesh.transform_points(part.vertices, matrix), colours))
    return pieces
