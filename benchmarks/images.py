"""From a camera's images to detections, directly and through a bridge: python -m benchmarks.images DATA

The frames are two of nocs_real (Wang et al., CVPR 2019). Each of their five masks is cut in two.
"""

import argparse
import array
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import open3d as o3d
import PIL.Image
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray

from benchmarks.pipeline import running_node, wait_for
from benchmarks.timing import Row, show

_ROUNDS = 15  # of each frame
_WARM_UP = 4
_TICK = 30_000_000  # nanoseconds between stamps
_BACKGROUND = 255
_IMAGES = {"colour": "rgb8", "depth": "16UC1", "mask": "mono8"}
_POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<u4"), ("instance_id", "<i4")])


class Shot(NamedTuple):
    colour: np.ndarray
    depth: np.ndarray
    mask: np.ndarray
    intrinsics: np.ndarray


def shots(data: Path) -> Iterator[Shot]:
    folder = data / "frames/nocs_real"
    meta = json.loads((folder / "meta.json").read_text())
    for key in meta["frames"]:
        colour = np.asarray(PIL.Image.open(folder / f"{key}_color.png").convert("RGB"))
        depth = np.asarray(PIL.Image.open(folder / f"{key}_depth.png")).astype(np.uint16)
        whole = np.atleast_3d(np.asarray(PIL.Image.open(folder / f"{key}_mask.png")))[..., 0]
        mask = np.zeros_like(whole)
        for value in np.setdiff1d(whole, [_BACKGROUND]):
            rows, columns = np.nonzero(whole == value)
            mask[rows, columns] = 2 * value - (columns < np.median(columns))
        yield Shot(colour, depth, mask, np.array(meta["K"], float))


def image_message(pixels: np.ndarray, encoding: str, header: Header) -> Image:
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(
        header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=data
    )


def bridged(images: dict[str, Any], intrinsics: np.ndarray, cropped: bool) -> PointCloud2:
    """What a bridge node does. With `cropped`, it sends only the masks' points: no picture, no table."""
    height, width = images["depth"].height, images["depth"].width
    colour = np.frombuffer(images["colour"].data, np.uint8).reshape(height, width, 3)
    depth = np.frombuffer(images["depth"].data, np.uint16).reshape(height, width)
    ids = np.frombuffer(images["mask"].data, np.uint8).astype(np.int32)
    rgbd = o3d.geometry.RGBDImage.create_from_color_and_depth(
        o3d.geometry.Image(colour), o3d.geometry.Image(depth), depth_trunc=10, convert_rgb_to_intensity=False
    )
    camera = o3d.camera.PinholeCameraIntrinsic(width, height, intrinsics)
    cloud = o3d.geometry.PointCloud.create_from_rgbd_image(rgbd, camera, project_valid_depth_only=False)
    kept = ids > 0 if cropped else slice(None)
    xyz = np.asarray(cloud.points)[kept]
    red, green, blue = (255 * np.nan_to_num(np.asarray(cloud.colors)[kept])).astype(np.uint32).T
    points = np.empty(len(xyz), _POINT)
    points["x"], points["y"], points["z"] = xyz.T
    points["rgb"] = red << 16 | green << 8 | blue
    points["instance_id"] = ids[kept] - 1
    kinds = [PointField.FLOAT32] * 3 + [PointField.UINT32, PointField.INT32]
    fields = [
        PointField(name=name, offset=4 * n, datatype=kind, count=1)
        for n, (name, kind) in enumerate(zip(_POINT.names or (), kinds, strict=True))
    ]
    rows = 1 if cropped else height
    return PointCloud2(
        header=images["depth"].header,
        height=rows,
        width=len(points) // rows,
        fields=fields,
        point_step=_POINT.itemsize,
        row_step=points.nbytes // rows,
        data=array.array("B", points.tobytes()),
    )


