"""Cloud files: PCD, PLY, text, NumPy and meshes."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.planes import open3d
from uniadapter_ros.inputs.decode import from_columns
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.inputs.text import name_columns, read_columns
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.tables import read_text

_TEXT = (".xyz", ".xyzrgb", ".xyzn", ".csv", ".tsv", ".txt", ".pts", ".asc")
_MESHES = (".obj", ".stl", ".off", ".glb", ".gltf")
SUFFIXES = (".pcd", ".ply", ".npy", ".npz", *_TEXT, *_MESHES)
_MESH_POINTS = 10_000


def read_cloud(path: Path, settings: Settings) -> Cloud:
    """The measured points of a file. A mesh's surface is sampled."""
    suffix = path.suffix.casefold()
    try:
        if not path.is_file():
            raise CloudError("there is no such file")
        if suffix not in SUFFIXES:
            raise CloudError(f"not a known kind of cloud file ({', '.join(SUFFIXES)})")
        if suffix in _TEXT:
            columns = read_columns(read_text(path), settings)
        elif suffix in (".npy", ".npz"):
            columns = _numpy(path, settings)
        else:
            columns = _open3d(path, suffix, settings)
        return from_columns(columns, settings)
    except (UniAdapterError, OSError) as error:
        raise CloudError(f"{path}: {error}") from error


def cloud_files(folder: Path) -> list[Path]:
    """Every cloud file below a folder, sorted, hidden ones left out."""
    found = (path for path in folder.rglob("*") if path.suffix.casefold() in SUFFIXES and path.is_file())
    visible = (
        path
        for path in found
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    return sorted(path for path in visible if path.stem.casefold() not in ("readme", "license", "notes"))


def _numpy(path: Path, settings: Settings) -> dict[str, np.ndarray]:

    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(array, np.ndarray):
            with array as archive:
                key = next((k for k in ("points", "xyz") if k in archive), archive.files[0])
                array = archive[key]
                colours = [archive[k] for k in ("rgb", "colors") if k in archive]
                if colours and colours[0].shape == array.shape:
                    array = np.concatenate([array, unit_colours(colours[0])], -1)
    except (ValueError, EOFError, IndexError, BadZipFile) as error:
        raise CloudError("not a NumPy file of numbers (pickled objects are not loaded)") from error
    if array.dtype.names:
        check_size(array.size, settings)
        return {
            name.casefold(): array[name] for name in array.dtype.names if array[name].shape == array.shape
        }
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise CloudError(f"expected [n, 3] or [n, 6] numbers, not {array.dtype} {list(array.shape)}")
    check_size(len(array), settings)
    return name_columns(array)


def _open3d(path: Path, suffix: str, settings: Settings) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        header = file.read(8192).partition(b"end_header")[0]
    if suffix in _MESHES or re.search(rb"element face +[1-9]", header):
        return _sampled_mesh(path)
    declared = re.search(rb"^(?:POINTS|element vertex) +(\d+)", header, re.MULTILINE)
    if not declared:
        raise CloudError(f"it has no {suffix[1:].upper()} header")
    check_size(count := int(declared[1]), settings)
    if not count:
        return dict.fromkeys("xyz", np.zeros(0))
    # Open3D fills the missing rows of a text PCD with whatever was in memory, and says nothing.
    if fields := re.search(rb"^FIELDS(.*)(?s:.*)^DATA ascii", header, re.MULTILINE):
        rows = path.read_bytes()[fields.end() :].splitlines()
        if sum(len(row.split()) >= len(fields[1].split()) for row in rows) < count:
            raise CloudError("the file is cut short")
    cloud = _read_with(open3d().t.io.read_point_cloud, path, suffix[1:])
    attributes = {name: value.numpy() for name, value in cloud.point.items()}
    if len(attributes.get("positions", ())) != count:
        raise CloudError("the file is damaged, cut short or has no x, y and z")
    columns = dict(zip("xyz", attributes.pop("positions").T, strict=True))
    columns |= zip("rgb", attributes.pop("colors", np.zeros((0, 0))).T, strict=False)
    return columns | {name.casefold(): values[:, 0] for name, values in attributes.items()}


def _sampled_mesh(path: Path) -> dict[str, np.ndarray]:
    mesh = _read_with(open3d().io.read_triangle_mesh, path)
    corners = np.asarray(mesh.triangles)
    if (
        not corners.size
        or not 0 <= corners.min() <= corners.max() < len(mesh.vertices)
        or not mesh.get_surface_area() > 0
    ):
        raise CloudError("the mesh is damaged or has no surface")
    open3d().utility.random.seed(0)
    sampled = mesh.sample_points_uniformly(_MESH_POINTS)
    colours = [*np.asarray(sampled.colors).T] if sampled.has_colors() else []
    return dict(zip("xyzrgb", [*np.asarray(sampled.points).T, *colours], strict=False))


def _read_with(reader: Callable[..., Any], path: Path, *options: str) -> Any:
    """Open3D reports a failed read only by printing, and returns what it has."""
    utility, printed = open3d().utility, io.StringIO()
    try:
        with utility.VerbosityContextManager(utility.VerbosityLevel.Warning), redirect_stdout(printed):
            result = reader(str(path), *options)
    except (RuntimeError, IndexError) as error:
        raise CloudError("the file is damaged or cut short") from error
    if "failed" in printed.getvalue():
        raise CloudError("the file is damaged or cut short")
    return result
