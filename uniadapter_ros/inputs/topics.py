"""The topics that make up the input, each by its role."""

import re
from collections.abc import Mapping
from enum import Enum

from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import Settings

CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
BOXES = "vision_msgs/msg/Detection2DArray"

_TRANSPORT = re.compile(r"/compressed(Depth)?$")
_RECTIFIED = re.compile(r"(?<![a-z])rect(ified)?(?![a-z])")


class Role(Enum):
    """What a topic supplies. Each comes after those that it needs."""

    COLOUR_INFO = "colour_info"
    DEPTH_INFO = "depth_info"
    COLOUR = "colour"
    CLOUD = "cloud"
    DEPTH = "depth"
    MASK = "mask"
    BOXES = "boxes"

    @property
    def setting(self) -> str:
        """The setting that names its topic. The clouds have none: they are remapped."""
        return f"{self.value}_topic"

    @property
    def types(self) -> tuple[str, ...]:
        """The message types that it takes."""
        if self in CALIBRATIONS.values():
            return (CAMERA_INFO,)
        return {Role.CLOUD: (CLOUD,), Role.BOXES: (BOXES,)}.get(self, (IMAGE, COMPRESSED))


CALIBRATIONS = {Role.DEPTH: Role.DEPTH_INFO, Role.COLOUR: Role.COLOUR_INFO}
REGIONS = (Role.MASK, Role.BOXES)

Topics = Mapping[Role, str]


def named_in(settings: Settings) -> dict[Role, str]:
    """The topics that the settings name."""
    names = {role: getattr(settings, role.setting) for role in Role if role is not Role.CLOUD}
    return {role: name for role, name in names.items() if name}


def with_calibrations(topics: Topics) -> dict[Role, str]:
    """In the order of the roles. An image whose CameraInfo is not named has it beside itself."""
    beside = {info: calibration_of(topics[image]) for image, info in CALIBRATIONS.items() if image in topics}
    complete = beside | dict(topics)
    return {role: complete[role] for role in Role if role in complete}


def check(topics: Topics) -> None:
    """Raise if these topics cannot make frames."""
    if Role.MASK in topics and Role.BOXES in topics:
        raise SettingError("set mask_topic or boxes_topic, not both")
    for role in (*REGIONS, Role.DEPTH_INFO):
        if role in topics and Role.DEPTH not in topics:
            raise SettingError(f"{role.setting} needs depth_topic: it is not used with clouds")


def lead_of(topics: Topics) -> Role:
    """The role of which each message makes a frame, or a part of a burst."""
    return next(role for role in reversed(Role) if role in topics)


def calibration_of(image_topic: str) -> str:
    """Where image_transport publishes an image's CameraInfo."""
    namespace, slash, _ = _TRANSPORT.sub("", image_topic).rpartition("/")
    return f"{namespace}{slash}camera_info"


def is_compressed(image_topic: str) -> bool:
    return bool(_TRANSPORT.search(image_topic))


def is_rectified(image_topic: str) -> bool:
    """Only the name tells: sensor_msgs has `image_raw` and `image` distorted, and `image_rect` not."""
    return bool(_RECTIFIED.search(image_topic.casefold()))
