"""The thread that turns frames into detections, away from the executor."""

import logging
import threading
import time

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.captures import read_capture
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.transforms import TRANSFORM_WAIT, TransformTree
from uniadapter_ros.ros.inbox import Delivery, Inbox
from uniadapter_ros.ros.outputs import Outputs
from uniadapter_ros.ros.recent import Recent

_log = logging.getLogger(__name__)


class Worker:
    """Runs from activation to deactivation. Whatever goes wrong costs one frame."""

    def __init__(self, classifier: Classifier, tree: TransformTree, recent: Recent, outputs: Outputs) -> None:
        self.inbox = Inbox(classifier.counters)
        self.fault = ""  # the latest, for diagnostics
        self.warning = ""  # of the latest frame
        self.view_frame: str | None = None  # a fixed frame in which rviz can show the latest answer
        self._classifier = classifier
        self._tree = tree
        self._recent = recent
        self._outputs = outputs
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        self._thread.start()

    def stop(self, patience: float | None = None) -> bool:
        """Returns whether the work under way was finished within `patience` seconds."""
        self.inbox.close()
        self._thread.join(patience)
        self._stopped = True
        self._outputs.clear()
        return not self._thread.is_alive() and self._classifier.close(patience)

    def _run(self) -> None:
        while delivery := self.inbox.take(self._classifier.settings):
            self._process(delivery)
            self.inbox.note_answered()

    def _process(self, delivery: Delivery) -> None:
        classifier = self._classifier
        counters = classifier.counters
        remaining = len(delivery.messages)
        try:
            with counters.timing("decode"):
                frame, errors = read_capture(
                    delivery.messages,
                    delivery.capture,
                    self._tree,
                    classifier.settings,
                    wait=TRANSFORM_WAIT,
                    continues=delivery.continues,
                )
            remaining -= len(errors)
            for error in errors:
                self._report(error, 1)
            if frame is None:
                return
            into = self._into_target(frame)
            scene = classifier.find(frame)
            predictions = classifier.follow(scene, hurry=self._is_time_to_answer)
            self.inbox.note_answered()
            self._recent.add(frame, predictions, into)
            if self._stopped:
                return
            with counters.timing("publish"):
                self._outputs.publish(scene, predictions, classifier.classes, into)
        except Exception as error:
            self._report(error, remaining)
            return
        counters.counts.update(answered=remaining, frames=1, objects=len(predictions))
        counters.seconds["total"].append(time.monotonic() - delivery.arrived)
        self.warning = scene.warning or frame.warning
        self.view_frame = frame.pose.frame if frame.pose and not frame.warning else frame.frame_id
        if self.warning:
            _log.warning("%s", self.warning)
        for problem in {prediction.observation.problem for prediction in predictions} - {""}:
            _log.warning("%s", f"an object is unknown: {problem}")

    def _is_time_to_answer(self) -> bool:
        """A stream's tracks take slow evidence up later. With no tracks, a frame is its only chance."""
        return self.inbox.has_more() or (self.inbox.is_stream() and self._classifier.settings.tracking)

    def _into_target(self, frame: Frame) -> Pose | None:
        """A frame that cannot be given in `target_frame` is refused, or a gripper would go astray."""
        target = self._classifier.settings.target_frame
        if not target:
            return None
        try:
            return self._tree.between(frame.frame_id, target, frame.stamp, TRANSFORM_WAIT)
        except CloudError as error:
            raise CloudError(f"target_frame: {error}") from error

    def _report(self, error: Exception, lost: int) -> None:
        refused = isinstance(error, CloudError)
        self._classifier.counters.counts["refused" if refused else "failed"] += lost
        self.fault = f"cloud refused: {error}" if refused else f"frame lost: {error}"
        _log.error("%s", self.fault, exc_info=None if isinstance(error, UniAdapterError) else error)
