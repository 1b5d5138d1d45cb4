"""Frames: what a sensor saw at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.decode import decode, stamp_of
from uniadapter_ros.inputs.depth import back_projected, colour_image, depth_image
from uniadapter_ros.inputs.limits import check_count, check_size
from uniadapter_ros.inputs.masks import box_regions, mask_regions
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.settings import Settings

_DEFAULTS = Settings()


@dataclass(frozen=True)
class Frame:
    """The clouds of one message or one burst. `stamp` is in nanoseconds."""

    clouds: Sequence[Cloud]
    stamp: int = 0
    frame_id: str = ""
    pose: Pose | None = None
    continues: bool = False  # it is the late remainder of the frame before
    warning: str = ""  # why the pose may be wrong

    def __post_init__(self) -> None:
        if not isinstance(self.clouds, Sequence) or not all(isinstance(c, Cloud) for c in self.clouds):
            raise CloudError("a frame takes a list of clouds, as in Frame([Cloud(xyz)])")

    @classmethod
    def from_images(
        cls,
        depth: np.ndarray,
        intrinsics: np.ndarray,
        colour: np.ndarray | None = None,
        mask: np.ndarray | None = None,
        stamp: int = 0,
        frame_id: str = "",
        pose: Pose | None = None,
        *,
        boxes: np.ndarray | None = None,
        box_ids: Sequence[str] | None = None,
        settings: Settings | None = None,
    ) -> "Frame":
        """The frame of [H, W] depth (float metres or uint16 millimetres) and its 3 x 3 intrinsics.

        `colour` is grey, RGB or RGBA. `mask` holds an id for each pixel, 0 for the background, or is an
        [N, H, W] stack of one mask an object. Both may show the same view at another resolution.
        In place of a mask, `boxes` is [N, 4] x0, y0, x1, y1 in the depth's pixels, with upstream's
        `box_ids` if it has any. With neither, the objects are found by segmenting.
        `settings` gives the limit `max_points`.
        """
        if mask is not None and boxes is not None:
            raise CloudError("give a mask or boxes, not both")
        if box_ids is not None and boxes is None:
            raise CloudError("box_ids needs boxes")
        image = depth_image(depth)
        check_size(image.size, settings or _DEFAULTS)
        height, width = image.shape
        regions = None
        if mask is not None:
            regions = mask_regions(mask, (height, width))
        if boxes is not None:
            regions = box_regions(boxes, box_ids, (height, width))
        rgb = None if colour is None else colour_image(colour, (height, width))
        cloud = Cloud(back_projected(image, intrinsics), rgb, regions=regions, raw=regions is None)
        return cls([cloud], stamp, frame_id, pose)


def read_frame(
    messages: Sequence[Any],
    tree: TransformTree,
    settings: Settings,
    *,
    wait: float = 0,
    continues: bool = False,
    truth_field: str = "",
) -> tuple[Frame | None, list[CloudError]]:
    """The frame that a burst of messages makes, and the errors of those that were left out."""
    try:
        check_count(len(messages), settings)
        sizes = [message.width * message.height for message in messages]
        # A message that is too large by itself is refused alone, below.
        check_size(sum(size for size in sizes if size <= settings.max_points), settings)
    except CloudError as error:
        return None, [error] * len(messages)
    clouds = []
    errors = []
    for message in messages:
        try:
            clouds.append(decode(message, settings, truth_field))
        except CloudError as error:
            errors.append(error)
    if not clouds:
        return None, errors
    stamp = stamp_of(messages[0])
    frame_id = messages[0].header.frame_id
    location = tree.locate(frame_id, stamp, settings.gravity_frame, wait)
    return Frame(clouds, stamp, frame_id, location.pose, continues, location.warning), errors