class Route:
    """Images published under a namespace, and the detections of the node there."""

    def __init__(self, node: Any, namespace: str) -> None:
        self._node = node
        self._answers: list[Any] = []
        self._publishers = {name: node.create_publisher(Image, f"{namespace}/{name}", 10) for name in _IMAGES}
        self._info = node.create_publisher(CameraInfo, f"{namespace}/camera_info", 10)
        topic = f"{namespace}/uniadapter/detections"
        node.create_subscription(Detection3DArray, topic, self._answers.append, 10, raw=True)

    def connected(self) -> bool:
        return all(publisher.get_subscription_count() for publisher in self._publishers.values())

    def time(self, shot: Shot, tick: int) -> float:
        header = Header(frame_id="camera_optical_frame")
        header.stamp.sec, header.stamp.nanosec = divmod(tick * _TICK, 10**9)
        height, width = shot.depth.shape
        info = CameraInfo(header=header, height=height, width=width, k=shot.intrinsics.ravel())
        images = {name: image_message(getattr(shot, name), kind, header) for name, kind in _IMAGES.items()}
        self._answers.clear()
        time.sleep(0.03)
        start = time.perf_counter()
        self._info.publish(info)
        for name, message in images.items():
            self._publishers[name].publish(message)
        wait_for(self._node, lambda: self._answers)
        return time.perf_counter() - start


def bridge(namespace: str, intrinsics: np.ndarray, cropped: bool) -> None:
    """A bridge node, as a process of its own. In the camera's process, its images would not travel."""
    rclpy.init()
    node = rclpy.create_node("bridge", namespace=namespace)
    clouds = node.create_publisher(PointCloud2, "objects", 10)
    images: dict[str, Any] = {}

    def hear(name: str, message: Any) -> None:
        images[name] = message
        if len(images) == len(_IMAGES):
            clouds.publish(bridged(images, intrinsics, cropped))
            images.clear()

    wait_for(node, clouds.get_subscription_count)
    for name in _IMAGES:
        node.create_subscription(Image, name, partial(hear, name), 10)
    with suppress(ExternalShutdownException):
        rclpy.spin(node)


@contextmanager
def _bridged_node(namespace: str, intrinsics: np.ndarray, cropped: bool, *parameters: str) -> Iterator[None]:
    """With its bridge, beside the node of `running_node`, in its domain."""
    options = [word for parameter in parameters for word in ("-p", parameter)]
    command = [sys.executable, "-m", "uniadapter_ros.ros", "--ros-args", "-r", f"__ns:={namespace}", *options]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    bridging = get_context("spawn").Process(target=bridge, args=(namespace, intrinsics, cropped))
    bridging.start()
    try:
        yield
    finally:
        bridging.kill()
        process.terminate()
        process.wait(30)


def rows(data: Path) -> Iterator[Row]:
    """The routes take turns. Without `reuse`, every object is encoded in every frame."""
    frames = list(shots(data))
    topics = [f"{name}_topic:={name}" for name in _IMAGES]
    for title, reuse in ("a still scene", "reuse:=true"), ("reuse off", "reuse:=false"):
        common = "encoder:=builtin", reuse
        with (
            running_node(*common, *topics) as (node, _),
            _bridged_node("/whole", frames[0].intrinsics, False, *common),
            _bridged_node("/cropped", frames[0].intrinsics, True, *common),
        ):
            ours, whole, cropped = _medians(node, frames)
        what = f"640 x 480 images with 10 masks, {title}"
        yield Row(what, ours, whole, "an Open3D bridge, sending the labelled cloud")
        yield Row(what, ours, cropped, "the same, sending only the masks' points")


def _medians(node: Any, frames: list[Shot]) -> list[float]:
    """Seconds: directly, through the bridge, and through the bridge that crops."""
    routes = [Route(node, namespace) for namespace in ("", "/whole", "/cropped")]
    wait_for(node, lambda: all(route.connected() for route in routes))
    time.sleep(1)
    stamps = itertools.count(1)
    times = []
    for shot in frames:
        for number in range(_WARM_UP + _ROUNDS):
            turn = [route.time(shot, next(stamps)) for route in routes]
            if number >= _WARM_UP:
                times.append(turn)
    return np.median(times, 0).tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with frames/nocs_real")
    show(rows(parser.parse_args().data))
