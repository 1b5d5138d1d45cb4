"""The objects that `finetune` learns from."""

import logging
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.evaluation.archives import archive_clouds
from uniadapter_ros.evaluation.datasets import Dataset
from uniadapter_ros.inputs.bag_topics import input_topics
from uniadapter_ros.inputs.bags import Bag, is_bag
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.topics import named_in
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import find_objects, lone_object
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key

MAX_TARGETS = 5000

_log = logging.getLogger(__name__)


def source_shapes(
    dataset: Dataset, classes: Sequence[ClassSpec], shots: int, settings: Settings, seed: int
) -> tuple[list[np.ndarray], list[int]]:
    """Up to `shots` random unit-sphere clouds of each class, and their class numbers."""
    index = {word: n for n, spec in enumerate(classes) for word in spec.words}
    clouds = []
    labels: list[int] = []
    for n in np.random.default_rng(seed).permutation(len(dataset.labels)).tolist():
        label = index.get(class_key(dataset.labels[n]))
        if label is not None and labels.count(label) < shots:
            item = lone_object(dataset.read(n), settings)
            if not item.problem:
                clouds.append(item.sample.xyz)
                labels.append(label)
    if missing := [spec.name for n, spec in enumerate(classes) if n not in labels]:
        raise UniAdapterError(f"the source has no shapes of: {', '.join(missing)}")
    return clouds, labels


def target_shapes(path: Path, topic: str | None, settings: Settings, seed: int) -> list[np.ndarray]:
    """An even sample of the objects in a bag, folder or .npz file. No label is read."""
    rng = random.Random(seed)
    kept: list[np.ndarray] = []
    usable = (item for item in _objects(path, topic, settings) if not item.problem)
    for seen, item in enumerate(usable, 1):  # reservoir sampling
        if len(kept) < MAX_TARGETS:
            kept.append(item.sample.xyz)
        elif (slot := rng.randrange(seen)) < MAX_TARGETS:
            kept[slot] = item.sample.xyz
    if not kept:
        raise UniAdapterError(f"found no objects in the target {path}")
    return sorted(kept, key=np.ndarray.tobytes)  # even the order of files could betray their classes


def _objects(path: Path, topic: str | None, settings: Settings) -> Iterator[Observation]:
    if is_bag(path):
        yield from _bag_objects(Bag(path), topic, settings)
    elif path.suffix.casefold() == ".npz":
        yield from (lone_object(cloud.measured(), settings) for cloud in archive_clouds(path))
    else:
        for file in cloud_files(path):
            yield from find_objects(Frame([read_cloud(file, settings)]), settings).objects


def _bag_objects(bag: Bag, topic: str | None, settings: Settings) -> Iterator[Observation]:
    tree = TransformTree()
    refused: list[str] = []
    for moment in bag.moments(input_topics(bag, named_in(settings), topic), settings):
        frame, errors = moment.read(tree, settings)
        refused += map(str, errors)
        if not frame:
            continue
        try:
            yield from find_objects(frame, settings).objects
        except CloudError as error:
            refused.append(str(error))
    if refused:
        _log.warning("%d target clouds were refused, the first because: %s", len(refused), refused[0])
