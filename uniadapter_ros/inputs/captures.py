"""From the messages of one moment to its frame, whether they hold clouds or a depth image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.camera import Camera, grid_of
from uniadapter_ros.inputs.depth import Grid, back_projected
from uniadapter_ros.inputs.frames import Frame, read_frame
from uniadapter_ros.inputs.images import colour_of, depth_of, mask_of
from uniadapter_ros.inputs.limits import check_count, check_size
from uniadapter_ros.inputs.photos import pictured, pixels_of
from uniadapter_ros.inputs.rig import Rig, View
from uniadapter_ros.inputs.synchroniser import Capture
from uniadapter_ros.inputs.topics import Role
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.inputs.warping import registered, undistorted, undistorted_boxes
from uniadapter_ros.settings import Settings

_SAME_PLACE = 1e-4  # metres, and radians


def read_capture(
    messages: Sequence[Any],
    capture: Capture | None,
    tree: TransformTree,
    settings: Settings,
    wait: float = 0,
    **options: Any,
) -> tuple[Frame | None, list[CloudError]]:
    """As `read_frame`. The messages are a burst of clouds or one depth image, and `capture` the first's."""
    if capture and Role.DEPTH in capture.records:
        try:
            return _depth_frame(Rig(capture, tree, settings, wait)), []
        except CloudError as error:
            return None, [error]
    frame, errors = read_frame(messages, tree, settings, wait=wait, **options)
    if frame and capture and Role.COLOUR in capture.records:
        try:
            frame = _with_photos(Rig(capture, tree, settings, wait), frame)
        except CloudError as error:
            frame = replace(frame, warning=frame.warning or f"the clouds get no photos: {error}")
    return frame, errors


def _with_photos(rig: Rig, frame: Frame) -> Frame:
    """The frame with the colour image for its clouds' photos. One that holds its own picture keeps that."""
    if all(cloud.picture is not None for cloud in frame.clouds):
        return frame
    picture = colour_of(rig.capture.message(Role.COLOUR), rig.settings)
    view = rig.view(Role.COLOUR, grid_of(picture))
    pose = rig.pose_into(view, frame.frame_id)
    clouds = [
        pictured(cloud, picture, view.camera, pose) if cloud.picture is None else cloud
        for cloud in frame.clouds
    ]
    return replace(frame, clouds=clouds)


def _depth_frame(rig: Rig) -> Frame:
    """A depth image's frame, in the view of the mask or boxes, or else the colour's, or else its own."""
    depth = depth_of(rig.capture.points.message, rig.settings)
    check_size(depth.size, rig.settings)
    own = rig.view(Role.DEPTH, grid_of(depth))
    depth = undistorted(depth, own.camera, own.camera.grid)
    colour = _image(rig, Role.COLOUR)
    mask = _image(rig, Role.MASK)

    other = rig.colour_view(own, colour)
    view = other if rig.shown_by_colour(own, other, mask) else own
    pose = Pose()
    if other is not own:
        pose = rig.pose_into(other, own.frame_id, own.camera.shift)
    pinhole = own.camera
    if view is not own and not (_is_identity(pose) and view.camera.shares_pinhole(own.camera)):
        depth, pinhole = registered(depth, own.camera, view.camera, pose)

    if colour is not None and view is other:
        colour = undistorted(colour, view.camera_of("colour image", colour), pinhole.grid)
    elif colour is not None:
        colour = _seen_from(depth, pinhole, colour, other.camera, pose)
    if mask is not None:
        mask = undistorted(mask, view.camera_of("mask", mask), pinhole.grid)
    boxes, ids = _boxes(rig, view.camera, pinhole.grid)
    frame = Frame.from_images(
        depth, pinhole.intrinsics, colour, mask, boxes=boxes, box_ids=ids, settings=rig.settings
    )
    return _placed(rig, frame, view)


def _placed(rig: Rig, frame: Frame, view: View) -> Frame:
    """The frame with its stamp, its name and its pose."""
    (cloud,) = frame.clouds
    if any(view.camera.shift):
        offset = np.array([*view.camera.shift, 0], np.float32)
        cloud = replace(cloud, xyz=cloud.xyz - offset * (cloud.xyz[:, 2:] > 0))
    stamp = rig.capture.points.stamp
    location = rig.tree.locate(view.frame_id, stamp, rig.settings.gravity_frame, rig.wait)
    return replace(
        frame,
        clouds=[cloud],
        stamp=stamp,
        frame_id=view.frame_id,
        pose=location.pose,
        warning=location.warning,
    )


def _image(rig: Rig, role: Role) -> np.ndarray | None:
    message = rig.capture.message(role)
    if message is None:
        return None
    read = colour_of if role is Role.COLOUR else mask_of
    return read(message, rig.settings)


def _boxes(rig: Rig, camera: Camera, grid: Grid) -> tuple[np.ndarray | None, list[str] | None]:
    """[N, 4] corners on the undistorted `grid`, and their ids; neither if there is no detector."""
    array = rig.capture.message(Role.BOXES)
    if array is None:
        return None, None
    check_count(len(array.detections), rig.settings)
    corners = np.array([_corners(each.bbox) for each in array.detections]).reshape(-1, 4)
    assumed = Role.COLOUR_INFO not in rig.capture.topics  # that they are in the depth's pixels
    if assumed and (corners[:, :2] > camera.grid[::-1]).any():
        raise CloudError(
            f"a box lies outside the {camera.grid[1]} x {camera.grid[0]} image: set colour_topic to the "
            "image that the detector sees"
        )
    ids = [each.id for each in array.detections]
    if len(set(ids)) < len(ids):  # some detectors put the class there
        ids = [""] * len(ids)
    return undistorted_boxes(corners, camera, grid), ids


def _seen_from(
    depth: np.ndarray, pinhole: Camera, picture: np.ndarray, camera: Camera, pose: Pose
) -> np.ndarray:
    """The other camera's colour for each pixel of the depth; black where it has none."""
    pixels = pixels_of(back_projected(depth, pinhole.intrinsics).reshape(-1, 3), camera, pose)
    colours = picture.reshape(-1, 3).take(pixels, 0)
    colours[pixels < 0] = 0
    return colours.reshape(*depth.shape, 3)


def _corners(box: Any) -> list[float]:
    """x0, y0, x1, y1 around a vision_msgs/BoundingBox2D, which may be turned."""
    centre = np.array([box.center.position.x, box.center.position.y])
    size = np.array([box.size_x, box.size_y])
    if not np.isfinite([*centre, *size, box.center.theta]).all() or (size < 0).any():
        raise CloudError("a box has a negative size, or numbers that are not finite")
    cos, sin = np.abs([np.cos(box.center.theta), np.sin(box.center.theta)])
    half = (cos * size + sin * size[::-1]) / 2
    return [*(centre - half), *(centre + half)]


def _is_identity(pose: Pose) -> bool:
    return bool(max(np.abs(pose.rotation - np.eye(3)).max(), np.abs(pose.translation).max()) < _SAME_PLACE)
