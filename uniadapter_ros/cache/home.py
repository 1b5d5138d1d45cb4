"""A node's default files: one for each lead encoder that it has run, all with the same examples."""

import logging
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.cache.file import CacheFile, read
from uniadapter_ros.errors import StorageError
from uniadapter_ros.recognition.examples import Example

_FINGERPRINT = "[0-9a-f]" * 16

_log = logging.getLogger(__name__)


def path_for(node: str, cache_path: str, encoder: str, fingerprint: str) -> Path:
    """The `cache_path` setting, or by default the node's file for this lead encoder."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros")
    default = home / "uniadapter" / node.strip("/") / f"{encoder}-{fingerprint}.cache"
    return Path(cache_path or default).expanduser()


def sibling_examples(path: Path) -> Iterator[Example]:
    """What the node was taught while it ran other encoders."""
    for sibling in _siblings(path):
        try:
            yield from read(sibling).examples
        except StorageError as error:
            _log.warning("taught examples were not carried over: %s", error)


def forget_in_siblings(path: Path, ids: Collection[str]) -> None:
    """Remove examples from the node's other files, from which they would come back."""
    if not ids:
        return
    for sibling in _siblings(path):
        file = CacheFile(sibling)
        try:
            with Claim(sibling):
                file.accept(file.digest())
                contents = read(sibling)
                kept = contents.examples.without(ids)
                if len(kept) < len(contents.examples):
                    file.write(replace(contents, examples=kept))
        except StorageError as error:
            _log.warning("a forgotten example may come back: %s", error)


def _siblings(path: Path) -> list[Path]:
    return sorted(set(path.parent.glob(f"*-{_FINGERPRINT}.cache")) - {path})
