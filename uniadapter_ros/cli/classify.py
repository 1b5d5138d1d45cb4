"""`uniadapter classify`: the objects in cloud files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.segment import units_hint
from uniadapter_ros.prediction import Prediction

_BATCH = 64  # objects

_log = logging.getLogger(__name__)


def classify_files(
    classifier: Classifier, paths: Sequence[Path], columns: Sequence[str] = ()
) -> Iterator[tuple[Path, Prediction | CloudError]]:
    """Each object of each file or folder. A file that cannot be read gives its error, and the rest go on."""
    files = [file for path in paths for file in _files_at(path)]
    waiting: list[tuple[Path, Observation]] = []
    for number, file in enumerate(files, 1):
        try:
            waiting += [(file, observation) for observation in _objects(classifier, file, columns)]
        except CloudError as error:
            yield file, error
        if len(waiting) >= _BATCH or number == len(files):
            predictions = classifier.classify(observation for _, observation in waiting)
            yield from zip((path for path, _ in waiting), predictions, strict=True)
            waiting = []


def _files_at(path: Path) -> list[Path]:
    """A folder's cloud files, or else the path itself, so that reading it says what is wrong."""
    if path.is_dir() and (files := cloud_files(path)):
        return files
    return [path]


def _objects(classifier: Classifier, file: Path, columns: Sequence[str]) -> list[Observation]:
    cloud = read_cloud(file, classifier.settings, columns)
    hint = units_hint(cloud.xyz, classifier.settings)
    try:
        objects = classifier.find(Frame([cloud])).objects
        if not objects:
            problem = "no object was found in it" if len(cloud) else "it has no valid points"
            if hint:
                problem += f"; {hint}"
            raise CloudError(problem)
    except CloudError as error:
        raise CloudError(f"{file}: {error}") from error
    except MemoryError as error:
        raise CloudError(f"{file}: there is not enough memory to find its objects") from error
    if hint:
        _log.warning("%s: %s", file, hint)
    return [replace(each, id=each.id or str(n)) for n, each in enumerate(objects)]
