"""Predictions as standard messages. Every number is cast: ROS setters corrupt other types silently."""

from array import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point32, PolygonStamped
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, LabelInfo, ObjectHypothesisWithPose, VisionClass

from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import pack
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.prediction import Prediction

NONE = -1  # the `track_id` of an id that is no such number, and the `class_id` of `unknown`
_LARGEST_ID = 2**31 - 1


def time_of(stamp: int) -> Time:
    seconds, nanoseconds = divmod(stamp, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def detection(header: Header, prediction: Prediction, into: Pose | None = None) -> Detection3D:
    """A prediction's message. `into` takes its frame into the header's, if that is another."""
    message = Detection3D(header=header, id=prediction.id)
    if box := prediction.box:
        box = box.moved(into) if into else box
        position = message.bbox.center.position
        orientation = message.bbox.center.orientation
        position.x, position.y, position.z = box.centre.tolist()
        orientation.x, orientation.y, orientation.z, orientation.w = box.quaternion
        size = message.bbox.size
        size.x, size.y, size.z = box.size.tolist()
    for label, probability in prediction.results:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = str(label)
        result.hypothesis.score = float(probability)
        result.pose.pose = message.bbox.center
        message.results.append(result)
    return message


def detections(
    header: Header, predictions: Sequence[Prediction], into: Pose | None = None
) -> Detection3DArray:
    return Detection3DArray(header=header, detections=[detection(header, each, into) for each in predictions])


def label_info(names: Sequence[str], threshold: float) -> LabelInfo:
    classes = [VisionClass(class_id=n, class_name=name) for n, name in enumerate(names)]
    return LabelInfo(class_map=classes, threshold=float(threshold))


def points(
    header: Header, scene: Scene, predictions: Sequence[Prediction], names: Sequence[str], into: Pose | None
) -> PointCloud2:
    """All points of the scene's objects, each with its object's id, class and place among the detections."""
    xyz = np.concatenate([np.zeros((0, 3), np.float32), *(c.xyz.take(rows, 0) for c, rows in scene.members)])
    rgb = None
    coloured = [(cloud.rgb, rows) for cloud, rows in scene.members if cloud.rgb is not None]
    if coloured and len(coloured) == len(scene.members):
        rgb = np.concatenate([unit_colours(colours.take(rows, 0)) for colours, rows in coloured])
    numbers = {name: number for number, name in enumerate(names)}
    of_objects = {
        "track_id": [_number(prediction.id) for prediction in predictions],
        "class_id": [numbers.get(prediction.label, NONE) for prediction in predictions],
        "detection": list(range(len(predictions))),
    }
    counts = np.array([len(rows) for _, rows in scene.members], int)
    columns = {name: np.repeat(values, counts) for name, values in of_objects.items()}
    fields, step, data = pack(Cloud(into.apply(xyz) if into else xyz, rgb), columns)
    message = PointCloud2(header=header, height=1, width=len(xyz), point_step=step, row_step=len(data))
    message.fields = [PointField(**field) for field in fields]
    message.data = array("B", data)
    message.is_dense = True
    return message


def support(header: Header, scene: Scene, into: Pose | None) -> PolygonStamped:
    """The outline of what the objects stand on; with no corners if the scene shows none."""
    message = PolygonStamped(header=header)
    if scene.support:
        corners = into.apply(scene.support.outline) if into else scene.support.outline
        message.polygon.points = [Point32(x=x, y=y, z=z) for x, y, z in corners.tolist()]
    return message


def image(header: Header, rgb: np.ndarray) -> Image:
    """The message of an [H, W, 3] uint8 picture."""
    height, width, _ = rgb.shape
    message = Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width)
    message.data = array("B", rgb.tobytes())
    return message


def _number(id: str) -> int:
    return int(id) if id.isdecimal() and int(id) <= _LARGEST_ID else NONE
