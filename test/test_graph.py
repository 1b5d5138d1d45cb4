"""The node in a busy graph: floods of transforms, bad messages, clocks, and its executor."""

import logging
import threading

import numpy as np
import pytest

pytest.importorskip("rclpy")

import psutil
from diagnostic_msgs.msg import DiagnosticStatus
from probe import labels, ros_cloud
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from support import shape
from tf2_msgs.msg import TFMessage

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.recording import serialized, transform_message
from uniadapter_ros.ros.executor import InputFirstExecutor
from uniadapter_ros.ros.node import AdapterNode

pytestmark = pytest.mark.full
SECOND = 10**9
TILTED = Pose(Rotation.from_euler("y", 2.2).as_matrix(), np.zeros(3), "odom")
SEEN = shape("chair", at=(2, 0, 0)) @ TILTED.rotation


def test_a_bare_y_is_the_y_axis(graph, shared):
    lying = shape("chair")[:, [1, 2, 0]]
    for arguments in ("--params-file", str(shared / "cases/params/params_up_y.yaml")), ("-p", "up:=y"):
        node = graph.start(*arguments, encoder="builtin")
        graph.connect()
        assert labels(graph.ask(lying, "camera")) == ["chair"]
        assert "no transform" not in graph.log()
        graph.stop(node)


def test_other_text_that_ros_misreads_is_refused_with_the_cure(graph):
    assert graph.start(ready=False, id_field="n").wait(120) == 1
    assert "id_field must be text" in graph.log() and "in quotes" in graph.log()


def test_late_transforms_clock_jumps_and_unreadable_messages(graph):
    graph.start(encoder="builtin", use_sim_time=True)
    moving = graph.advertise(TFMessage, "/tf")
    clock = graph.advertise(Clock, "/clock")

    def tick(seconds):
        message = Clock()
        message.clock.sec = seconds
        clock.publish(message)
        graph.pause(0.5)

    tick(50)
    wire = serialized(transform_message(TILTED, 50 * SECOND, "camera"))
    moving.publish(wire[:-20])
    moving.publish(wire)
    graph.connect()
    graph.publisher.publish(serialize_message(ros_cloud(SEEN, frame="camera"))[:100])
    graph.until(lambda: "on /tf is ignored" in graph.log())
    assert labels(graph.ask(SEEN, "camera", stamp=50)) == ["chair"]
    graph.until(lambda: "the fixed frame is 'odom' and the cloud is reliable" in graph.log())

    assert labels(graph.ask(SEEN, "camera", stamp=51.2)) == ["chair"]
    health = graph.health()
    assert health["level"] == DiagnosticStatus.WARN and "1.2 s behind" in health["message"]

    tick(48)
    graph.ask(SEEN, "camera", stamp=48)
    graph.until(lambda: "no transform from 'camera'" in graph.log())


def test_a_flood_of_transforms_costs_no_cloud_and_no_memory(graph):
    node = psutil.Process(graph.start(encoder="builtin", max_wait=60).pid)
    moving = graph.advertise(TFMessage, "/tf")
    graph.connect()
    flood = transform_message(TILTED, 0, "camera")
    flood.transforms += [transform_message(TILTED, 0, f"joint_{n}").transforms[0] for n in range(99)]
    marked = b"\xaa" * 8
    for each in flood.transforms:
        each.header.stamp.sec, each.header.stamp.nanosec = np.frombuffer(marked, "<i4,<u4")[0].tolist()
    wire = serialized(flood)
    cloud = ros_cloud(shape("chair", count=100_000, at=(2, 0, 0)) @ TILTED.rotation, frame="camera")
    memory = []
    for tick in range(1000, 15_001):  # milliseconds
        seconds, nanoseconds = divmod(tick * 10**6, SECOND)
        moving.publish(wire.replace(marked, np.array([seconds, nanoseconds], "<u4").tobytes()))
        threading.Event().wait(0.001)
        if tick % 200 == 0:
            cloud.header.stamp.sec, cloud.header.stamp.nanosec = seconds, nanoseconds
            graph.publisher.publish(cloud)
            graph.executor.spin_once(0)
            memory.append(node.memory_info().rss / 1e6)
    graph.until(lambda: len(graph.heard["detections"]) == len(memory))
    assert {tuple(labels(array)) for array in graph.heard["detections"][1:]} == {("chair",)}
    assert memory[-1] - memory[10] < 200


@pytest.fixture
def spinning(graph):
    """The node in this process, with its executor on a thread of its own."""
    overrides = [Parameter("encoder", value="builtin")]
    node = AdapterNode(context=graph.context, parameter_overrides=overrides)
    executor = InputFirstExecutor(node.inputs, context=graph.context)
    executor.add_node(node)
    stop = threading.Event()

    def spin():
        while not stop.is_set():
            executor.spin_once(0.05)

    thread = threading.Thread(target=spin)
    thread.start()
    yield node, thread
    stop.set()
    thread.join()
    node.on_shutdown(None)
    executor.shutdown(1.0)
    node.destroy_node()


def test_deactivating_while_clouds_flow_destroys_only_on_the_input_thread(graph, spinning, monkeypatch):
    node, input_thread = spinning
    destroy, destroyers = node.destroy_subscription, []
    monkeypatch.setattr(
        node, "destroy_subscription", lambda it: destroyers.append(threading.current_thread()) or destroy(it)
    )
    assert graph.transition("configure") and graph.transition("activate")
    graph.connect()
    cloud = ros_cloud(shape("table", count=200))
    flow = graph.node.create_timer(0.002, lambda: graph.publisher.publish(cloud))
    for _ in range(10):
        assert graph.transition("deactivate") and graph.transition("activate")
        graph.next("detections")
    flow.cancel()
    graph.until(lambda: len(destroyers) == 10)
    assert set(destroyers) == {input_thread}
    graph.until(lambda: graph.publisher.get_subscription_count() == 1)


def test_a_message_that_cannot_be_taken_does_not_freeze_its_group(graph, spinning, caplog):
    node, _ = spinning
    heard = []
    broken = node.create_subscription(Clock, "/broken", heard.append, 1, callback_group=node.inputs)
    broken.msg_type = object  # taking now raises
    graph.advertise(Clock, "/broken").publish(Clock())
    graph.until(lambda: "on /broken cannot be read" in caplog.text)
    broken.msg_type = Clock
    assert graph.until(lambda: heard) == [Clock()]


@pytest.mark.parametrize("on_input", [True, False])
def test_an_exception_in_a_callback_is_logged_with_its_traceback(graph, spinning, caplog, on_input):
    node, _ = spinning
    group = node.inputs if on_input else MutuallyExclusiveCallbackGroup()
    with caplog.at_level(logging.ERROR):
        node.create_timer(0.05, lambda: 1 / 0, group)
        graph.until(lambda: caplog.text.count("ZeroDivisionError") >= 2)
    assert "Traceback" in caplog.text and "1 / 0" in caplog.text


def test_transforms_are_heard_reliably_and_from_a_best_effort_publisher_too(graph):
    graph.start()

    def policies():
        return {each.qos_profile.reliability for each in graph.node.get_subscriptions_info_by_topic("/tf")}

    assert graph.until(policies) == {ReliabilityPolicy.RELIABLE}
    moving = graph.advertise(
        TFMessage, "/tf", QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
    )
    moving.publish(serialized(transform_message(TILTED, SECOND, "camera")))
    graph.pause(0.3)
    assert labels(graph.ask(SEEN, "camera", 1)) == ["chair"]
    assert "no transform" not in graph.log()
