"""Work on files: classifying them, teaching from them, and making a bundle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uniadapter_ros import encoders
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders import bundle
from uniadapter_ros.errors import CloudError, UniAdapterError
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.inputs.frames import Frame, lone_object
from uniadapter_ros.memory import vocabulary_for
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.taught import Example
from uniadapter_ros.settings import RULES

_BATCH = 64
_OF_THIS_MACHINE = ("encoder", "checkpoint", "text_checkpoint", "device")


def classify_files(
    classifier: Classifier, paths: Sequence[Path]
) -> Iterator[tuple[Path, Prediction | CloudError]]:
    """Each object of each file or folder. A file that cannot be read gives its error, and the rest go on."""
    files = [file for path in paths for file in ((cloud_files(path) or [path]) if path.is_dir() else [path])]
    waiting: list[tuple[Path, Object]] = []
    for number, file in enumerate(files, 1):
        try:
            waiting += [(file, item) for item in _objects(classifier, file)]
        except CloudError as error:
            yield file, error
        if len(waiting) >= _BATCH or number == len(files):
            predictions = classifier.name([item for _, item in waiting])
            yield from zip((path for path, _ in waiting), predictions, strict=True)
            waiting = []


def _objects(classifier: Classifier, file: Path) -> list[Object]:
    cloud = read_cloud(file, classifier.settings)
    try:
        objects = classifier.find(Frame([cloud])).objects
        if not objects:
            raise CloudError("no object was found in it" if len(cloud) else "it has no valid points")
    except CloudError as error:
        raise CloudError(f"{file}: {error}") from error
    for n, item in enumerate(objects):
        item.id = item.id or str(n)
    return objects


def teach(
    given: Mapping[str, Any],
    path: Path | None,
    node: str,
    *,
    folder: Path | None = None,
    name: str | None = None,
    from_cache: Path | None = None,
    forget: str | None = None,
) -> tuple[Path, list[dict[str, Any]]]:
    """Change the examples in a cache file, all or nothing. Returns its path and its examples."""
    classifier = Classifier(**given)
    path = path or cache_file.path_for(node, classifier.settings.cache_path, classifier.memory.stored)
    if not (folder or from_cache or forget):
        return path, cache_file.read(path).summary()["taught"]
    with cache_file.Claim(path):
        if path.exists():
            classifier.load(path)
        if forget:
            classifier.forget(forget)
        if from_cache:
            classifier.adopt(cache_file.read(from_cache))
        if folder:
            examples = [_example(classifier, file, label) for file, label in _labelled_files(folder, name)]
            classifier.adopt(replace(classifier.memory.stored, examples=examples))
        cache_file.write(path, classifier.snapshot())
    return path, classifier.taught()


def _example(classifier: Classifier, file: Path, name: str) -> Example:
    cloud = read_cloud(file, replace(classifier.settings, id_field="none"))
    try:
        return Example.of(lone_object(cloud, classifier.encoder.model.points, classifier.settings), name)
    except UniAdapterError as error:
        raise UniAdapterError(f"{file}: {error}") from error


def _labelled_files(folder: Path, name: str | None) -> list[tuple[Path, str]]:
    files = [folder] if folder.is_file() else cloud_files(folder)
    if not files:
        raise UniAdapterError(f"there are no cloud files in {folder}")
    if loose := [file for file in files if not name and folder in (file, file.parent)]:
        raise UniAdapterError(
            f"{loose[0]} has no class: put it in a folder named for its class, or give --name"
        )
    return [(file, name or file.relative_to(folder).parts[0]) for file in files]


def prepare(given: Mapping[str, Any], output: Path) -> list[str]:
    """Write a bundle of this encoder, these classes and these settings. Returns the class names."""
    bundle.check_target(output)
    model, checkpoint, settings = encoders.resolve(given)
    vocabulary = vocabulary_for(encoders.build(model, checkpoint, settings), settings)
    stored = {
        name: getattr(settings, name)
        for name in RULES
        if name not in _OF_THIS_MACHINE and getattr(settings, name) != getattr(type(settings), name)
    }
    kept = checkpoint.class_embeddings if "classes" in checkpoint.facts else {}
    embeddings = kept | {str(spec): vector for spec, vector in vocabulary.items()}
    checkpoint = replace(
        checkpoint, class_embeddings=embeddings, facts={**checkpoint.facts, "templates": settings.templates}
    )
    bundle.write(output, model.name, checkpoint, {**stored, "classes": [str(spec) for spec in vocabulary]})
    return [spec.name for spec in vocabulary]
