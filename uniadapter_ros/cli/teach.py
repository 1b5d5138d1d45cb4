"""`uniadapter teach`: changing the examples in a cache file."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache import home
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders import load_at_once
from uniadapter_ros.errors import StorageError, UniAdapterError
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.examples import Example, Specimen


def teach(
    given: Mapping[str, Any],
    path: Path | None,
    node: str,
    *,
    folder: Path | None = None,
    name: str | None = None,
    from_cache: Path | None = None,
    forget: str | None = None,
    columns: Sequence[str] = (),
) -> tuple[Path, list[dict[str, Any]]]:
    """Change the examples in a cache file, all or nothing. Returns its path and its examples."""
    # The image model sees examples when they are first needed, so `auto` does not load it here.
    classifier = Classifier(
        *load_at_once({**given, "classes": (), "cache_path": path or given.get("cache_path")})
    )
    if not (folder or from_cache or forget):
        lead = classifier.encoder
        path = home.path_for(node, classifier.settings.cache_path, lead.model.name, lead.fingerprint)
        return path, cache_file.read(path).examples.summary()
    others = cache_file.read(from_cache).examples if from_cache else ()
    files = _labelled_files(folder, name) if folder else []
    lessons = [_example(classifier, file, label, columns) for file, label in files]
    with closing(CacheStore(classifier, node)) as store:
        if store.problem:
            raise StorageError(store.problem)
        with store.teaching():
            if forget:
                classifier.forget(forget)
            classifier.adopt(others)
            classifier.add_examples(lessons)
    return store.path, classifier.taught()


def _example(classifier: Classifier, file: Path, name: str, columns: Sequence[str]) -> Example:
    cloud = read_cloud(file, replace(classifier.settings, id_field="none"), columns)
    try:
        return Example.of(Specimen(lone_object(cloud, classifier.settings)), name)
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
