"""Cloud files of every kind, as clouds."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.decode import from_columns
from uniadapter_ros.inputs.formats.columns import with_usual_names
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

# The modules of `formats`. Each is imported, with its library, when a file of its kind is read.
_FORMATS = {
    "pcd": (".pcd",),
    "ply": (".ply",),
    "las": (".las", ".laz"),
    "scans": (".bin",),
    "arrays": (".npy", ".npz"),
    "text": (".xyz", ".xyzrgb", ".xyzn", ".csv", ".tsv", ".txt", ".pts", ".asc"),
    "meshes": (".obj", ".stl", ".off", ".glb", ".gltf"),
}
SUFFIXES = {suffix: module for module, suffixes in _FORMATS.items() for suffix in suffixes}


def read_cloud(path: Path, settings: Settings, names: Sequence[str] = ()) -> Cloud:
    """The measured points of a file. `names` are those of the columns of text, NumPy and .bin files."""
    suffix = path.suffix.casefold()
    try:
        if not path.is_file():
            raise CloudError("there is no such file")
        if suffix not in SUFFIXES:
            raise CloudError(f"not a known kind of cloud file ({', '.join(SUFFIXES)})")
        reader = import_module(f"uniadapter_ros.inputs.formats.{SUFFIXES[suffix]}")
        columns = with_usual_names(reader.read(path, settings, names))
        check_size(max((values.size for values in columns.values()), default=0), settings)
        return from_columns(columns, settings)
    except (UniAdapterError, OSError, ImportError) as error:
        raise CloudError(f"{path}: {error}") from error
    except MemoryError as error:
        raise CloudError(f"{path}: there is not enough memory to read it") from error
    except Exception as error:  # a format's library raises whatever the damage happens to cause
        cause = f"{type(error).__name__}: {error}"
        raise CloudError(f"{path}: the file is damaged or cut short ({cause[:200]})") from error


def cloud_files(folder: Path) -> list[Path]:
    """Every cloud file below a folder, sorted, hidden ones left out."""
    found = [path for path in folder.rglob("*") if path.suffix.casefold() in SUFFIXES and path.is_file()]
    with_gltf = {path.parent for path in found if path.suffix.casefold() == ".gltf"}
    return sorted(
        path
        for path in found
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.stem.casefold() not in ("readme", "license", "notes")
        and not (path.suffix.casefold() == ".bin" and path.parent in with_gltf)  # a glTF file's buffers
    )
