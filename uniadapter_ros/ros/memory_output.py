"""The remembered objects as latched topics, made on a thread beside the frames."""

import logging
import threading
import time
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import Remembered
from uniadapter_ros.ros import messages
from uniadapter_ros.ros.inputs import LATCHED
from uniadapter_ros.ros.markers import NAMESPACES, box_and_label
from uniadapter_ros.settings import Settings

_PERIOD = 0.5  # seconds between looks for a change
_RESTS = 50  # times as long as publishing took, since no frame is answered while a message is serialised
_STRETCH = 0.005  # seconds of making messages, after which frames get as long
_MOST_DRAWN = 1000  # of the objects seen last; rviz crawls with more

_log = logging.getLogger(__name__)


class MemoryTopics:
    def __init__(self, node: Node) -> None:
        self.objects = node.create_publisher(Detection3DArray, "~/remembered", LATCHED)
        self.markers = node.create_publisher(MarkerArray, "~/remembered_markers", LATCHED)
        self.clock = node.get_clock()


class _State(NamedTuple):
    """All that the messages depend on."""

    changes: int
    recognizer: Recognizer
    settings: Settings


class _Shown(NamedTuple):
    """An object's messages, which hold while its points and its belief do."""

    surface: Surface
    belief: Belief | None
    detection: Detection3D
    markers: list[Marker]


class MemoryOutput:
    """Publishes the remembered objects when they change, while the node is configured."""

    def __init__(self, topics: MemoryTopics, classifier: Classifier) -> None:
        self._topics = topics
        self._classifier = classifier
        self._shown: dict[str, _Shown] = {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="memory-output", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        classifier = self._classifier
        published: _State | None = None
        pause = 0.0
        while not self._stopped.wait(pause):
            state = _State(classifier.memory.changes, classifier.recognizer, classifier.settings)
            pause = _PERIOD
            if state == published:
                continue
            if published and published.settings != state.settings:
                self._shown = {}
            published = state
            try:
                if self._refresh():
                    pause = max(_PERIOD, _RESTS * self._publish())
            except Exception:
                _log.exception("the remembered objects were not published")

    def _refresh(self) -> bool:
        """Bring the messages up to date. Returns False if the node is stopping."""
        fresh = {}
        rested_at = time.monotonic()
        for remembered, belief in self._classifier.listing:
            shown = self._shown.get(remembered.id)
            if not (shown and shown.surface is remembered.surface and shown.belief is belief):
                shown = self._show(remembered, belief)
            shown.detection.header.stamp = messages.time_of(remembered.stamp)
            fresh[remembered.id] = shown
            if time.monotonic() - rested_at > _STRETCH:
                if self._stopped.wait(_STRETCH):
                    return False
                rested_at = time.monotonic()
        self._shown = fresh
        return True

    def _show(self, remembered: Remembered, belief: Belief | None) -> _Shown:
        prediction = Prediction.remembered(remembered, belief, self._classifier.settings)
        prediction = replace(prediction, results=prediction.results[:1])
        detection = messages.detection(Header(frame_id=remembered.frame), prediction)
        assert prediction.box
        markers = box_and_label(prediction, detection, prediction.box, remembered=True)
        for marker in markers:
            marker.header.frame_id = remembered.frame
            marker.frame_locked = True
        return _Shown(remembered.surface, belief, detection, markers)

    def _publish(self) -> float:
        """Publish both topics. Returns the processor's seconds that it took."""
        began = time.thread_time()
        shown = list(self._shown.values())
        header = Header(stamp=self._topics.clock.now().to_msg(), frame_id=self._classifier.memory.frame or "")
        self._topics.objects.publish(Detection3DArray(header=header, detections=[s.detection for s in shown]))
        markers = list(chain.from_iterable(each.markers for each in shown[-_MOST_DRAWN:]))
        for number, marker in enumerate(markers):
            marker.id = number // len(NAMESPACES)
        # A late subscriber gets only the last message, so each one stands alone.
        self._topics.markers.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))
        return time.thread_time() - began
