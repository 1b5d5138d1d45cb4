"""Writing clouds, transforms and truth as a rosbag2, with no ROS installation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import pack
from uniadapter_ros.inputs.storage.messages import typestore
from uniadapter_ros.inputs.synchroniser import Record

START = 10**9  # a stamp of zero would mean "unstamped"


def _new(kind: str, *values: Any, **fields: Any) -> Any:
    """A message of a type such as `std_msgs/Header`."""
    return typestore().types[kind.replace("/", "/msg/")](*values, **fields)


def _header(stamp: int, frame: str) -> Any:
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def cloud_message(cloud: Cloud, stamp: int, frame: str) -> Any:
    fields, step, data = pack(cloud)
    fields = [_new("sensor_msgs/PointField", **field) for field in fields]
    organised = False
    height = 1
    if cloud.picture is not None and cloud.pixels is None:
        organised = True
        height = len(cloud.picture)
    return _new(
        "sensor_msgs/PointCloud2",
        header=_header(stamp, frame),
        height=height,
        width=len(cloud) // height,
        fields=fields,
        is_bigendian=False,
        point_step=step,
        row_step=len(data) // height,
        data=np.frombuffer(data, np.uint8),
        is_dense=not organised,
    )


def transform_message(pose: Pose, stamp: int, child: str) -> Any:
    turn = _new("geometry_msgs/Quaternion", *Box(pose.translation, pose.rotation, np.zeros(3)).quaternion)
    transform = _new(
        "geometry_msgs/Transform", _new("geometry_msgs/Vector3", *pose.translation.tolist()), turn
    )
    return _new(
        "tf2_msgs/TFMessage",
        [_new("geometry_msgs/TransformStamped", _header(stamp, pose.frame), child, transform)],
    )


def truth_message(objects: Iterable[tuple[str, str, Box]], stamp: int, frame: str) -> Any:
    """A Detection3DArray of each object's id, class name and box."""
    header = _header(stamp, frame)
    detections = []
    for id, name, box in objects:
        position = _new("geometry_msgs/Point", *box.centre.tolist())
        orientation = _new("geometry_msgs/Quaternion", *box.quaternion)
        pose = _new("geometry_msgs/Pose", position, orientation)
        hypothesis = _new("vision_msgs/ObjectHypothesis", name, 1.0)
        result = _new(
            "vision_msgs/ObjectHypothesisWithPose",
            hypothesis,
            _new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
        )
        bbox = _new("vision_msgs/BoundingBox3D", pose, _new("geometry_msgs/Vector3", *box.size.tolist()))
        detections.append(_new("vision_msgs/Detection3D", header, [result], bbox, id))
    return _new("vision_msgs/Detection3DArray", header, detections)


def serialized(message: Any) -> bytes:
    """ROS 2's wire form of a message from any bag, ROS 1's included."""
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


class BagWriter:
    """Writes serialized messages, and opens each topic at its first."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, Any] = {}

    def write(self, topic: str, kind: str, time: int, data: bytes) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                kind,
                typestore=typestore(),
                offered_qos_profiles=_latched() if topic == "/tf_static" else (),
            )
        self._writer.write(self._connections[topic], time, data)


def _latched() -> Sequence[Any]:
    from rosbags import interfaces as qos

    forever = qos.QosTime(0, 0)
    policies = qos.QosHistory.KEEP_LAST, 100, qos.QosReliability.RELIABLE, qos.QosDurability.TRANSIENT_LOCAL
    return [qos.Qos(*policies, forever, forever, qos.QosLiveliness.AUTOMATIC, forever, False)]


@contextmanager
def new_bag(path: Path) -> Iterator[BagWriter]:
    """An MCAP rosbag2 in a new folder. What was written stays readable if the writing is cut short."""
    try:
        writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        writer.open()
    except (WriterError, OSError) as error:
        raise UniAdapterError(f"cannot write the bag {path}: {error}") from error
    try:
        yield BagWriter(writer)
    finally:
        writer.close()


def write_bag(path: Path, records: Iterable[Record]) -> None:
    with new_bag(path) as bag:
        for record in records:
            bag.write(record.topic, record.message.__msgtype__, record.time, serialized(record.message))
