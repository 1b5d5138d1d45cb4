"""From stored bytes to messages, by ROS's standard definitions. A bag's own are never parsed."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.storage.part import MAX_RECORD, Stored
from uniadapter_ros.inputs.topics import CAMERA_INFO


@cache
def typestore() -> Any:
    """ROS 2's standard types, and vision_msgs."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in (Path(__file__).parents[1] / "interfaces" / "vision_msgs" / "msg").glob("*.msg"):
        store.register(get_types_from_msg(path.read_text(), f"vision_msgs/msg/{path.stem}"))
    return store


@cache
def _ros1_typestore() -> Any:
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    return store


def standard_name(kind: str) -> str:
    """`package/msg/Type`, also for ROS 1's and the Python MCAP writer's `package/Type`."""
    if kind.count("/") == 1:
        kind = kind.replace("/", "/msg/")
    return "tf2_msgs/msg/TFMessage" if kind == "tf/msg/tfMessage" else kind


def deserialize(stored: Stored, kind: str) -> Any | None:
    """The message, or None if its bytes are damaged."""
    store = _ros1_typestore() if stored.encoding == "ros1" else typestore()
    if stored.encoding not in ("cdr", "ros1", "") or kind not in store.types:
        raise UniAdapterError(f"cannot read {stored.topic}: it holds {kind} encoded as '{stored.encoding}'")
    data = stored.data
    try:
        if stored.encoding == "ros1":
            return _in_ros2_form(store.deserialize_ros1(data, kind))
        if data.startswith(zstandard.FRAME_HEADER):  # compressed by message; CDR starts with a zero
            if zstandard.frame_content_size(data) > MAX_RECORD:
                return None
            data = zstandard.decompress(data, MAX_RECORD)
        return store.deserialize_cdr(data, kind)
    except Exception:  # the generated readers raise whatever the damage happens to cause
        return None


def _in_ros2_form(message: Any) -> Any:
    """ROS 1 spells CameraInfo's matrices in capitals."""
    if message.__msgtype__ != CAMERA_INFO:
        return message
    fields = {field.name.casefold(): getattr(message, field.name) for field in dataclasses.fields(message)}
    return typestore().types[CAMERA_INFO](**{name: fields[name] for name in fields if name != "__msgtype__"})
