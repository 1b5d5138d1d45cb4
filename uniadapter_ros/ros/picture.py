"""The camera's picture, with a frame and a label drawn on each object."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from uniadapter_ros.inputs.colours import eight_bits
from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.vocabulary.display import caption, class_colour

_LINES = 36  # of text that would fill the picture's height
_LEAST_TEXT = 10  # pixels
_PADDING = 2  # pixels around the text
_SAMPLED = 2000  # points that outline an object


def labelled_picture(scene: Scene, predictions: Sequence[Prediction]) -> np.ndarray | None:
    """[H, W, 3] uint8, or None if the frame has no picture."""
    picture = next((cloud.picture for cloud in scene.frame.clouds if cloud.picture is not None), None)
    if picture is None:
        return None
    image = Image.fromarray(eight_bits(picture))
    draw = ImageDraw.Draw(image)
    font = _font(max(image.height // _LINES, _LEAST_TEXT))
    labels = []
    for prediction, (cloud, rows) in zip(predictions, scene.members, strict=True):
        rows = rows[:: 1 + len(rows) // _SAMPLED]
        places = cloud.pixels_of(rows)
        down, across = np.divmod(places[places >= 0], image.width)
        if cloud.picture is None or not len(down):
            continue
        colour = tuple(round(255 * channel) for channel in class_colour(prediction.label))
        draw.rectangle([across.min(), down.min(), across.max(), down.max()], outline=colour, width=2)
        text = caption(prediction.label, prediction.confidence, prediction.id)
        labels.append((text, across.min(), down.min(), colour))
    for text, left, top, colour in labels:  # last, so that no frame crosses one
        width = font.getlength(text) + 2 * _PADDING
        height = font.size + 2 * _PADDING
        left = max(min(left, image.width - width), 0)
        top = max(top - height, 0)
        draw.rectangle([left, top, left + width, top + height], fill=colour)
        draw.text((left + _PADDING, top + 1), text, fill="black", font=font)
    return np.asarray(image)


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
