"""From the messages of one moment to its frame, whether they hold clouds or a depth image."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.camera import Camera
from uniadapter_ros.inputs.depth import Grid, back_projected
from uniadapter_ros.inputs.frames import Frame, read_frame
from uniadapter_ros.inputs.images import colour_of, depth_of, mask_of
from uniadapter_ros.inputs.limits import check_count, check_size
from uniadapter_ros.inputs.photos import pictured, pixels_of
from uniadapter_ros.inputs.synchroniser import Capture
from uniadapter_ros.inputs.topics import CALIBRATIONS, REGIONS, Role, is_rectified
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.inputs.warping import registered, undistorted, undistorted_boxes
from uniadapter_ros.settings import Settings

_SAME_PLACE = 1e-4  # metres, and radians


def read_capture(
    messages: Sequence[Any],
    capture: Capture | None,
    tree: TransformTree,
    settings: Settings,
    *,
    wait: float = 0,
    continues: bool = False,
    truth_field: str = "",
) -> tuple[Frame | None, list[CloudError]]:
    """As `read_frame`. The messages are a burst of clouds or one depth image, and `capture` the first's."""
    if capture and Role.DEPTH in capture.records:
        try:
            return _Reader(capture, tree, settings, wait).depth_frame(), []
        except CloudError as error:
            return None, [error]
    frame, errors = read_frame(
        messages, tree, settings, wait=wait, continues=continues, truth_field=truth_field
    )
    if frame and capture and Role.COLOUR in capture.records:
        try:
            frame = _Reader(capture, tree, settings, wait).with_photos(frame)
        except CloudError as error:
            frame = replace(frame, warning=frame.warning or f"the clouds get no photos: {error}")
    return frame, errors


@dataclass(frozen=True)
class _View:
    """A camera, its optical frame, and the topic of the CameraInfo that describes it."""

    camera: Camera
    frame_id: str
    source: str

    def camera_of(self, name: str, image: np.ndarray) -> Camera:
        with _blaming(f"the CameraInfo on {self.source} does not fit the {name}"):
            return self.camera.resized(_grid(image))


