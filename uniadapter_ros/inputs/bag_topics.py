"""Which of a bag's topics make up the input."""

import re
from collections.abc import Collection
from typing import Any

from uniadapter_ros.errors import SettingError
from uniadapter_ros.inputs.bags import Bag
from uniadapter_ros.inputs.images import DEPTH_ENCODINGS, encoding_of
from uniadapter_ros.inputs.topics import (
    BOXES,
    CALIBRATIONS,
    CAMERA_INFO,
    CLOUD,
    COMPRESSED,
    IMAGE,
    REGIONS,
    Role,
    Topics,
    calibration_of,
    check,
    with_calibrations,
)

_MASK_NAME = re.compile(r"mask|label|instance|segment|(?<![a-z])seg(?![a-z])")
_INFRARED_NAME = re.compile(r"infra|confidence|(?<![a-z])ir(?![a-z])")
_GREY_ENCODINGS = ("mono8", "mono16", "8uc1", "32sc1")


def input_topics(
    bag: Bag, named: Topics, cloud_topic: str | None = None, roles: Collection[Role] | None = None
) -> dict[Role, str]:
    """The named topics, as the bag spells them, and those that go with them.

    With a depth topic named, the input is what the node would listen to. Otherwise it is the bag's clouds
    or, if it has none or a mask is named, the images that can only be meant. If `roles` are given, images
    are looked for to fill just those.
    """
    if cloud_topic and Role.DEPTH in named:
        raise SettingError("--topic chooses clouds, and depth_topic images: give only one of them")
    topics = {role: bag.topic_of(role.types, name, _option(role)) for role, name in named.items()}
    if roles is not None:
        topics = _found(bag, topics, roles)
    elif Role.DEPTH not in topics and not cloud_topic:
        has_clouds = CLOUD in bag.types.values()
        if not has_clouds or topics.keys() & {*REGIONS, Role.DEPTH_INFO}:
            topics = _found(bag, topics, list(Role))
    if roles is not None and Role.DEPTH in roles and Role.DEPTH not in topics:
        raise bag.refusal("no depth image, which the node listens for")
    if Role.DEPTH not in topics:
        topics[Role.CLOUD] = bag.topic_of(CLOUD, cloud_topic, "--topic")
    check(topics)
    for image, info in CALIBRATIONS.items():
        if image in topics and info not in topics and (found := _calibration(bag, topics[image])):
            topics[info] = found
    topics = with_calibrations(topics)
    if Role.DEPTH in topics:
        bag.topic_of(CAMERA_INFO, topics[Role.DEPTH_INFO], _option(Role.DEPTH_INFO))
    return topics


def _found(bag: Bag, named: Topics, wanted: Collection[Role]) -> dict[Role, str]:
    """The named topics, and the only candidate for each other wanted role. Without depth, none is added."""
    topics = dict(named)
    for group in [Role.DEPTH], [Role.COLOUR], REGIONS:
        alternatives = [role for role in group if role in wanted]
        if not alternatives or topics.keys() & group:
            continue
        roles = {topic: _role_of(bag, topic) for topic in bag.types if topic not in topics.values()}
        candidates = {topic: role for topic, role in roles.items() if role and role in alternatives}
        if not candidates and Role.DEPTH in alternatives:
            break
        if len(candidates) > 1:
            options = " or ".join(map(_option, alternatives))
            raise bag.refusal(f"{' and '.join(sorted(candidates))}: choose one with {options}")
        topics |= {role: topic for topic, role in candidates.items()}
    return topics


def _role_of(bag: Bag, topic: str) -> Role | None:
    """What a topic probably supplies, judged by its type, its name and its first message."""
    if bag.types[topic] == BOXES and bag.counts[topic]:
        return Role.BOXES
    if bag.types[topic] not in (IMAGE, COMPRESSED) or not (message := _first(bag, topic)):
        return None
    name = topic.casefold()
    encoding = encoding_of(message)
    grey = encoding in (*DEPTH_ENCODINGS, *_GREY_ENCODINGS)
    if _MASK_NAME.search(name):
        # In colour, it may be a segmenter's drawing for people.
        return Role.MASK if grey or "mask" in name else None
    if _INFRARED_NAME.search(name):
        return None
    if encoding in DEPTH_ENCODINGS and (encoding != "mono16" or "depth" in name):
        return Role.DEPTH
    if "depth" in name and encoding == "png":
        return Role.DEPTH
    return None if grey else Role.COLOUR


def _calibration(bag: Bag, image_topic: str) -> str | None:
    """The CameraInfo beside the image, or else the only one in its frame."""
    infos = [topic for topic, kind in bag.types.items() if kind == CAMERA_INFO]
    if (beside := calibration_of(image_topic)) in infos:
        return beside
    if not (image := _first(bag, image_topic)):
        return None
    frames = {topic: info.header.frame_id for topic in infos if (info := _first(bag, topic))}
    found = [topic for topic, frame_id in frames.items() if frame_id == image.header.frame_id]
    return found[0] if len(found) == 1 else None


def _first(bag: Bag, topic: str) -> Any | None:
    return next((record.message for record in bag.records([topic])), None)


def _option(role: Role) -> str:
    return f"--{role.setting.replace('_', '-')}"
