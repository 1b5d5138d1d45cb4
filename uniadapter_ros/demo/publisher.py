"""Publishes the generated room on `objects`, with the camera's pose on `/tf`."""

import time
from contextlib import suppress
from itertools import count

import rclpy
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from uniadapter_ros.demo.scene import scene_records
from uniadapter_ros.inputs.recording import serialized

RATE = 4.0  # frames a second


def main() -> None:
    rclpy.init()
    node = Node("demo_scene")
    publishers = {
        "/tf": node.create_publisher(TFMessage, "/tf", 1),
        "/objects": node.create_publisher(PointCloud2, "objects", 2),
    }
    start = time.time()
    frames = (round((time.time() - start) * RATE) for _ in count())  # by the clock, however slow the machine
    records = scene_records(frames, RATE, start=int(start * 1e9))

    def publish() -> None:
        for record in records:
            if record.topic not in publishers:
                return  # the truth ends each frame
            publishers[record.topic].publish(serialized(record.message))
            # Or the large cloud could push its transform out of the transport's buffer.
            publishers["/tf"].wait_for_all_acked(Duration(seconds=1 / RATE))

    node.create_timer(1 / RATE, publish)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        try:
            rclpy.spin(node)
        except RuntimeError:
            if rclpy.ok():  # otherwise Ctrl-C came in the middle of a publish
                raise


if __name__ == "__main__":
    main()