@dataclass(frozen=True)
class _Reader:
    capture: Capture
    tree: TransformTree
    settings: Settings
    wait: float

    def with_photos(self, frame: Frame) -> Frame:
        """A cloud that holds a picture of its own keeps that."""
        if all(cloud.picture is not None for cloud in frame.clouds):
            return frame
        picture = colour_of(self.capture.message(Role.COLOUR), self.settings)
        view = self._view(Role.COLOUR, _grid(picture))
        pose = self._pose_into(view, frame.frame_id)
        clouds = [
            pictured(cloud, picture, view.camera, pose) if cloud.picture is None else cloud
            for cloud in frame.clouds
        ]
        return replace(frame, clouds=clouds)

    def depth_frame(self) -> Frame:
        """In the view that the mask or the boxes show, or else in the colour's, or else the depth's own."""
        depth = depth_of(self.capture.points.message, self.settings)
        check_size(depth.size, self.settings)
        own = self._view(Role.DEPTH, _grid(depth))
        depth = undistorted(depth, own.camera, own.camera.grid)
        colour = self._image(Role.COLOUR)
        mask = self._image(Role.MASK)

        other = self._colour_view(own, colour)
        view = other if self._shown_by_colour(own, other, mask) else own
        pose = self._pose_into(other, own.frame_id, own.camera.shift) if other is not own else Pose()
        pinhole = own.camera
        if view is not own and not (_is_identity(pose) and view.camera.shares_pinhole(own.camera)):
            depth, pinhole = registered(depth, own.camera, view.camera, pose)

        if colour is not None and view is other:
            colour = undistorted(colour, view.camera_of("colour image", colour), pinhole.grid)
        elif colour is not None:
            colour = _seen_from(depth, pinhole, colour, other.camera, pose)
        if mask is not None:
            mask = undistorted(mask, view.camera_of("mask", mask), pinhole.grid)
        boxes, ids = self._boxes(view.camera, pinhole.grid)
        frame = Frame.from_images(
            depth, pinhole.intrinsics, colour, mask, boxes=boxes, box_ids=ids, settings=self.settings
        )
        return self._placed(frame, view)

    def _placed(self, frame: Frame, view: _View) -> Frame:
        (cloud,) = frame.clouds
        if any(view.camera.shift):
            offset = np.array([*view.camera.shift, 0], np.float32)
            cloud = replace(cloud, xyz=cloud.xyz - offset * (cloud.xyz[:, 2:] > 0))
        stamp = self.capture.points.stamp
        location = self.tree.locate(view.frame_id, stamp, self.settings.gravity_frame, self.wait)
        return Frame([cloud], stamp, view.frame_id, location.pose, warning=location.warning)

    def _image(self, role: Role) -> np.ndarray | None:
        read = colour_of if role is Role.COLOUR else mask_of
        message = self.capture.message(role)
        return None if message is None else read(message, self.settings)

    def _view(self, role: Role, grid: Grid | None, calibration: Role | None = None) -> _View:
        calibration = calibration or CALIBRATIONS[role]
        topic = self.capture.topics[calibration]
        info = self.capture.message(calibration)
        if info is None:
            raise CloudError(f"no CameraInfo has come on {topic}: set {calibration.setting}")
        with _blaming(f"the CameraInfo on {topic} cannot be used"):
            camera = Camera.of(info, is_rectified(self.capture.topics.get(role, "")), grid)
        return _View(camera, self._frame_id(role) or info.header.frame_id, topic)

    def _colour_view(self, own: _View, colour: np.ndarray | None) -> _View:
        """An image in the depth's frame needs no CameraInfo of its own. With neither, it is `own`."""
        grid = None if colour is None else _grid(colour)
        if Role.COLOUR_INFO in self.capture.records:
            return self._view(Role.COLOUR, grid)
        for role in (Role.COLOUR, *REGIONS):
            if not _same_frame(self._frame_id(role) or own.frame_id, own.frame_id):
                topic = self.capture.topics.get(Role.COLOUR_INFO)
                lack = f"no CameraInfo has come on {topic}" if topic else "colour_info_topic is not set"
                raise CloudError(
                    f"the depth, in '{own.frame_id}', is not registered to {self.capture.topics[role]}, in "
                    f"'{self._frame_id(role)}', and {lack}. Give that camera's CameraInfo, or aligned depth"
                )
        if grid:
            return replace(self._view(Role.COLOUR, grid, Role.DEPTH_INFO), frame_id=own.frame_id)
        if Role.BOXES in self.capture.records and Role.COLOUR_INFO in self.capture.topics:
            raise CloudError(
                "the boxes are in the colour image's pixels, and neither that nor its CameraInfo, on "
                f"{self.capture.topics[Role.COLOUR_INFO]}, has come"
            )
        return own

    def _shown_by_colour(self, own: _View, other: _View, mask: np.ndarray | None) -> bool:
        """Whether the mask or the boxes, if there are any, were made from the colour image."""
        frame_id = self._frame_id(Role.MASK) or self._frame_id(Role.BOXES) or other.frame_id
        if _same_frame(frame_id, other.frame_id):
            ambiguous = _same_frame(frame_id, own.frame_id)
            return not (ambiguous and mask is not None and not other.camera.fits(_grid(mask)))
        if _same_frame(frame_id, own.frame_id):
            return False
        raise CloudError(
            f"the mask or boxes are in '{frame_id}', but the depth is in '{own.frame_id}' and the colour in "
            f"'{other.frame_id}': give them the header of the image that they were made from"
        )

    def _boxes(self, camera: Camera, grid: Grid) -> tuple[np.ndarray | None, list[str] | None]:
        array = self.capture.message(Role.BOXES)
        if array is None:
            return None, None
        check_count(len(array.detections), self.settings)
        corners = np.array([_corners(each.bbox) for each in array.detections]).reshape(-1, 4)
        if (corners[:, :2] > camera.grid[::-1]).any():
            raise CloudError(
                f"a box lies outside the {camera.grid[1]} x {camera.grid[0]} image: set colour_topic to the "
                "image that the detector sees"
            )
        ids = [each.id for each in array.detections]
        if len(set(ids)) < len(ids):  # some detectors put the class there
            ids = [""] * len(ids)
        return undistorted_boxes(corners, camera, grid), ids

    def _frame_id(self, role: Role) -> str:
        message = self.capture.message(role)
        return "" if message is None else str(message.header.frame_id)

    def _pose_into(self, view: _View, frame_id: str, shift: tuple[float, float] = (0, 0)) -> Pose:
        """From points in a frame, or in a stereo camera that is shifted from it, into the view's camera."""
        pose = Pose()
        if view.frame_id and not _same_frame(frame_id, view.frame_id):
            pose = self._transform(frame_id, view.frame_id)
        return Pose(pose.rotation, pose.translation - pose.rotation @ (*shift, 0) + (*view.camera.shift, 0))

    def _transform(self, source: str, target: str) -> Pose:
        stamp = self.capture.points.stamp
        pose = self.tree.pose(source, stamp, target, self.wait)
        if pose is None:
            raise CloudError(
                f"{self.capture.points.topic}, in '{source}', is not registered to the colour camera, in "
                f"'{target}', and no transform joins the two. Publish it on /tf_static"
            )
        if Role.CLOUD not in self.capture.records:
            return pose
        # A LiDAR and a camera do not fire together, and their vehicle moves in between.
        gravity_frame = self.settings.gravity_frame
        then = self.tree.pose(source, stamp, gravity_frame)
        now = self.tree.pose(target, self.capture.records[Role.COLOUR].stamp, gravity_frame, self.wait)
        if then is None or now is None or then.frame != now.frame:
            return pose
        return Pose(now.rotation.T @ then.rotation, (then.translation - now.translation) @ now.rotation)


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


def _grid(image: np.ndarray) -> Grid:
    return image.shape[0], image.shape[1]


def _same_frame(first: str, second: str) -> bool:
    return first.lstrip("/") == second.lstrip("/")


def _is_identity(pose: Pose) -> bool:
    return bool(max(np.abs(pose.rotation - np.eye(3)).max(), np.abs(pose.translation).max()) < _SAME_PLACE)


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        raise CloudError(f"{subject}: {error}") from error
