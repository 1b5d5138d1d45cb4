"""The node's services, and the topics on which it is asked and answers."""

import json
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3D, Detection3DArray

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.ros import diagnostics, messages
from uniadapter_ros.ros.pipeline import Pipeline
from uniadapter_ros.ros.teaching import Lesson, name_in

Request = Callable[[Pipeline], str | None]  # it returns its outcome, or None if that comes later

_SERVICES: dict[str, Request] = {
    "reset_cache": lambda pipeline: pipeline.store.reset(),
    "undo_reset": lambda pipeline: pipeline.store.undo_reset(),
    "save_cache": lambda pipeline: pipeline.store.save(),
    "load_cache": lambda pipeline: pipeline.store.load(),
    "clear_objects": lambda pipeline: pipeline.store.clear_objects(),
    "reset_tracks": Pipeline.reset_tracks,
    "list_taught": lambda pipeline: json.dumps(pipeline.classifier.taught(), ensure_ascii=False),
}
_TICK = 0.1  # seconds

_log = logging.getLogger(__name__)


class Requests:
    """Serves requests, one at a time. `current` gives the pipeline, and `changed` hears of each request."""

    def __init__(
        self, node: Node, current: Callable[[], Pipeline | None], changed: Callable[[Pipeline], None]
    ) -> None:
        self._current = current
        self._changed = changed
        self._clock = node.get_clock()
        self._searched_at = 0
        self._teach_results = node.create_publisher(DiagnosticStatus, "~/teach_result", 10)
        self._search_results = node.create_publisher(DiagnosticStatus, "~/search_result", 10)
        self._found = node.create_publisher(Detection3DArray, "~/found", 10)
        group = MutuallyExclusiveCallbackGroup()
        for name, request in _SERVICES.items():
            node.create_service(Trigger, f"~/{name}", partial(self._serve, request), callback_group=group)
        for kind, name, callback in (
            (Detection3D, "teach", self._teach),
            (KeyValue, "rename", self._rename),
            (String, "forget", self._forget),
            (String, "search", self._search),
        ):
            node.create_subscription(kind, f"~/{name}", callback, 100, callback_group=group)
        node.create_timer(_TICK, self._tick, group, Clock(clock_type=ClockType.STEADY_TIME))

    def _serve(self, request: Request, _: Any, response: Any) -> Any:
        response.success, response.message = self._attempt(request)
        return response

    def _teach(self, detection: Any) -> None:
        self._learn("teach", name_in(detection), lambda pipeline: pipeline.teaching.teach(detection))

    def _rename(self, pair: Any) -> None:
        self._learn("rename", pair.key, lambda pipeline: pipeline.teaching.rename(pair))

    def _forget(self, text: Any) -> None:
        self._learn("forget", text.data, lambda pipeline: pipeline.teaching.forget(text))

    def _learn(self, name: str, subject: str, request: Request) -> None:
        done, outcome = self._attempt(request)
        if outcome is not None:
            self._teach_results.publish(_result(name, done, outcome, {"request": subject}))

    def _search(self, text: Any) -> None:
        """Every request gets an array, and then a result that names it by its stamp."""
        # No two share a stamp, even while simulated time stands still.
        self._searched_at = max(self._clock.now().nanoseconds, self._searched_at + 1)
        array = Detection3DArray(header=Header(stamp=messages.time_of(self._searched_at)))
        matches: list[float | None] = []

        def search(pipeline: Pipeline) -> str:
            found = pipeline.search(text.data)
            array.header.frame_id = pipeline.classifier.memory.frame or ""
            array.detections = [messages.detection(array.header, prediction) for prediction in found]
            matches.extend(prediction.match for prediction in found)
            return f"{len(found)} remembered object(s) match '{text.data}'"

        done, outcome = self._attempt(search)
        self._found.publish(array)
        values = {"request": text.data, "stamp": stamp_of(array), "matches": json.dumps(matches)}
        self._search_results.publish(_result("search", done, outcome or "", values))

    def _tick(self) -> None:
        if pipeline := self._current():
            for lesson in pipeline.teaching.due():
                self._learn("teach", lesson.name, partial(_end_lesson, lesson))
            pipeline.store.tick()
            self._changed(pipeline)  # it may have taken in examples

    def _attempt(self, request: Request) -> tuple[bool, str | None]:
        if not (pipeline := self._current()):
            return False, "the node is not configured"
        before = pipeline.classifier.recognizer
        try:
            outcome = request(pipeline)
        except Exception as error:
            _log.error("%s", error, exc_info=not isinstance(error, UniAdapterError))
            return False, str(error)
        finally:
            self._changed(pipeline)
        if outcome and pipeline.classifier.recognizer is not before:
            _log.info("%s", outcome)
        return True, outcome


def _end_lesson(lesson: Lesson, pipeline: Pipeline) -> str:
    return pipeline.teaching.end(lesson)


def _result(name: str, done: bool, outcome: str, values: Mapping[str, object]) -> DiagnosticStatus:
    return diagnostics.status(name, DiagnosticStatus.OK if done else DiagnosticStatus.ERROR, outcome, values)
