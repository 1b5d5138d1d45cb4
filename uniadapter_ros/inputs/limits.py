"""The limits on a frame's size."""

from uniadapter_ros.errors import CloudError
from uniadapter_ros.settings import Settings


def check_size(points: int, settings: Settings) -> None:
    if points > settings.max_points:
        raise CloudError(f"{points:,} points is more than max_points ({settings.max_points:,})")


def check_count(objects: int, settings: Settings) -> None:
    if objects > settings.max_objects:
        raise CloudError(f"{objects:,} objects is more than max_objects ({settings.max_objects:,})")


def check_faces(faces: int, settings: Settings) -> None:
    """A closed surface has two triangles a vertex."""
    if faces > 2 * settings.max_points:
        raise CloudError(f"{faces:,} faces is more than twice max_points ({settings.max_points:,})")


def check_pixels(pixels: int, settings: Settings) -> None:
    """A colour camera has many more pixels than a depth camera has points."""
    if pixels > 10 * settings.max_points:
        raise CloudError(f"{pixels:,} pixels is more than ten times max_points ({settings.max_points:,})")
