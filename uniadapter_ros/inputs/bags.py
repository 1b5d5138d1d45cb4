"""Reading rosbag2 and ROS 1 bags as streams, with no ROS installation."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.inputs.bursts import Bursts
from uniadapter_ros.inputs.frames import Frame, read_frame
from uniadapter_ros.inputs.transforms import TRANSFORM_WAIT, TransformTree
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.tables import read_text

CLOUD = "sensor_msgs/msg/PointCloud2"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
_SUFFIXES = (".bag", ".mcap", ".db3")


@cache
def typestore() -> Any:
    """ROS 2's standard types, and vision_msgs."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in (Path(__file__).parent / "interfaces" / "vision_msgs" / "msg").glob("*.msg"):
        store.register(get_types_from_msg(path.read_text(), f"vision_msgs/msg/{path.stem}"))
    return store


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").exists() or any(file.suffix in _SUFFIXES for file in path.iterdir())
    return path.suffix in (*_SUFFIXES, ".zstd") or path.name == "metadata.yaml"


@dataclass(frozen=True)
class Record:
    """A message, and when it was recorded, in nanoseconds."""

    topic: str
    time: int
    message: Any


@dataclass(frozen=True)
class Moment:
    """The cloud messages of one frame, after the transforms that the node would have by then."""

    transforms: list[Record]
    clouds: list[Record]

    def read(
        self, tree: TransformTree, settings: Settings, truth_field: str = ""
    ) -> tuple[Frame | None, list[CloudError]]:
        """The frame, unless it is refused, and the errors that the node would log."""
        for record in self.transforms:
            tree.add(record.message.transforms, static=record.topic == "/tf_static")
        return read_frame([record.message for record in self.clouds], tree, settings, truth_field=truth_field)


class Bag:
    """A bag given as its folder or as one of its files."""

    def __init__(self, path: Path) -> None:
        metadata = path.parent / "metadata.yaml"
        described = metadata.is_file() and path.name in read_text(metadata)
        # Only the metadata says how a file or its messages are compressed.
        if path == metadata or (described and "zstd" in read_text(metadata)):
            path = path.parent
        self.path, self._paths = path, [path]
        if path.is_dir() and not (path / "metadata.yaml").exists():  # as after a recorder's crash
            self._paths = sorted(file for file in path.iterdir() if file.suffix in _SUFFIXES)
        with self._reader() as reader:
            self.types: dict[str, str] = {c.topic: c.msgtype for c in reader.connections}
            self.counts: dict[str, int] = {topic: info.msgcount for topic, info in reader.topics.items()}

    def topic_of(self, kind: str, wanted: str | None, option: str) -> str:
        """The wanted topic, or else the only one of this type."""
        found = [
            t
            for t, k in self.types.items()
            if k == kind and (not wanted or t.strip("/") == wanted.strip("/"))
        ]
        if len(found) == 1:
            return found[0]
        problem = (
            f"several {kind} topics: choose one with {option}" if found else f"no {kind} topic {wanted or ''}"
        )
        listing = "".join(
            f"\n  {topic}  {k}  ({self.counts[topic]} messages)" for topic, k in sorted(self.types.items())
        )
        raise UniAdapterError(f"{self.path} has {problem.strip()}. Its topics are:{listing or ' none'}")

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """These topics' messages, in recorded order."""
        if not any(topic in self.types for topic in topics):
            return
        with self._reader() as reader:
            for connection, time, data in reader.messages(
                [c for c in reader.connections if c.topic in topics]
            ):
                yield Record(connection.topic, time, reader.deserialize(data, connection.msgtype))

    def moments(self, topic: str, settings: Settings) -> Iterator[Moment]:
        """The frames of a cloud topic. Static transforms all come first, as they are latched."""
        transforms, moving = list(self.records(["/tf_static"])), self.records(["/tf"])
        upcoming = next(moving, None)
        for clouds in self._bursts(topic, settings):
            while upcoming and upcoming.time <= clouds[-1].time + TRANSFORM_WAIT * 1e9:
                if upcoming.time > clouds[0].time - 10e9:  # older ones would be forgotten anyway
                    transforms.append(upcoming)
                upcoming = next(moving, None)
            yield Moment(transforms, clouds)
            transforms = []

    def _bursts(self, topic: str, settings: Settings) -> Iterator[list[Record]]:
        bursts, frame = Bursts(), list[Record]()
        for record in self.records([topic]):
            if not bursts.joins(record.message, record.time / 1e9, settings) and frame:
                yield frame
                frame = []
            frame.append(record)
        if frame:
            yield frame

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        try:
            with AnyReader(self._paths, default_typestore=typestore()) as reader:
                yield reader
        except Exception as error:  # each storage and compression library has its own
            raise UniAdapterError(
                f"cannot read the bag {self.path}: {error or type(error).__name__}"
            ) from error
