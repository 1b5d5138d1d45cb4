"""PointCloud2 -> Cloud, for rclpy's messages and a bag's alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import ID_FIELDS, Cloud, unit_colours
from uniadapter_ros.inputs.colours import eight_bits
from uniadapter_ros.inputs.limits import check_size
from uniadapter_ros.settings import Settings

# sensor_msgs/PointField.datatype
DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
_DATATYPE_OF = {kind: datatype for datatype, kind in DATATYPES.items()}
_GLANCED = 256  # points whose ids tell whether a message holds one object


def stamp_of(message: Any) -> int:
    """The header's stamp, in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def id_field_among(names: Sequence[str], settings: Settings) -> str | None:
    """The name, among these lower-case field names, of the one that holds object ids."""
    wanted = settings.id_field.casefold()
    if wanted == "none" or settings.segment:
        return None
    if wanted in ("auto", ""):
        return next((name for name in ID_FIELDS if name in names), None)
    return wanted


def decode(message: Any, settings: Settings, truth_field: str = "") -> Cloud:
    """The measured points of a message, which is left untouched."""
    count = message.width * message.height
    check_size(count, settings)
    if not count:
        return Cloud(np.zeros((0, 3)))
    return from_columns(_columns(message), settings, truth_field)


def holds_one_object(message: Any, settings: Settings) -> bool:
    """A quick look, at a few points' ids, for whether a message may be part of a burst."""
    name = id_field_among([field.name.casefold() for field in message.fields], settings)
    if name is None or not message.width * message.height:
        return not settings.segment
    try:
        ids = _columns(message)[name]
    except (CloudError, KeyError):
        return True  # `decode` will say what is wrong
    return len(np.unique(ids.flat[np.linspace(0, ids.size - 1, _GLANCED).astype(int)])) == 1


def _columns(message: Any) -> dict[str, np.ndarray]:
    """Each field as a [height, width] view into the message's data."""
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * message.point_step
    # Some publishers leave row_step 0 or give the whole size; then the rows are simply packed.
    packed = len(data) == row_bytes * message.height or message.row_step < row_bytes or message.height == 1
    row_step = row_bytes if packed else message.row_step
    if len(data) < (needed := row_step * (message.height - 1) + row_bytes):
        raise CloudError(f"data is too short: {len(data)} bytes, where width, height and steps need {needed}")
    columns = {}
    byte_order = ">" if message.is_bigendian else "<"
    grid = (message.height, message.width)
    strides = (row_step, message.point_step)
    for field in reversed(message.fields):  # of two fields with one name, the first counts
        if field.datatype not in DATATYPES:
            continue
        dtype = np.dtype(byte_order + DATATYPES[field.datatype])
        if field.offset + dtype.itemsize <= message.point_step:
            columns[field.name.casefold()] = np.ndarray(grid, dtype, data, field.offset, strides)
        elif field.count or field.name in ("x", "y", "z"):
            raise CloudError(
                f"field '{field.name}' at offset {field.offset} lies past point_step {message.point_step}"
            )
    return columns


def from_columns(columns: Mapping[str, np.ndarray], settings: Settings, truth_field: str = "") -> Cloud:
    """The measured points of equally shaped arrays, keyed by lower-case field name.

    Arrays of [height, width] make an organised cloud.
    """

    def column(name: str) -> np.ndarray:
        if name not in columns:
            raise CloudError(
                f"the cloud has no numeric field '{name}'; it has: {', '.join(sorted(columns)) or 'none'}"
            )
        return columns[name].astype(columns[name].dtype.newbyteorder("="), order="C").reshape(-1)

    with np.errstate(invalid="ignore"):  # signalling NaNs
        axes = [column(name) for name in "xyz"]
        xyz = np.stack(axes, 1).astype(np.result_type(np.float32, *axes), copy=False)
    rgb = None
    if name := next((n for n in ("rgb", "rgba") if n in columns and columns[n].itemsize == 4), ""):
        packed = column(name).view(np.uint32).astype("<u4", copy=False)
        rgb = packed.view(np.uint8).reshape(-1, 4)[:, 2::-1]  # the bytes are blue, green, red, alpha
    for names in (("r", "g", "b"), ("red", "green", "blue")):
        if rgb is None and all(name in columns for name in names):
            rgb = unit_colours(np.stack([column(name) for name in names], 1))
    id_field = id_field_among(list(columns), settings)
    ids = column(id_field) if id_field else None
    truth = column(truth_field.casefold()) if truth_field else None
    if len(grid := columns["x"].shape) == 2:  # organised: its colours are a picture
        xyz = xyz.reshape(*grid, 3)
        if rgb is not None:
            rgb = rgb.reshape(*grid, 3)
    return Cloud(xyz, rgb, ids, id_field or "", truth).measured()


def pack(
    cloud: Cloud, more: Mapping[str, np.ndarray] | None = None
) -> tuple[list[dict[str, Any]], int, bytes]:
    """The fields, point step and data of a little-endian PointCloud2 that holds `cloud`.

    `more` are further fields of [n] whole numbers.
    """
    columns = dict(zip("xyz", cloud.xyz.T.astype("<f4"), strict=True))
    if cloud.rgb is not None:
        channels = eight_bits(cloud.rgb).astype("<u4")
        columns["rgb"] = (channels[:, 0] << 16 | channels[:, 1] << 8 | channels[:, 2]).view("<f4")
    if cloud.ids is not None:
        columns[cloud.id_field or ID_FIELDS[0]] = cloud.ids.astype("<i4")
    columns |= {name: values.astype("<i4") for name, values in (more or {}).items()}
    fields = [
        {"name": name, "offset": 4 * n, "datatype": _DATATYPE_OF[values.dtype.str[1:]], "count": 1}
        for n, (name, values) in enumerate(columns.items())
    ]
    return fields, 4 * len(fields), np.stack([v.view("<u4") for v in columns.values()], 1).tobytes()
