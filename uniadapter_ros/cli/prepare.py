"""`uniadapter prepare`: making a bundle."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from uniadapter_ros.encoders import bundle, without_image_model
from uniadapter_ros.encoders.sources import image_source, is_auto, resolve
from uniadapter_ros.errors import ModelError
from uniadapter_ros.recognition.building import quickest_first
from uniadapter_ros.recognition.known import embed_vocabulary
from uniadapter_ros.settings import RULES
from uniadapter_ros.vocabulary.class_lists import parse_classes

_OF_THIS_MACHINE = ("encoder", "checkpoint", "text_checkpoint", "device")

_log = logging.getLogger(__name__)


def prepare(given: Mapping[str, Any], output: Path) -> list[str]:
    """Write a bundle of these encoders, these classes and these settings. Returns the class names."""
    bundle.check_target(output)
    sources, settings = resolve(given)
    classes = parse_classes(settings.classes)
    if is_auto(settings.encoder):
        try:
            sources.append(image_source())
        except ModelError as error:
            _log.warning("in this bundle, %s", without_image_model(error))
    encoders = [source.build(settings) for source in sources]
    quickest_first(encoders)  # refuses what the robot would
    members = []
    for source, encoder in zip(sources, encoders, strict=True):
        checkpoint = source.checkpoint
        vectors = embed_vocabulary(encoder, classes, settings.templates)
        embeddings = dict(checkpoint.class_embeddings) if encoder.trained_on else {}
        embeddings |= zip([spec.wording for spec in classes], vectors, strict=True)
        facts = {**checkpoint.facts, "templates": settings.templates}
        members.append((source.model.name, replace(checkpoint, class_embeddings=embeddings, facts=facts)))
    stored = {
        name: getattr(settings, name)
        for name in RULES
        if name not in _OF_THIS_MACHINE and getattr(settings, name) != getattr(type(settings), name)
    }
    bundle.write(output, members, {**stored, "classes": [str(spec) for spec in classes]})
    return [spec.name for spec in classes]
