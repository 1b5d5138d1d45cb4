"""An operator's requests to a running node. Each waits for its outcome, and raises if it failed."""

import json
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import PointStamped
from std_msgs.msg import String
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.ros.client import Client

_SETTLING = 0.3  # seconds; a match on this side does not yet prove one on the node's


class Operator:
    def __init__(self, client: Client) -> None:
        self._client = client

    def click(self, topic: str) -> PointStamped:
        """The next point that rviz's Publish Point tool sends."""
        clicks = self._client.listen(PointStamped, topic)
        return self._client.until(lambda: clicks, f"nothing was clicked on {topic}")[0]

    def teach(self, name: str, id: str = "", click: PointStamped | None = None) -> str:
        request = Detection3D(id=id, results=[ObjectHypothesisWithPose()])
        request.results[0].hypothesis.class_id = name
        if click:
            request.header.frame_id = click.header.frame_id
            request.bbox.center.position = click.point
        return str(self._ask("teach", request, name, "teach_result").message)

    def rename(self, old: str, new: str) -> str:
        return str(self._ask("rename", KeyValue(key=old, value=new), old, "teach_result").message)

    def forget(self, name_or_id: str) -> str:
        return str(self._ask("forget", String(data=name_or_id), name_or_id, "teach_result").message)

    def taught(self) -> list[dict[str, Any]]:
        return list(json.loads(self._client.call("list_taught")))

    def search(self, text: str) -> list[dict[str, Any]]:
        """The matching objects, best first, for JSON."""
        arrays = self._client.listen(Detection3DArray, f"{self._client.target}/found")
        values = _values(self._ask("search", String(data=text), text, "search_result"))
        stamp = divmod(int(values["stamp"]), 10**9)

        def ours() -> list[Any]:
            return [each for each in arrays if (each.header.stamp.sec, each.header.stamp.nanosec) == stamp]

        (array,) = self._client.until(ours, "the objects that were found did not arrive")
        return list(map(_described, array.detections, json.loads(values["matches"])))

    def _ask(self, name: str, request: Any, subject: str, answered_on: str) -> DiagnosticStatus:
        client = self._client
        topic = f"{client.target}/{answered_on}"
        results = client.listen(DiagnosticStatus, topic)
        publisher = client.node.create_publisher(type(request), f"{client.target}/{name}", 10)
        client.until(
            lambda: publisher.get_subscription_count() and client.node.count_publishers(topic), client.absent
        )
        client.linger(_SETTLING)
        results.clear()
        publisher.publish(request)

        def ours() -> list[DiagnosticStatus]:
            return [each for each in results if each.name == name and _values(each).get("request") == subject]

        result = client.until(ours, f"{client.target} did not answer")[0]
        if result.level != DiagnosticStatus.OK:
            raise UniAdapterError(result.message)
        return result


def _values(status: DiagnosticStatus) -> dict[str, str]:
    return {pair.key: pair.value for pair in status.values}


def _described(detection: Detection3D, match: float) -> dict[str, Any]:
    best = detection.results[0].hypothesis
    box = detection.bbox
    return {
        "id": detection.id,
        "label": best.class_id,
        "confidence": best.score,
        "match": match,
        "frame": detection.header.frame_id,
        "box": {
            "centre": [getattr(box.center.position, axis) for axis in "xyz"],
            "size": [getattr(box.size, axis) for axis in "xyz"],
            "orientation": [getattr(box.center.orientation, axis) for axis in "xyzw"],
        },
    }
