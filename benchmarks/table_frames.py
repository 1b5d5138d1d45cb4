"""The frames of washington_table (Lai, Bo and Fox, ICRA 2014), as a depth camera would send them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from uniadapter_ros import Cloud, Pose
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.objects.segment import segment
from uniadapter_ros.settings import Settings

NAMES = ("mug", "bowl", "cereal box", "soda can", "cap")
CAMERA = "camera_optical_frame"
_MARGIN = 0.02  # metres outside a box at which a marked point still belongs to it


@dataclass(frozen=True)
class TableFrame:
    cloud: Cloud  # the whole scene, with colour, in the optical frame
    pose: Pose  # from the fitted table plane
    marks: list[tuple[str, np.ndarray]]  # each object's model-labelled name, and a point on it

    def named_rightly(self, detections: Sequence[tuple[str, Box]]) -> list[bool]:
        """For each object, whether the detection that holds its marked point has its name."""
        rights = []
        for name, point in self.marks:
            gaps = [
                (np.abs((point - box.centre) @ box.rotation) - box.size / 2).max() for _, box in detections
            ]
            rights.append(bool(gaps) and min(gaps) < _MARGIN and detections[int(np.argmin(gaps))][0] == name)
        return rights


def back_projected(depth: np.ndarray, intrinsics: Sequence[Sequence[float]]) -> np.ndarray:
    """[H, W] depths in metres -> [H, W, 3] points in the optical frame."""
    rows, columns = np.indices(depth.shape)
    rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ np.linalg.inv(intrinsics).T
    return (rays * depth[..., None]).astype(np.float32)


def pose_above(plane: Sequence[float]) -> Pose:
    """That of a camera which sees the table as this plane: its upward normal, then its distance."""
    *normal, height = plane
    up = np.array(normal) / np.linalg.norm(normal)
    left = np.cross(up, [0, 0, 1])
    left /= np.linalg.norm(left)
    return Pose(np.stack([np.cross(left, up), left, up]), np.array([0, 0, height]), "odom")


def table_frames(data: Path) -> Iterator[TableFrame]:
    folder = data / "frames/washington_table"
    meta = json.loads((folder / "meta.json").read_text())
    for key, entry in meta["frames"].items():
        depth = np.asarray(Image.open(folder / f"{key}-depth.png")) / 10_000
        colour = np.asarray(Image.open(folder / f"{key}-color.png").convert("RGB"))
        xyz = back_projected(depth, meta["K"])
        pose = pose_above(entry["table_plane_fitted"])
        marks = [(each["name"], xyz[each["pixel"][1], each["pixel"][0]]) for each in entry["objects"]]
        yield TableFrame(Cloud(xyz, colour), pose, marks)


def segmented(frame: TableFrame) -> Cloud:
    """The objects' points alone, with ids, as a segmenter would send them."""
    cloud = frame.cloud.measured()
    groups = [rows for _, rows in segment(cloud.xyz, frame.pose.rotation[2], Settings())]
    ids = np.repeat(range(len(groups)), list(map(len, groups)))
    return replace(cloud.select(np.concatenate(groups)), ids=ids)
