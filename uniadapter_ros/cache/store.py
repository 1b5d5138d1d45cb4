"""Keeping a classifier's cache on disk for as long as a node lives."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uniadapter_ros.cache import home
from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.cache.file import CacheFile, read
from uniadapter_ros.errors import StorageError, UniAdapterError

if TYPE_CHECKING:
    from uniadapter_ros.classifier import Classifier

BACKUPS = 10  # of each occasion
_RETRY = 1.0  # seconds between attempts to take the lock
_RETRY_SAVE = 10.0  # seconds between attempts to save examples

_log = logging.getLogger(__name__)


class CacheStore:
    """The path, its lock, and what was last read or written there.

    A request returns a sentence for its caller, or raises. Whatever keeps the file from being
    saved stands in `problem`, and the classifier runs on.
    """

    def __init__(self, classifier: "Classifier", node: str) -> None:
        self.problem = ""
        self._classifier = classifier
        self._node = node
        self._lock = threading.RLock()
        self._closed = False
        self._claim: Claim | None = None
        self._tried_at = 0.0  # to take the lock
        self._written_at = 0.0
        self._move_to(classifier.settings.cache_path)
        try:
            if self._file.digest():
                _log.info("%s", self._load())
        except UniAdapterError as error:
            self.problem = str(error)
        self._adopt_siblings()

    @property
    def path(self) -> Path:
        return self._file.path

    def save(self) -> str:
        with self._lock:
            self._write(learning=True)
            return f"saved {self._in_words()} to {self.path}"

    def load(self) -> str:
        with self._lock:
            read(self.path, self._classifier.blank())  # a refusal should leave no backup behind
            if self._learning_is_unsaved and self._claim:
                self._back_up("before-load", objects=True)
            return self._load()

    def reset(self) -> str:
        with self._lock:
            try:
                backup = self._back_up("before-reset")
            except StorageError as error:
                raise StorageError(f"not reset, because it could not be undone: {error}") from error
            self._classifier.reset()
            note = "; ~/undo_reset brings it back" if backup else ""
            return f"the cache was reset, and taught examples were kept{note}"

    def clear_objects(self) -> str:
        with self._lock:
            backup = None
            try:
                if self._classifier.snapshot().objects:
                    backup = self._back_up("before-clear", objects=True)
            except StorageError as error:
                raise StorageError(f"not cleared, because no copy could be kept: {error}") from error
            self._classifier.clear_objects()
            note = f"; a copy is in {backup}" if backup else ""
            return f"the remembered objects were cleared{note}"

    def undo_reset(self) -> str:
        """Bring back what was learned before the last reset. Examples stay as they are now."""
        with self._lock:
            self._hold()
            backups = self._file.backups("before-reset")
            if not backups:
                raise StorageError("there is no reset to undo")
            before = read(backups[-1], self._classifier.blank())
            newer = self._back_up("before-undo")
            self._classifier.restore(Contents(before.learned))
            self._write(learning=True)
            backups[-1].unlink()
            note = f"; what was learned since is in {newer}" if newer else ""
            return f"restored {self._in_words()} from before the reset{note}"

    @contextmanager
    def teaching(self) -> Iterator[None]:
        """Around a change of the examples, all or none.

        It is saved at once. If it cannot be, it holds all the same, and this raises.
        """
        with self._lock:
            with suppress(UniAdapterError):  # the save below meets it again
                self._hold()
                self._take_in()
            before = self._classifier.examples
            try:
                yield
            except BaseException:
                self._classifier.set_examples(before)
                raise
            self._forgotten |= set(before.ids) - set(self._classifier.examples.ids)
            try:
                self._write(learning=self._autosaves)
            except UniAdapterError as error:
                raise StorageError(f"the change holds for now, but it was not saved: {error}") from error

    def update(self, changes: Mapping[str, Any]) -> None:
        """Change the classifier's settings, all or none, and switch files if `cache_path` says so."""
        with self._lock:
            settings = self._classifier.settings
            setting = settings.updated(changes).cache_path
            target = CacheFile(self._path_for(setting))
            if target.path.resolve() == self.path.resolve():
                self._classifier.update(**changes)
                return
            found = target.unseen(self._classifier.blank())
            self._classifier.update(**changes)
            try:
                self._switch(setting, found)
            except Exception:
                self._classifier.update(**{name: getattr(settings, name) for name in changes})
                raise

    def tick(self) -> None:
        """Call often: it takes the lock once that is free, and saves what is due."""
        with self._lock:
            now = time.monotonic()
            if self._closed:
                return
            if not self._claim and now - self._tried_at >= _RETRY:
                self._tried_at = now
                self._take_over()
            waited = now - self._written_at
            period = self._classifier.settings.autosave_period
            if period and waited >= period and self._learning_is_unsaved:
                self._try_to_write(learning=True)
            elif self._examples_are_unsaved and (waited >= _RETRY_SAVE or not self.problem):
                self._try_to_write(learning=False)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._flush()
                self._release()
                self._closed = True

    @property
    def _autosaves(self) -> bool:
        return self._classifier.settings.autosave_period > 0

    @property
    def _learning_is_unsaved(self) -> bool:
        return self._classifier.progress != self._saved_progress

    @property
    def _examples_are_unsaved(self) -> bool:
        ours = self._classifier.examples
        stored = self._on_disk.examples
        return ours is not stored and ours.ids != stored.ids

    def _path_for(self, setting: str) -> Path:
        lead = self._classifier.encoder
        return home.path_for(self._node, setting, lead.model.name, lead.fingerprint)

    def _move_to(self, setting: str) -> None:
        """Start on a path, knowing nothing of what is there."""
        self._file = CacheFile(self._path_for(setting))
        self._on_disk = self._classifier.blank()
        self._saved_progress = self._classifier.progress
        self._forgotten: set[str] = set()  # ids that the node's other default files may still hold
        self._written_at = time.monotonic()
        self._tried_at = time.monotonic()
        self.problem = ""
        try:
            self._hold()
        except StorageError as error:
            self.problem = str(error)

    def _switch(self, setting: str, found: tuple[Contents, str] | None) -> None:
        """Leave one file for another. Examples stay with their file, unless it could not take them."""
        self._flush()
        if found and self._learning_is_unsaved and self._claim:
            with suppress(StorageError):
                self._back_up("before-load", objects=True)
        unsaved = self._classifier.examples.without(self._on_disk.examples.ids)
        contents = found[0] if found else replace(self._classifier.snapshot(), examples=unsaved)
        self._classifier.restore(replace(contents, examples=contents.examples.joined(unsaved)), alone=True)
        self._release()
        self._move_to(setting)
        if found:
            self._note_read(*found)
        self._adopt_siblings()
        if not found:
            self._try_to_write(learning=True)

    def _hold(self) -> None:
        if self._closed:
            raise StorageError("the node is shutting down")
        self._claim = self._claim or Claim(self.path)

    def _release(self) -> None:
        if self._claim:
            self._claim.close()
        self._claim = None

    def _take_over(self) -> None:
        """Take the lock if it is free now, and with it what its last holder saved."""
        try:
            self._hold()
            if not self._learning_is_unsaved and self._file.unseen(self._on_disk):
                self._load()
            self._take_in()
        except UniAdapterError as error:
            self.problem = str(error)
        else:
            self.problem = ""
            _log.info("%s can be saved now", self.path)

    def _load(self) -> str:
        digest = self._file.digest()
        contents = read(self.path, self._classifier.blank())
        self._classifier.restore(contents)
        self._note_read(contents, digest)
        return f"loaded {self._in_words()} from {self.path}"

    def _note_read(self, contents: Contents, digest: str) -> None:
        self._file.accept(digest)
        self._on_disk = contents
        self._saved_progress = self._classifier.progress
        if self._claim:
            self.problem = ""

    def _take_in(self) -> None:
        """If someone else has put a cache at the path, take in its examples and keep a copy of it."""
        if found := self._file.unseen(self._classifier.blank()):
            contents, digest = found
            self._classifier.adopt(contents.examples)
            copy = self._file.keep_copy()
            self._file.accept(digest)
            self._on_disk = contents
            _log.warning(
                "%s was written by someone else. Its taught examples were taken in, and it is kept as %s",
                self.path,
                copy,
            )

    def _write(self, learning: bool) -> None:
        """Save the examples, with what has been learned or else with what the file had."""
        self._written_at = time.monotonic()
        try:
            self._hold()
            self._take_in()
            progress = self._classifier.progress
            if learning:
                contents = self._classifier.snapshot()
            else:
                stored = self._on_disk
                contents = Contents(stored.learned, self._classifier.examples, objects=stored.objects)
            self._file.write(contents)
        except UniAdapterError as error:
            self.problem = str(error)
            raise
        self.problem = ""
        self._on_disk = contents
        if learning:
            self._saved_progress = progress
        self._pass_on_forgetting()

    def _try_to_write(self, learning: bool) -> None:
        try:
            self._write(learning)
        except UniAdapterError as error:
            _log.error("the cache was not saved: %s", error)

    def _flush(self) -> None:
        """Save what would otherwise be lost, also if the file has been replaced or removed."""
        with suppress(UniAdapterError):
            if not self._file.digest():
                self._on_disk = Contents(self._on_disk.learned, objects=self._on_disk.objects)
            elif self._claim:
                self._take_in()
        learning = self._autosaves and self._learning_is_unsaved
        if learning or self._examples_are_unsaved:
            self._try_to_write(learning)

    def _back_up(self, occasion: str, objects: bool = False) -> Path | None:
        """Keep what has been learned, and with `objects` the remembered ones, if there is anything."""
        contents = self._classifier.snapshot()
        if not objects:
            contents = replace(contents, objects=())
        if not (contents.has_learned or contents.objects):
            return None
        self._hold()
        return self._file.back_up(occasion, contents, BACKUPS)

    def _adopt_siblings(self) -> None:
        if self._classifier.settings.cache_path:
            return
        self._forgotten |= set(self._on_disk.forgotten)
        try:
            self._classifier.adopt(e for e in home.sibling_examples(self.path) if e.id not in self._forgotten)
        except UniAdapterError as error:
            _log.warning("taught examples were not carried over: %s", error)

    def _pass_on_forgetting(self) -> None:
        if self.path == self._path_for(""):
            home.forget_in_siblings(self.path, self._forgotten - set(self._classifier.examples.ids))
        self._forgotten.clear()

    def _in_words(self) -> str:
        """What was last read or written."""
        adapter = self._classifier.settings.adapter
        states = [learned.states.get(adapter) for learned in self._on_disk.learned.values()]
        prototypes = sum(len(state.owners) for state in states if state)
        objects = f", with {len(self._on_disk.objects)} remembered objects" if self._on_disk.objects else ""
        return f"{prototypes} prototypes and {len(self._on_disk.examples)} taught examples{objects}"
