"""The commands' end of a running node."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from uniadapter_ros.errors import UniAdapterError

_SPIN = 0.02  # seconds


class Client:
    """`target` is the node's full name. Every wait ends after `timeout` seconds, with an error."""

    def __init__(self, node: Node, target: str, timeout: float) -> None:
        self.node = node
        self.target = "/" + target.strip("/")
        self.timeout = timeout

    @property
    def absent(self) -> str:
        return f"found no node {self.target}: start it, or name it with --node"

    def listen(self, kind: Any, topic: str, qos: QoSProfile | int = 10) -> list[Any]:
        """A list that fills with the topic's messages."""
        heard: list[Any] = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def call(self, service: str) -> str:
        """The message of a Trigger service. A failure raises it."""
        client = self.node.create_client(Trigger, f"{self.target}/{service}")
        self.until(client.service_is_ready, self.absent)
        future = client.call_async(Trigger.Request())
        self.until(future.done, f"{service} did not answer")
        if not future.result().success:
            raise UniAdapterError(future.result().message)
        return str(future.result().message)

    def until(self, condition: Callable[[], Any], failure: str) -> Any:
        """Spin until the condition's value is true, and return that."""
        deadline = time.monotonic() + self.timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise UniAdapterError(f"{failure} (waited {self.timeout:g} s)")
            rclpy.spin_once(self.node, timeout_sec=_SPIN)
        return value

    def linger(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rclpy.spin_once(self.node, timeout_sec=_SPIN)


@contextmanager
def connected(name: str, target: str, timeout: float) -> Iterator[Client]:
    """A client whose own node has this name."""
    rclpy.init(args=[])
    node = Node(name)
    try:
        yield Client(node, target, timeout)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
