"""The other end of the node's topics, for tests across processes."""

import itertools
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.recording import cloud_message, serialized

DOMAINS = itertools.count(os.getpid())
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def ros_cloud(cloud, stamp=1.0, frame="map"):
    cloud = cloud if isinstance(cloud, Cloud) else Cloud(cloud)
    return deserialize_message(serialized(cloud_message(cloud, round(stamp * 1e9), frame)), PointCloud2)


def labels(array):
    return [detection.results[0].hypothesis.class_id for detection in array.detections]


class Graph:
    def __init__(self, folder, namespace=""):
        self.folder, self.prefix, self.processes = folder, f"{namespace}/uniadapter", []
        domain = 1 + next(DOMAINS) % 100
        self.environment = {**os.environ, "ROS_DOMAIN_ID": str(domain)}
        self.context = rclpy.Context()
        rclpy.init(context=self.context, domain_id=domain)
        self.node = rclpy.create_node("probe", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.heard, self.clients, self.publisher, self.time = defaultdict(list), {}, None, 0.0
        for kind, topic, qos in (
            (Detection3DArray, "detections", 1000),
            (MarkerArray, "markers", 100),
            (LabelInfo, "label_info", LATCHED),
            (DiagnosticStatus, "teach_result", 10),
        ):
            self.node.create_subscription(kind, f"{self.prefix}/{topic}", self.heard[topic].append, qos)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self.heard["diagnostics"].append, 10)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        print(self.log())
        self.executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self.context)

    def spawn(self, *command, **options):
        with (self.folder / "log").open("a") as log:
            self.processes.append(
                subprocess.Popen(command, env=self.environment, stdout=log, stderr=log, **options)
            )
        return self.processes[-1]

    def start(self, *arguments, ready=True, **parameters):
        parameters.setdefault("encoder", "builtin")
        options = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        before = self.log().count("listening on")
        process = self.spawn(sys.executable, "-m", "uniadapter_ros.ros", "--ros-args", *arguments, *options)
        if ready:
            self.until(lambda: process.poll() is not None or self.log().count("listening on") > before, 240)
            assert process.poll() is None
            self.health()
        return process

    def stop(self, process):
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        self.clients.clear()
        self.until(lambda: not self.node.count_publishers(f"{self.prefix}/detections"))

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            self.executor.spin_once(0.02)
        return result

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end, seconds + 60)

    def advertise(self, kind, topic, qos=100):
        publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        self.pause(0.7)
        return publisher

    def connect(self, reliable=True, topic="objects"):
        if self.publisher:
            self.node.destroy_publisher(self.publisher)
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self.publisher = self.advertise(PointCloud2, topic, QoSProfile(depth=1000, reliability=policy))

    def next(self, topic, action=lambda: None):
        """The first message on a topic after an action."""
        count = len(self.heard[topic])
        action()
        self.until(lambda: len(self.heard[topic]) > count)
        return self.heard[topic][count]

    def ask(self, cloud, frame="map", stamp=None):
        """Publish a frame, and return its detections."""
        self.time = self.time + 0.1 if stamp is None else stamp
        message = cloud if isinstance(cloud, PointCloud2) else ros_cloud(cloud, self.time, frame)
        if not self.publisher:
            self.connect()
        answer = self.next("detections", lambda: self.publisher.publish(message))
        assert answer.header == message.header
        return answer

    def request(self, kind, name, request):
        if name not in self.clients:
            self.clients[name] = self.node.create_client(kind, f"{self.prefix}/{name}")
            self.until(self.clients[name].service_is_ready)
            self.pause(0.3)
        future = self.clients[name].call_async(request)
        self.until(future.done)
        return future.result()

    def call(self, name):
        return self.request(Trigger, name, Trigger.Request())

    def set(self, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.request(SetParameters, "set_parameters", request).results[0]

    def transition(self, label):
        request = ChangeState.Request()
        request.transition.label = label
        return self.request(ChangeState, "change_state", request).success

    def state(self):
        return self.request(GetState, "get_state", GetState.Request()).current_state.label

    def health(self):
        """The node's next diagnostics, as a dict."""
        self.pause(0.1)
        while (status := self.next("diagnostics").status[0]).name != self.prefix:
            pass
        return {
            "level": status.level,
            "message": status.message,
            **{pair.key: pair.value for pair in status.values},
        }
