"""The lifecycle node."""

import gc
import logging
import threading
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from vision_msgs.msg import LabelInfo

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.synchroniser import Capture, Record
from uniadapter_ros.ros import diagnostics, launching, messages, parameters
from uniadapter_ros.ros.inputs import LATCHED, SensorInput, check_topics
from uniadapter_ros.ros.memory_output import MemoryTopics
from uniadapter_ros.ros.outputs import Outputs
from uniadapter_ros.ros.pipeline import Pipeline
from uniadapter_ros.ros.serving import Requests
from uniadapter_ros.ros.transform_input import TransformInput
from uniadapter_ros.ros.worker import Worker
from uniadapter_ros.settings import Settings

_MATCH_PERIOD = 0.1  # seconds between looks at who publishes
_REPORT_PERIOD = 1.0  # seconds
_SHUTDOWN_PATIENCE = 1.5  # seconds that a frame under way is given

_log = logging.getLogger(__name__)


class AdapterNode(LifecycleNode):
    """Configuring loads the encoder and the cache; activating starts listening.

    Input, requests, and parameters with transitions each have a callback group, so that a slow
    one holds up neither of the others. `InputFirstExecutor` spins it.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__("uniadapter", **options)
        self.pipeline: Pipeline | None = None
        self.busy = False  # a frame, or the loading of a model, was still under way at shutdown
        self._active: tuple[Worker, SensorInput] | None = None
        self._stopped: list[SensorInput] = []  # for the input thread to close
        self._calibrations: dict[str, Record] = {}
        self._reports_with_answers = 0
        self._switching = threading.Lock()
        self._given = parameters.declare(self)
        self._showing = False
        self._announced: tuple[list[str], float] | None = None
        self._show(Settings().updated(self._given))
        self.add_on_set_parameters_callback(self._on_parameters)

        self.inputs = MutuallyExclusiveCallbackGroup()
        self._transforms = TransformInput(self)
        self._outputs = Outputs(self)
        self._memory_topics = MemoryTopics(self)
        self._label_info = self.create_publisher(LabelInfo, "~/label_info", LATCHED)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._requests = Requests(self, lambda: self.pipeline, self._announce)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # these must tick when sim time does not
        self.create_timer(_MATCH_PERIOD, self._match_publishers, self.inputs, steady)
        self.create_timer(_MATCH_PERIOD, self._transforms.match_publishers, self.inputs, steady)
        self.create_timer(_REPORT_PERIOD, self._report, self.inputs, steady)

    def destroy_node(self) -> None:
        self._transforms.close()
        super().destroy_node()

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            check_topics(self, Settings().updated(self._given))
            self.pipeline = Pipeline(
                self.get_fully_qualified_name(), self._given, self._transforms.tree, self._memory_topics
            )
        except Exception as error:  # rclpy would swallow it without a word
            _log.critical("cannot start: %s", error, exc_info=not isinstance(error, UniAdapterError))
            return TransitionCallbackReturn.FAILURE
        self._show(self.pipeline.classifier.settings)
        self._announce(self.pipeline)
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        assert self.pipeline
        classifier = self.pipeline.classifier
        tree = self._transforms.tree
        worker = Worker(classifier, tree, self.pipeline.recent, self._outputs)

        def receive(capture: Capture) -> None:
            self._transforms.poll()  # what was sent before the cloud is known before it
            worker.inbox.put(capture.points.message, classifier.settings, capture)

        sensor = SensorInput(self, self.inputs, classifier.settings, receive, self._calibrations)
        self._active = worker, sensor
        _log.info("listening on %s", sensor.description)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any, patience: float | None = None) -> TransitionCallbackReturn:
        with self._switching:
            if not self._active:
                return TransitionCallbackReturn.SUCCESS
            worker, sensor = self._active
            self._active = None
            sensor.stop()
            self._stopped.append(sensor)
        self.busy = not worker.stop(patience)
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        if self.pipeline:
            self.busy |= not self.pipeline.close()
            self.pipeline = None
            gc.collect()  # the weights go now, not at some later collection
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        self.on_deactivate(state, patience=_SHUTDOWN_PATIENCE)
        return self.on_cleanup(state)

    on_error = on_shutdown

    def _show(self, settings: Settings) -> None:
        """Make the parameters read as what is in force, defaults and a bundle's settings included."""
        self._showing = True
        self.set_parameters_atomically(parameters.as_parameters(settings))
        self._showing = False

    def _on_parameters(self, proposed: list[Any]) -> SetParametersResult:
        changes = parameters.changes(proposed)
        if changes and not self._showing:
            try:
                Settings().updated(changes)
                if self.pipeline:
                    self.pipeline.update(changes)
                    self._announce(self.pipeline)
            except Exception as error:
                if not isinstance(error, UniAdapterError):
                    _log.exception("cannot set %s", ", ".join(changes))
                return SetParametersResult(successful=False, reason=str(error))
            self._given |= changes
        return SetParametersResult(successful=True)

    def _announce(self, pipeline: Pipeline) -> None:
        """Publish the classes if they have changed."""
        current = pipeline.classifier.classes, pipeline.classifier.settings.min_confidence
        if current == self._announced:
            return
        self._announced = current
        info = messages.label_info(*current)
        info.header.stamp = self.get_clock().now().to_msg()
        self._label_info.publish(info)

    def _match_publishers(self) -> None:
        with self._switching:
            while self._stopped:
                self._stopped.pop().close()
            if self._active and self.pipeline:
                worker, sensor = self._active
                sensor.tick(self.pipeline.classifier.settings)
                worker.inbox.note_publishers(sensor.publishers)

    def _name_view(self, worker: Worker, sensor: SensorInput) -> None:
        """Say once how rviz can show the answers, when transforms have had a second to arrive."""
        if worker.view_frame:
            self._reports_with_answers += 1
            if self._reports_with_answers == 2:
                _log.info("%s", launching.View(worker.view_frame, sensor.reliable).line)

    def _report(self) -> None:
        pipeline = self.pipeline  # read once, since a transition on another thread may clear them
        active = self._active
        if pipeline and active:
            worker, sensor = active
            if silence := sensor.silence():
                _log.warning("%s", silence)
            self._name_view(worker, sensor)
            status = pipeline.health.report(pipeline.store.problem, worker.fault, silence or worker.warning)
            status.values += sensor.values()
        else:
            status = diagnostics.status(self.get_fully_qualified_name(), DiagnosticStatus.WARN, "not active")
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)
