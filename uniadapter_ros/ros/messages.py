"""Predictions as standard messages. Every number is cast: ROS setters corrupt other types silently."""

from collections.abc import Sequence

from geometry_msgs.msg import Pose
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, LabelInfo, ObjectHypothesisWithPose, VisionClass

from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.prediction import Prediction


def detections(header: Header, predictions: Sequence[Prediction]) -> Detection3DArray:
    array = Detection3DArray(header=header)
    for prediction in predictions:
        detection = Detection3D(header=header, id=prediction.id)
        if box := prediction.box:
            _place(detection.bbox.center, box)
            size = detection.bbox.size
            size.x, size.y, size.z = box.size.tolist()
        for label, probability in prediction.results:
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = str(label), float(probability)
            result.pose.pose = detection.bbox.center
            detection.results.append(result)
        array.detections.append(detection)
    return array


def label_info(names: Sequence[str], threshold: float) -> LabelInfo:
    classes = [VisionClass(class_id=n, class_name=name) for n, name in enumerate(names)]
    return LabelInfo(class_map=classes, threshold=float(threshold))


def _place(pose: Pose, box: Box) -> None:
    position, orientation = pose.position, pose.orientation
    position.x, position.y, position.z = box.centre.tolist()
    orientation.x, orientation.y, orientation.z, orientation.w = box.quaternion
