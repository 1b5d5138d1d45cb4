"""Sets with many views of each physical object, for teaching one object and finding it again."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.table_frames import back_projected, table_frames
from uniadapter_ros import Cloud, Frame, Pose
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import find_objects, lone_object
from uniadapter_ros.settings import Settings

_GAINS = (0.6, 0.75, 1.3)
_WARMTH = 0.12  # the most by which red is raised and blue lowered, or the reverse
# Model-labelled: the marks of washington_table, numbered in order, that lie on one physical object.
_RECURRING = (
    (0, 13),
    (1, 21),
    (2, 5, 17, 27),
    (3, 10),
    (4, 28),
    (7, 24, 25),
    (8, 18),
    (9, 19),
    (11, 23, 26),
    (16, 20),
)
_SHELF_ROW = 5  # frames at each of the shelf camera's heights


class View(NamedTuple):
    thing: str  # the physical object
    kind: str  # its class
    height: int  # which of the camera's heights it was seen from
    observation: Observation


def turntable(data: Path) -> Iterator[View]:
    """Every second view of kinect_turntable."""
    clouds, kinds, arrays = read_archive(data / "kinect_turntable.npz")
    for n in range(0, len(clouds), 2):
        thing = f"{kinds[n]} {arrays['instance'][n]}"
        yield View(thing, kinds[n], int(arrays["sequence"][n]), lone_object(clouds[n], Settings()))


def table_top(data: Path, name: str) -> Iterator[View]:
    """An archive of real views, each where its sensor saw it."""
    clouds, kinds, arrays = read_archive(data / f"{name}.npz")
    for cloud, kind, instance, viewpoint in zip(
        clouds, kinds, arrays["instance"], arrays["viewpoint"], strict=True
    ):
        placed = Cloud(cloud.xyz - viewpoint, cloud.rgb)
        yield View(f"{kind} {instance}", kind, 0, lone_object(placed, Settings()))


def shelf(data: Path) -> Iterator[View]:
    """The four objects of apc_shelf, with photos. The last row of frames counts as the other height."""
    folder = data / "frames/apc_shelf"
    meta = json.loads((folder / "meta.json").read_text())
    for n, matrix in enumerate(np.array(meta["camera_to_world"])):
        coded, colour, mask = (
            np.asarray(Image.open(folder / f"frame-{n:06}.{kind}.png")) for kind in ("depth", "color", "segm")
        )
        depth = (((coded << 13) | (coded >> 3)) & 0xFFFF) * 1e-4
        cloud = Cloud(back_projected(depth, meta["K"]), colour, mask)
        pose = Pose(matrix[:3, :3], matrix[:3, 3], "shelf")
        for found in find_objects(Frame([cloud], pose=pose), Settings()).objects:
            if found.id in meta["masks"] and not found.problem:
                thing, kind = meta["masks"][found.id]
                yield View(thing, kind, n // (2 * _SHELF_ROW), found)


def rooms(data: Path) -> Iterator[View]:
    """The objects of washington_table, with photos. Ten of them recur in other rooms, under other light."""
    marked = []
    for frame in table_frames(data):
        found = find_objects(Frame([frame.cloud], pose=frame.pose), Settings(segment=True)).objects
        for kind, point in frame.marks:
            gaps = [np.linalg.norm(each.points - point, axis=1).min() for each in found]
            marked.append((kind, found[np.argmin(gaps)]))
    first = {number: group[0] for group in _RECURRING for number in group}
    for number, (kind, observation) in enumerate(marked):
        yield View(f"{kind} {first.get(number, number)}", kind, 0, observation)


def relit(views: Sequence[View]) -> list[View]:
    """Each under a light of its own: darker or brighter, and warmer or colder."""
    rng = np.random.default_rng(0)
    changed = []
    for view in views:
        gain = rng.choice(_GAINS)
        warmth = rng.uniform(-_WARMTH, _WARMTH)
        assert view.observation.colours is not None
        colours = unit_colours(view.observation.colours) * gain * np.array([1 + warmth, 1, 1 - warmth])
        changed.append(_recoloured(view, colours.clip(0, 1).astype(np.float32)))
    return changed


def colourless(views: Sequence[View]) -> list[View]:
    return [_recoloured(view, None) for view in views]


def _recoloured(view: View, colours: np.ndarray | None) -> View:
    return view._replace(observation=lone_object(Cloud(view.observation.points, colours), Settings()))
