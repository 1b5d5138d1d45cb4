"""Reading rosbag2 and ROS 1 bags as streams, with no ROS installation."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.inputs.bursts import Bursts
from uniadapter_ros.inputs.captures import read_capture
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.storage.folder import METADATA, BagFiles, is_part
from uniadapter_ros.inputs.storage.messages import deserialize, standard_name, typestore
from uniadapter_ros.inputs.storage.part import Part, in_recorded_order
from uniadapter_ros.inputs.synchroniser import Capture, Record, Synchroniser
from uniadapter_ros.inputs.topics import CALIBRATIONS, CLOUD, Role, Topics, lead_of
from uniadapter_ros.inputs.transforms import TRANSFORM_WAIT, TransformTree
from uniadapter_ros.settings import Settings

__all__ = ["CLOUD", "DETECTIONS", "TRANSFORMS", "Bag", "Moment", "Record", "is_bag", "typestore"]

DETECTIONS = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
_HISTORY = 10 * 10**9  # nanoseconds; transforms recorded longer before a cloud would be forgotten anyway

_log = logging.getLogger(__name__)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / METADATA).exists() or any(map(is_part, path.iterdir()))
    return is_part(path) or path.name == METADATA


@dataclass(frozen=True)
class Moment:
    """The messages of one frame, after the transforms that the node would have by then."""

    transforms: list[Record]
    captures: list[Capture]  # several only in a burst

    @property
    def clouds(self) -> list[Record]:
        """Its clouds, or its depth image."""
        return [capture.points for capture in self.captures]

    def read(
        self, tree: TransformTree, settings: Settings, truth_field: str = ""
    ) -> tuple[Frame | None, list[CloudError]]:
        """The frame, unless it is refused, and the errors that the node would log."""
        for record in self.transforms:
            tree.add(record.message.transforms, static=record.topic == "/tf_static")
        messages = [record.message for record in self.clouds]
        return read_capture(messages, self.captures[0], tree, settings, truth_field=truth_field)


class Bag:
    """A bag given as its folder or as one of its files.

    Every whole message of a damaged bag is read. What was lost is logged, and listed in `problems`.
    `transform_topics` are used instead of the `tf` and `tf_static` nearest to the clouds' namespace.
    """

    def __init__(self, path: Path, transform_topics: Sequence[str] = ()) -> None:
        self.path = path.parent if path.name == METADATA else path
        self.problems: list[str] = []
        self._report = _reporter(self.path, self.problems)
        try:
            self._files = BagFiles(self.path, self._report)
        except (UniAdapterError, OSError) as error:
            raise UniAdapterError(f"cannot read the bag {self.path}: {error}") from error
        self.types = _types(self._files.parts)
        self.counts = sum((part.counts for part in self._files.parts), Counter[str]())
        if missing := self._files.stated - self.counts:
            listing = ", ".join(f"{count:,} of {topic}" for topic, count in sorted(missing.items()))
            self._report(f"its files lack messages that {METADATA} counts: {listing}")
        self._chosen = [self.topic_of(TRANSFORMS, topic, "--tf") for topic in transform_topics]

    def topic_of(self, kinds: str | Sequence[str], wanted: str | None, option: str) -> str:
        """The wanted topic, or else the only one of this type, or of these."""
        kinds = [kinds] if isinstance(kinds, str) else kinds
        found = [topic for topic, kind in self.types.items() if kind in kinds]
        if wanted:
            found = [topic for topic in found if topic.strip("/") == wanted.strip("/")]
        if len(found) == 1:
            return found[0]
        kind = " or ".join(kinds)
        if found:
            raise self.refusal(f"several {kind} topics: choose one with {option}")
        if wanted:
            raise self.refusal(f"no {kind} topic {wanted} for {option}")
        raise self.refusal(f"no {kind} topic")

    def refusal(self, problem: str) -> UniAdapterError:
        """An error that says what the bag has or lacks, and lists its topics."""
        listing = "".join(
            f"\n  {topic}  {k}  ({self.counts[topic]} messages)" for topic, k in sorted(self.types.items())
        )
        return UniAdapterError(f"{self.path} has {problem}. Its topics are:{listing or ' none'}")

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """These topics' messages, in recorded order."""
        return self._records(self._files.parts, topics)

    def moments(self, topics: str | Topics, settings: Settings) -> Iterator[Moment]:
        """The frames of a cloud topic, or of a camera's topics.

        Static transforms all come first, as they are latched. Whatever their topics in the bag, transforms
        are given as `/tf` and `/tf_static`.
        """
        topics = {Role.CLOUD: topics} if isinstance(topics, str) else topics
        topic = topics.get(Role.CLOUD) or topics[Role.DEPTH]
        parts = [*self._files.earlier_parts(), *self._files.parts]
        static = self._records(parts, self._transform_topics(parts, topic, static=True))
        transforms = [replace(record, topic="/tf_static") for record in static]
        moving = self.records(self._transform_topics(self._files.parts, topic, static=False))
        upcoming = next(moving, None)
        for captures in _bursts(self._captures(parts, topics, settings), settings):
            while upcoming and upcoming.time <= captures[-1].points.time + TRANSFORM_WAIT * 1e9:
                if upcoming.time > captures[0].points.time - _HISTORY:
                    transforms.append(replace(upcoming, topic="/tf"))
                upcoming = next(moving, None)
            yield Moment(transforms, captures)
            transforms = []

    def _records(self, parts: Sequence[Part], topics: Collection[str]) -> Iterator[Record]:
        types = _types(parts)
        read = Counter[str]()
        for stored in in_recorded_order(run for part in parts for run in part.runs(topics)):
            if (message := deserialize(stored, types[stored.topic])) is not None:
                read[stored.topic] += 1
                yield Record(stored.topic, stored.time, message)
        for topic in topics:
            count = sum(part.counts[topic] for part in parts)
            if read[topic] < count:
                self._report(f"{count - read[topic]:,} of the {count:,} messages of {topic} are damaged")

    def _transform_topics(self, parts: Sequence[Part], cloud_topic: str, static: bool) -> list[str]:
        """The topics chosen; or the one in the nearest namespace around the clouds; or the only one."""
        if self._chosen:
            return [topic for topic in self._chosen if topic.endswith("static") == static]
        name = "tf_static" if static else "tf"
        namespaces = {
            topic: f"/{topic.strip('/')}".removesuffix(name)
            for topic, kind in _types(parts).items()
            if kind == TRANSFORMS and topic.rpartition("/")[2] == name and any(p.counts[topic] for p in parts)
        }
        around = [
            t for t, namespace in namespaces.items() if f"/{cloud_topic.strip('/')}".startswith(namespace)
        ]
        if len(around) > 1:
            around = [max(around, key=len)]
            _log.info("using %s of %s; --tf chooses others", around[0], ", ".join(namespaces))
        if around or not namespaces:
            return around
        if len(namespaces) == 1:
            _log.info("using the transforms of %s", *namespaces)
            return list(namespaces)
        self._report(
            f"no {name} lies in the namespace of {cloud_topic}: choose from {', '.join(namespaces)} with --tf"
        )
        return []

    def _captures(self, parts: Sequence[Part], topics: Topics, settings: Settings) -> Iterator[Capture]:
        """The captures that the node would make if each first CameraInfo were latched."""
        if Role.DEPTH in topics:
            _log.info("using %s", ", ".join(f"{name} as {role.setting}" for role, name in topics.items()))
        synchroniser = Synchroniser(topics)
        for role in topics.keys() & CALIBRATIONS.values():
            if first := next(self._records(parts, [topics[role]]), None):
                synchroniser.add(role, first)
        colourless = 0
        for capture in self._joined(synchroniser, settings.stamp_tolerance):
            if Role.COLOUR in topics and Role.COLOUR not in capture.records:
                colourless += 1
            yield capture
        lead = topics[lead_of(topics)]
        needed = Role.DEPTH_INFO if synchroniser.lead is Role.DEPTH else Role.DEPTH
        for role, count in {needed: synchroniser.lost, Role.COLOUR: colourless}.items():
            if count and role in topics:
                self._report(
                    f"{count:,} messages of {lead} have none on {topics[role]} within stamp_tolerance"
                )

    def _joined(self, synchroniser: Synchroniser, tolerance: float) -> Iterator[Capture]:
        for record in self.records(set(synchroniser.topics.values())):
            yield from synchroniser.take(record.time, tolerance)  # those whose wait was over before it came
            for role, topic in synchroniser.topics.items():
                if topic == record.topic:
                    synchroniser.add(role, record)
            yield from synchroniser.take(record.time, tolerance)
        yield from synchroniser.take(math.inf, tolerance)


def _bursts(captures: Iterator[Capture], settings: Settings) -> Iterator[list[Capture]]:
    """The captures of each frame."""
    bursts = Bursts()
    frame: list[Capture] = []
    for capture in captures:
        cloud = capture.records.get(Role.CLOUD)
        joins = cloud is not None and bursts.joins(cloud.message, cloud.time / 1e9, settings)
        if frame and not joins:
            yield frame
            frame = []
        frame.append(capture)
    if frame:
        yield frame


def _types(parts: Sequence[Part]) -> dict[str, str]:
    return {topic: standard_name(kind) for part in parts for topic, kind in part.types.items()}


def _reporter(path: Path, problems: list[str]) -> Callable[[str], None]:
    """Logs and lists each problem once. It holds no bag, so that a bag's scratch files go with it."""

    def report(problem: str) -> None:
        problem = f"the bag {path}: {problem}"
        if problem not in problems:
            problems.append(problem)
            _log.warning("%s", problem)

    return report
