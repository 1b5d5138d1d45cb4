"""LAS and LAZ files, read by laspy."""

import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import laspy
import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.formats import records, unpack_laz
from uniadapter_ros.inputs.formats.columns import Columns
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

_COLOURS = ("red", "green", "blue")
_START = struct.Struct("<4s92xII")  # the signature, where the points begin, and the records before them
_LEAST_RECORD = 54  # bytes


def read(path: Path, settings: Settings, names: Sequence[str]) -> Columns:
    with path.open("rb") as file:
        # laspy would look for as many records as the header claims.
        signature, offset, count = _START.unpack(records.read_exactly(file, _START.size))
        if signature != b"LASF" or not count * _LEAST_RECORD <= offset <= path.stat().st_size:
            raise CloudError("its LAS header is missing or damaged")
        file.seek(0)
        header = laspy.LasHeader.read_from(file)
        check_size(header.point_count, settings)
        file.seek(offset)
        size = header.point_count * header.point_format.size
        data = _unpacked(path, size) if header.are_points_compressed else records.read_exactly(file, size)
    array = np.frombuffer(data, header.point_format.dtype())
    points = laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)
    # X, Y and Z are the stored integers; x, y and z have the file's scale and offset.
    fields = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    if not any(np.any(points[name]) for name in _COLOURS if name in fields):  # unset colour is all zero
        fields = [name for name in fields if name not in _COLOURS]
    columns = {name: np.asarray(points[name]) for name in (*"xyz", *fields)}
    return {name: values for name, values in columns.items() if values.ndim == 1}


def _unpacked(path: Path, size: int) -> bytes:
    result = subprocess.run([sys.executable, unpack_laz.__file__, path], capture_output=True, check=False)
    if result.returncode or len(result.stdout) != size:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CloudError(f"the file is damaged or cut short ({cause[:200]})")
    return result.stdout
