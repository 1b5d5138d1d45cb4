"""Prompt templates. A class embedding is the mean over all of them."""

from collections.abc import Sequence

from uniadapter_ros.vocabulary.classes import ClassSpec

POINT_CLOUD = (
    "a point cloud model of {}.",
    "a point cloud of a {}.",
    "a 3d model of a {}.",
    "a rendering of a {}.",
    "a photo of a {}.",
    "a {}.",
)
# Prompts that admit how crude the renderings are do better than "a photo of a".
PICTURE = (
    "a 3d model of a {}.",
    "a rough 3d printed {}.",
    "a melted grey 3d model of a {}.",
    "a low resolution 3d scan of a {}.",
    "a blurry cut-out of a {} on a white background.",
    "a blurry photo of a {}.",
)


def prompts_of(spec: ClassSpec, templates: Sequence[str]) -> list[str]:
    """Each template with the name, with each synonym, and with the name and its description."""
    phrases = spec.words
    if spec.description:
        phrases.append(f"{spec.key}, {spec.description.rstrip('.')}")
    return [template.replace("{}", phrase) for phrase in phrases for template in templates]
