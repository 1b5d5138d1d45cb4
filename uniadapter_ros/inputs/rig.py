"""The cameras behind a capture's images: their models, and where each is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.camera import Camera, grid_of
from uniadapter_ros.inputs.depth import Grid
from uniadapter_ros.inputs.synchroniser import Capture
from uniadapter_ros.inputs.topics import CALIBRATIONS, REGIONS, Role, is_rectified
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.settings import Settings


@dataclass(frozen=True)
class View:
    """A camera, its optical frame, and the topic of the CameraInfo that describes it."""

    camera: Camera
    frame_id: str
    source: str

    def camera_of(self, name: str, image: np.ndarray) -> Camera:
        with _blaming(f"the CameraInfo on {self.source} does not fit the {name}"):
            return self.camera.resized(grid_of(image))


@dataclass(frozen=True)
class Rig:
    """The cameras of one capture."""

    capture: Capture
    tree: TransformTree
    settings: Settings
    wait: float  # seconds, for a late transform

    def view(self, role: Role, grid: Grid | None, calibration: Role | None = None) -> View:
        """The view of the image in this role, by its own CameraInfo or by that of `calibration`."""
        calibration = calibration or CALIBRATIONS[role]
        topic = self.capture.topics[calibration]
        info = self.capture.message(calibration)
        if info is None:
            raise CloudError(f"no CameraInfo has come on {topic}: set {calibration.setting}")
        with _blaming(f"the CameraInfo on {topic} cannot be used"):
            camera = Camera.of(info, is_rectified(self.capture.topics.get(role, "")), grid)
        return View(camera, self._frame_id(role) or info.header.frame_id, topic)

    def colour_view(self, own: View, colour: np.ndarray | None) -> View:
        """The colour camera's view, or else `own`. In the depth's frame it needs no CameraInfo."""
        grid = None if colour is None else grid_of(colour)
        if Role.COLOUR_INFO in self.capture.records:
            return self.view(Role.COLOUR, grid)
        for role in (Role.COLOUR, *REGIONS):
            if not _same_frame(self._frame_id(role) or own.frame_id, own.frame_id):
                topic = self.capture.topics.get(Role.COLOUR_INFO)
                lack = f"no CameraInfo has come on {topic}" if topic else "colour_info_topic is not set"
                raise CloudError(
                    f"the depth, in '{own.frame_id}', is not registered to {self.capture.topics[role]}, in "
                    f"'{self._frame_id(role)}', and {lack}. Give that camera's CameraInfo, or aligned depth"
                )
        if grid:
            return replace(self.view(Role.COLOUR, grid, Role.DEPTH_INFO), frame_id=own.frame_id)
        if Role.BOXES in self.capture.records and Role.COLOUR_INFO in self.capture.topics:
            raise CloudError(
                "the boxes are in the colour image's pixels, and neither that nor its CameraInfo, on "
                f"{self.capture.topics[Role.COLOUR_INFO]}, has come"
            )
        return own

    def shown_by_colour(self, own: View, other: View, mask: np.ndarray | None) -> bool:
        """Whether the mask or the boxes, if there are any, were made from the colour image."""
        frame_id = self._frame_id(Role.MASK) or self._frame_id(Role.BOXES) or other.frame_id
        if _same_frame(frame_id, other.frame_id):
            ambiguous = _same_frame(frame_id, own.frame_id)
            return not (ambiguous and mask is not None and not other.camera.fits(grid_of(mask)))
        if _same_frame(frame_id, own.frame_id):
            return False
        raise CloudError(
            f"the mask or boxes are in '{frame_id}', but the depth is in '{own.frame_id}' and the colour in "
            f"'{other.frame_id}': give them the header of the image that they were made from"
        )

    def _frame_id(self, role: Role) -> str:
        message = self.capture.message(role)
        return "" if message is None else str(message.header.frame_id)

    def pose_into(self, view: View, frame_id: str, shift: tuple[float, float] = (0, 0)) -> Pose:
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


def _same_frame(first: str, second: str) -> bool:
    return first.lstrip("/") == second.lstrip("/")


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        raise CloudError(f"{subject}: {error}") from error
