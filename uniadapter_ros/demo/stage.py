"""A node of the demo's own, which nothing of a robot's can reach."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.recording import START, cloud_message, serialized, transform_message
from uniadapter_ros.ros.asking import Operator
from uniadapter_ros.ros.client import Client, connected

_NAMESPACE = "/uniadapter_demo"
_DOMAINS = (50, 100)
_PATIENCE = 600.0  # seconds
_SETTLING = 1.0  # seconds; a match on this side does not yet prove one on the node's
_TRANSFORM_LEAD = 0.02  # seconds by which a transform is sent before its cloud


class Stage:
    """Sends the node one frame at a time."""

    def __init__(self, client: Client, process: "subprocess.Popen[bytes]") -> None:
        self.operator = Operator(client)
        self._client = client
        self._stamp = START
        self._clouds = client.node.create_publisher(PointCloud2, f"{_NAMESPACE}/objects", 2)
        self._transforms = client.node.create_publisher(TFMessage, f"{_NAMESPACE}/tf", 10)
        self._answers = client.listen(Detection3DArray, f"{client.target}/detections")
        self._parameters = client.node.create_client(SetParameters, f"{client.target}/set_parameters")
        client.until(lambda: self._is_heard() or process.poll() is not None, client.absent)
        if process.poll() is not None:
            raise UniAdapterError("the node has stopped")
        client.linger(_SETTLING)

    def show(self, cloud: Cloud, frame: str, pose: Pose | None = None, after: float = 0.25) -> list[Any]:
        """The detections of a cloud that is stamped `after` seconds after the last."""
        self._stamp += round(after * 1e9)
        if pose:
            self._transforms.publish(serialized(transform_message(pose, self._stamp, frame)))
            self._client.linger(_TRANSFORM_LEAD)
        self._answers.clear()
        self._clouds.publish(serialized(cloud_message(cloud, self._stamp, frame)))
        return list(self._client.until(lambda: self._answers, "the node did not answer")[0].detections)

    def set(self, **settings: Any) -> None:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in settings.items()]
        future = self._parameters.call_async(SetParameters.Request(parameters=parameters))
        self._client.until(future.done, "the node did not take its parameters")
        for result in future.result().results:
            if not result.successful:
                raise UniAdapterError(result.reason)

    def call(self, service: str) -> None:
        self._client.call(service)

    def _is_heard(self) -> bool:
        subscribed = all(each.get_subscription_count() for each in (self._clouds, self._transforms))
        return subscribed and self._parameters.service_is_ready()


@contextmanager
def running_node(arguments: Sequence[str]) -> Iterator[Stage]:
    """`arguments` are further ROS arguments. If anything fails, the program exits with the node's log."""
    with tempfile.TemporaryDirectory() as home:
        _keep_apart(home)
        remappings = [f"__ns:={_NAMESPACE}", "/tf:=tf", "/diagnostics:=diagnostics"]
        command = [sys.executable, "-m", "uniadapter_ros.ros", "--ros-args"]
        command += [word for remapping in remappings for word in ("-r", remapping)]
        command += ["-p", "encoder:=builtin", "-p", "teach_seconds:=0.0", *arguments]
        print("Starting the node.", flush=True)
        log = Path(home, "node.log")
        with log.open("w") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file)
        try:
            with connected("demo", f"{_NAMESPACE}/uniadapter", _PATIENCE) as client:
                yield Stage(client, process)
        except UniAdapterError as error:
            raise SystemExit(f"{log.read_text()}\nthe demo failed: {error}") from error
        finally:
            process.terminate()
            process.wait()


def _keep_apart(home: str) -> None:
    os.environ["ROS_HOME"] = home
    os.environ["ROS_DOMAIN_ID"] = str(random.randint(*_DOMAINS))
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
