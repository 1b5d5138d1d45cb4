"""A cache file, which is never written over unread."""

import glob
import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from uniadapter_ros.cache import format_1, layout, object_layout
from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage
from uniadapter_ros.support.hub import file_digest
from uniadapter_ros.support.overwrite import overwrite, side_path, spare_of

KIND = "cache"
_DIGITS = 6  # of a backup's number

_log = logging.getLogger(__name__)


def read(path: Path, like: Contents | None = None) -> Contents:
    """The contents of a file; with `like`, only if they share an encoder with it."""
    try:
        header, arrays = storage.read(path, KIND)
    except StorageError:
        if not (os.path.isfile(path) and os.path.isfile(spare_of(path))):
            raise
        _log.warning("the last save of %s was cut short, so its spare is read", path)
        header, arrays = storage.read(spare_of(path), KIND)
    unpack = format_1.unpack if header["version"] == 1 else layout.unpack
    try:
        objects = object_layout.unpack(header.get("objects", ()), arrays)
        contents = replace(unpack(header, arrays), objects=objects)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise StorageError(f"{path} is damaged: {error!r}") from error
    if like and not contents.shares_an_encoder(like):
        raise StorageError(
            f"{path} belongs to the encoder {contents.owners}, not {like.owners}; its taught examples "
            "can be carried over with `uniadapter teach --from-cache`"
        )
    return contents


def _packed(contents: Contents) -> tuple[dict[str, Any], storage.Arrays]:
    header, arrays = layout.pack(contents)
    header["objects"], of_objects = object_layout.pack(contents.objects)
    return header, arrays | of_objects


class CacheFile:
    """A path, and a memory of what was there when it was last read or written."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self._known = ""  # that content's digest

    def digest(self) -> str:
        """The digest of what is there now; empty if nothing is."""
        try:
            return file_digest(self.path) if self.path.stat().st_size else ""
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError as error:
            raise StorageError(f"cannot read {self.path}: {error.strerror}") from error

    def accept(self, digest: str) -> None:
        """Note that content of this digest has been dealt with, and may be written over."""
        self._known = digest

    def unseen(self, like: Contents) -> tuple[Contents, str] | None:
        """What someone else has put there, and its digest. Anything but a cache of these encoders raises."""
        digest = self.digest()
        if digest in ("", self._known):
            return None
        try:
            return read(self.path, like), digest
        except StorageError as error:
            raise StorageError(
                f"{error}. It is not overwritten: move it away, or choose another path"
            ) from error

    def write(self, contents: Contents) -> None:
        """Replace the file, if what it holds has been accepted. The caller holds its claim."""
        written = ""

        def approve(draft: Path) -> None:
            nonlocal written
            written = file_digest(draft)
            if self.digest() not in ("", self._known):
                raise StorageError(f"{self.path} was changed by another program, and is not overwritten")

        overwrite(self.path, KIND, *_packed(contents), approve=approve)
        self._known = written

    def save(self, contents: Contents) -> None:
        """Claim the file and replace it. If anything of another writer's would go, a copy stays."""
        with Claim(self.path):
            if found := self.unseen(contents):
                theirs, digest = found
                examples_go = set(theirs.examples.ids) - set(contents.examples.ids)
                encoders_go = theirs.learned.keys() - contents.learned.keys()
                objects_go = {each.id for each in theirs.objects} - {each.id for each in contents.objects}
                if examples_go or encoders_go or objects_go:
                    _log.warning(
                        "%s held more than is saved now: it is kept as %s", self.path, self.keep_copy()
                    )
                self.accept(digest)
            self.write(contents)

    def keep_copy(self) -> Path:
        """Copy the file as it is. Such copies are never removed."""
        copy = self._next_backup("replaced")
        try:
            shutil.copy(self.path, copy)
        except OSError as error:
            copy.unlink(missing_ok=True)
            raise StorageError(f"cannot keep a copy of {self.path}: {error.strerror}") from error
        return copy

    def back_up(self, occasion: str, contents: Contents, most: int) -> Path:
        """Write `contents` beside the file, and keep the newest `most` backups of this occasion."""
        backup = self._next_backup(occasion)
        overwrite(backup, KIND, *_packed(contents), like=self.path)
        for old in self.backups(occasion)[:-most]:
            old.unlink()
        return backup

    def backups(self, occasion: str) -> list[Path]:
        """The backups of this occasion, oldest first."""
        stem = self._stem()
        return sorted(stem.parent.glob(f"{glob.escape(stem.name)}.{occasion}.{'[0-9]' * _DIGITS}"))

    def _next_backup(self, occasion: str) -> Path:
        number = 1 + max((int(backup.suffix[1:]) for backup in self.backups(occasion)), default=0)
        stem = self._stem()
        return stem.with_name(f"{stem.name}.{occasion}.{number:0{_DIGITS}}")

    def _stem(self) -> Path:
        """The path that backups are named after: if it can be, the one given, which may be a link."""
        return self.path if os.access(self.path.parent, os.W_OK) else side_path(self.path)
