"""A simulated depth camera, and its messages as a bag holds them."""

import io
import json

import numpy as np
from PIL import Image

from uniadapter_ros.inputs.bags import Record, typestore
from uniadapter_ros.inputs.captures import read_capture
from uniadapter_ros.inputs.synchroniser import Capture
from uniadapter_ros.inputs.topics import Role, with_calibrations
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.settings import Settings

SECOND = 10**9
K = np.array([[150.0, 0, 79.5], [0, 150, 59.5], [0, 0, 1]])
GRID = (120, 160)
RED, GREEN, GREY = (200, 20, 20), (20, 200, 20), (90, 90, 90)
BALLS = np.array([[-0.3, 0.15, 1.0], [0.25, -0.1, 1.2]])  # before a wall, two metres away
RADIUS = 0.1
TOPICS = {
    Role.CLOUD: "/points",
    Role.DEPTH: "/depth/image",
    Role.COLOUR: "/colour/image",
    Role.MASK: "/mask",
    Role.BOXES: "/boxes",
}


def new(kind, *values):
    return typestore().types[kind.replace("/", "/msg/")](*values)


def header(stamp=SECOND, frame="optical"):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, SECOND)), frame)


def image(pixels, encoding, *where, padding=0, big=False):
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big else "<"))
    rows = np.pad(stored.view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)), constant_values=7)
    layout = *pixels.shape[:2], encoding, int(big), rows.shape[1], rows.ravel()
    return new("sensor_msgs/Image", header(*where), *layout)


def file_of(pixels, kind="PNG"):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind)
    return file.getvalue()


def compressed(data, form, *where):
    return new("sensor_msgs/CompressedImage", header(*where), form, np.frombuffer(data, np.uint8))


def info(*where, k=K, grid=GRID, p=None, d=(), model="plumb_bob", binning=0, roi=(0, 0, 0, 0)):
    p = np.column_stack([k, np.zeros(3)]) if p is None else p
    matrices = [np.asarray(each, float).ravel() for each in (d, k, np.eye(3), p)]
    window = new("sensor_msgs/RegionOfInterest", *roi, False)
    return new("sensor_msgs/CameraInfo", header(*where), *grid, model, *matrices, binning, binning, window)


def boxes(mask, *where, ids=None):
    """A Detection2DArray around each id of a mask."""
    detections = []
    for number in range(1, mask.max() + 1):
        rows, columns = np.nonzero(mask == number)
        low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
        centre = new("vision_msgs/Pose2D", new("vision_msgs/Point2D", *((low + high) / 2).tolist()), 0.0)
        box = new("vision_msgs/BoundingBox2D", centre, *map(float, high - low))
        name = str(number) if ids is None else ids[number - 1]
        detections.append(new("vision_msgs/Detection2D", header(*where), [], box, name))
    return new("vision_msgs/Detection2DArray", header(*where), detections)


def view(k=K, grid=GRID, at=(0, 0, 0), straighten=None):
    """Depth in metres, colour and mask of the balls. `straighten` turns distorted rays into true ones."""
    rows, columns = np.indices(grid)
    x, y = (columns - k[0, 2]) / k[0, 0], (rows - k[1, 2]) / k[1, 1]
    rays = np.dstack([*(straighten(x, y) if straighten else (x, y)), np.ones(grid)])
    depth, mask = np.full(grid, 2.0 - at[2]), np.zeros(grid, np.uint8)
    for number, centre in enumerate(BALLS - at, 1):
        squares, along = (rays * rays).sum(2), rays @ centre
        room = along**2 - squares * (centre @ centre - RADIUS**2)
        depth[room > 0] = ((along - np.sqrt(room.clip(0))) / squares)[room > 0]
        mask[room > 0] = number
    return depth.astype(np.float32), np.array([GREY, RED, GREEN], np.uint8)[mask], mask


def tree_of(**places):
    """Frames at these places in the frame `optical`."""
    tree = TransformTree()
    tree.add_plain([(0, "optical", name, (*place, 0, 0, 0, 1)) for name, place in places.items()], True)
    return tree


def read(tree=None, topics=(), **messages):
    """The frame of one capture, whose messages are given by role. A refusal is raised."""
    messages = {Role(role): message for role, message in messages.items()}
    names = with_calibrations({role: TOPICS[role] for role in messages if role in TOPICS} | dict(topics))
    if Role.COLOUR_INFO in messages:
        names[Role.COLOUR_INFO] = "/colour/camera_info"
    capture = Capture(names, {role: Record(names[role], 0, message) for role, message in messages.items()})
    frame, errors = read_capture([capture.points.message], capture, tree or TransformTree(), Settings())
    if errors:
        raise errors[0]
    return frame


def real_frames(shared):
    """Of nocs_real: millimetres, colour, a mask with 0 as background, K, the camera's pose, names by id."""
    from benchmarks.table_frames import pose_above

    folder = shared / "data/frames/nocs_real"
    meta = json.loads((folder / "meta.json").read_text())
    for key, entry in meta["frames"].items():
        depth = np.asarray(Image.open(folder / f"{key}_depth.png")).astype(np.uint16)
        colour = np.asarray(Image.open(folder / f"{key}_color.png").convert("RGB"))
        mask = np.atleast_3d(Image.open(folder / f"{key}_mask.png"))[..., 0]
        pose = pose_above(entry["table_plane_fitted"])
        yield depth, colour, np.where(mask == 255, 0, mask), np.array(meta["K"]), pose, entry["masks"]
