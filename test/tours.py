"""Bags of a camera that looks at some furniture, turns away, and looks again."""

from dataclasses import replace

import numpy as np
from views import Camera, Item

from uniadapter_ros.geometry.boxes import upright_box
from uniadapter_ros.inputs.bags import Record, typestore
from uniadapter_ros.inputs.decode import pack
from uniadapter_ros.inputs.recording import cloud_message, transform_message, truth_message

ITEMS = [Item("chair", (3, -1.3, 0)), Item("table", (3.5, 0, 0)), Item("chair", (3, 1.3, 0))]
FRAMES_A_VISIT = 3
CLASSES = "chair,table,sofa"


def with_fields(cloud, stamp, frame, **more):
    """The message of an unorganised cloud, with further whole-number fields."""
    fields, step, data = pack(cloud, more)
    return replace(
        cloud_message(cloud, stamp, frame),
        fields=[typestore().types["sensor_msgs/msg/PointField"](**field) for field in fields],
        point_step=step,
        row_step=len(data),
        data=np.frombuffer(data, np.uint8),
    )


def tour(true_id=lambda item, frame, visit: item, names=None, visits=2, items=ITEMS, truth_topic="/boxes"):
    """The cloud's own ids are shuffled in every frame. The fields `thing` and `kind` hold the truth."""
    camera = Camera(None)
    names = names or [item.name for item in items]
    boxes = [upright_box(item.placed()) for item in items]
    places = np.array([item.at[:2] for item in items])
    kinds = np.array([CLASSES.split(",").index(item.name) for item in items])
    for visit in range(visits):
        for step in range(FRAMES_A_VISIT + 1):
            away = step == FRAMES_A_VISIT
            camera.heading = np.pi if away else 0.0
            stamp = round(1e9 * (1 + 10 * visit + (5 if away else 0.1 * step)))
            frame = visit * (FRAMES_A_VISIT + 1) + step
            cloud = camera.cloud(items)
            owners = np.zeros(len(cloud), int)
            for id in np.unique(cloud.ids):
                centre = camera.pose().apply(cloud.xyz[cloud.ids == id]).mean(0)
                owners[cloud.ids == id] = np.linalg.norm(places - centre[:2], axis=1).argmin()
            ids = np.array([true_id(item, frame, visit) for item in range(len(items))])
            yield Record("/tf", stamp, transform_message(camera.pose(), stamp, "optical"))
            message = with_fields(cloud, stamp, "optical", thing=ids[owners], kind=kinds[owners])
            yield Record("/points", stamp, message)
            truth = zip(map(str, ids), names, boxes, strict=True)
            yield Record(truth_topic, stamp, truth_message(truth, stamp, "map"))
