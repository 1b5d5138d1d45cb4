"""tf2_msgs/TFMessage as plain values. rclpy builds six objects a transform, too slow for a busy /tf."""

import struct

from uniadapter_ros.inputs.links import SECOND
from uniadapter_ros.inputs.transforms import Transform

_START = 4  # CDR's encapsulation header, from whose end fields are aligned


def read_transforms(data: bytes) -> list[Transform]:
    """The transforms of a message in plain CDR. Raises ValueError if it is malformed."""
    order = {b"\0\0": ">", b"\0\1": "<"}.get(data[:2])
    if order is None:
        raise ValueError("it is not in plain CDR")
    read_count = struct.Struct(f"{order}I").unpack_from
    read_header = struct.Struct(f"{order}iII").unpack_from  # the stamp, and the length of the parent's name
    read_values = struct.Struct(f"{order}7d").unpack_from
    body = data[_START:]
    transforms = []
    try:
        at = 4
        for _ in range(*read_count(body)):
            seconds, nanoseconds, length = read_header(body, at)
            at += 12
            parent = body[at : at + length - 1].decode()  # a name ends with a zero byte
            at += length + -length % 4  # padding, to where a count is aligned
            (length,) = read_count(body, at)
            at += 4
            child = body[at : at + length - 1].decode()
            at += length + -(at + length) % 8  # likewise for a float64
            transforms.append((seconds * SECOND + nanoseconds, parent, child, read_values(body, at)))
            at += 56
    except struct.error as error:
        raise ValueError("it is cut short") from error
    return transforms
