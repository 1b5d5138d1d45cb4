"""A generated room, as a moving depth camera and a perfect segmenter report it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros.demo.furniture import MESHES, ODD_MESHES
from uniadapter_ros.geometry.boxes import Box, upright_box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.visibility import camera_axes, draw_triangle
from uniadapter_ros.inputs.recording import START, cloud_message, transform_message, truth_message
from uniadapter_ros.inputs.synchroniser import Record
from uniadapter_ros.support.numerics import kernel, unit

CAMERA_FRAME = "camera_optical_frame"
WIDTH = 640  # pixels
HEIGHT = 480
FOCAL = 560.0
_NEAREST = 0.1  # metres; triangles that come nearer are not drawn
_RANGE = 6.0  # metres
_FLOOR_COLOUR = (0.45, 0.45, 0.48)
_NOISE = 5e-4  # metres at a range of one metre


@dataclass(frozen=True)
class Placed:
    """One of the meshes, set down in the room."""

    name: str
    x: float
    y: float
    z: float = 0.0
    yaw: float = 0.0  # degrees
    colour: tuple[float, float, float] = (0.75, 0.55, 0.35)
    scale: float = 1.0

    @property
    def mesh(self) -> np.ndarray:
        turn = Rotation.from_euler("z", self.yaw, degrees=True).as_matrix()
        return self.scale * (MESHES | ODD_MESHES)[self.name] @ turn.T + [self.x, self.y, self.z]


ROOM = (
    Placed("table", 0, 0),
    Placed("chair", -1.15, 0.15, yaw=70),
    Placed("chair", 1.15, 0.1, yaw=-60),
    Placed("sofa", -0.75, 2.3, yaw=8, colour=(0.35, 0.5, 0.75)),
    Placed("bookshelf", 1.55, 2.1, yaw=-25, colour=(0.65, 0.45, 0.3)),
    Placed("lamp", 0.65, 2.2, colour=(0.95, 0.9, 0.7)),
    Placed("bowl", -0.45, -0.2, 0.74, colour=(0.9, 0.9, 0.95)),
    Placed("bottle", 0.55, 0.15, 0.74, colour=(0.25, 0.65, 0.35)),
    Placed("mug", 0.3, -0.27, 0.74, yaw=-10, colour=(0.85, 0.25, 0.25)),
    Placed("laptop", -0.05, 0.15, 0.74, yaw=15, colour=(0.55, 0.57, 0.6)),
)


def camera_pose(seconds: float) -> Pose:
    """A walk to and fro, 2.4 m from the table, looking down at it."""
    angle = 0.3 * np.sin(0.4 * seconds)
    position = np.array([2.4 * np.sin(angle), -2.4 * np.cos(angle), 1.7])
    return Pose(camera_axes(position - [0, 0.35, 0.7]).T, position, "odom")


def _draw(corners: np.ndarray, owners: np.ndarray, nearness: np.ndarray, ids: np.ndarray) -> None:
    """Draw [T, 3, 3] triangles, and give each pixel of `ids` the owner of its nearest."""
    for owner in np.unique(owners):
        before = nearness.copy()
        _draw_triangles(corners[owners == owner], nearness)
        ids[nearness < before] = owner


@kernel
def _draw_triangles(corners: np.ndarray, nearness: np.ndarray) -> None:
    for triangle in range(len(corners)):
        draw_triangle(corners[triangle], 0, 1, 2, nearness)


def capture(objects: Sequence[Placed], pose: Pose, rng: np.random.Generator) -> Cloud:
    """One noisy depth image, in the optical frame. An id is an index into `objects`; the floor's is -1."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    rays = np.stack([(columns - WIDTH / 2) / FOCAL, (rows - HEIGHT / 2) / FOCAL, np.ones(rows.shape)], -1)
    # Minus the inverse of depth, which is linear across a triangle in the image.
    nearness = np.minimum(rays @ pose.rotation[2] / pose.translation[2], -1e-3)
    ids = np.full(rows.shape, -1)
    meshes = [pose.undo(placed.mesh) for placed in objects]
    owners = np.repeat(np.arange(len(meshes)), [len(mesh) for mesh in meshes])
    view = np.concatenate(meshes)
    ahead = view[..., 2].min(1) > _NEAREST
    view = view[ahead]
    corners = np.concatenate(
        [FOCAL * view[..., :2] / view[..., 2:] + [WIDTH / 2, HEIGHT / 2], -1 / view[..., 2:]], -1
    )
    _draw(corners, owners[ahead], nearness, ids)
    xyz = rays / -nearness[..., None]
    normals = unit(np.cross(*np.gradient(xyz, axis=(0, 1))))
    light = 0.45 + 0.55 * np.abs(normals @ unit(np.array([0.3, 0.7, 0.6])))
    seen = (xyz[..., 2] < _RANGE) & ((ids >= 0) | (rows % 3 + columns % 3 == 0))  # the floor, thinned
    xyz = xyz[seen]
    ids = ids[seen]
    colours = np.array([*(placed.colour for placed in objects), _FLOOR_COLOUR])
    noise = 1 + _NOISE * xyz[:, 2:] * rng.normal(size=(len(xyz), 1))  # grows with the square of range
    return Cloud((xyz * noise).astype(np.float32), colours[ids] * light[seen][:, None], ids)


def scene_records(
    frames: Iterable[int],
    rate: float = 10.0,
    objects: Sequence[Placed] = ROOM,
    renumber: bool = False,
    start: int = START,
) -> Iterator[Record]:
    """`/tf`, `/objects` and `/truth` for each frame. With `renumber`, ids change as a clusterer's do."""
    boxes = [upright_box(placed.mesh.reshape(-1, 3)) for placed in objects]
    for frame in frames:
        rng = np.random.default_rng(frame)
        pose = camera_pose(frame / rate)
        stamp = start + round(frame / rate * 1e9)
        cloud = capture(objects, pose, rng)
        numbers = rng.permutation(len(objects)) if renumber else np.arange(len(objects))
        cloud = Cloud(cloud.xyz, cloud.rgb, np.append(numbers, -1)[cloud.ids])
        truth = []
        for number, placed, box in zip(numbers, objects, boxes, strict=True):
            seen = Box(pose.undo(box.centre), pose.rotation.T @ box.rotation, box.size)
            truth.append((str(number), placed.name, seen))
        yield Record("/tf", stamp, transform_message(pose, stamp, CAMERA_FRAME))
        yield Record("/objects", stamp, cloud_message(cloud, stamp, CAMERA_FRAME))
        yield Record("/truth", stamp, truth_message(truth, stamp, CAMERA_FRAME))
