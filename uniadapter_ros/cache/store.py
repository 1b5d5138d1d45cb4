"""The node's cache file: who may write it, when it is saved, and how a reset is undone."""

import glob
import logging
import os
import threading
import time
from pathlib import Path

from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import StorageError, UniAdapterError

_BACKUPS = 10

_log = logging.getLogger(__name__)


class Keeper:
    """Claims the file and loads it. A failure is kept in `problem`, and the node runs on."""

    def __init__(self, classifier: Classifier, node: str) -> None:
        chosen = classifier.settings.cache_path
        self.path = cache_file.path_for(node, chosen, classifier.memory.stored)
        self.problem = ""
        self._classifier = classifier
        self._lock = threading.RLock()
        self._claim: cache_file.Claim | None = None
        self._barred = ""  # why this node must not write the file
        self._saved_at = time.monotonic()
        try:
            self._claim = cache_file.Claim(self.path)
        except StorageError as error:
            self.problem = str(error)
            if isinstance(error, cache_file.CacheInUseError):
                self._barred = self.problem
        try:
            if os.path.exists(self.path) and self.path.stat().st_size:
                _log.info("%s", self.load())
        except StorageError as error:  # and `cache_file.write` will not replace such a file
            self.problem = str(error)
        except UniAdapterError as error:  # a sound file, whose content saving would lose
            self._barred = self.problem = f"{self.path} could not be loaded: {error}"
        self._saved = self._progress()
        if not chosen:
            self._adopt_siblings()
        if self.problem:
            _log.error("%s. The node runs, but cannot save its cache", self.problem)

    def save(self) -> str:
        with self._lock:
            self._saved_at, progress = time.monotonic(), self._progress()
            try:
                if self._barred:
                    raise StorageError(self._barred)
                self._claim = self._claim or cache_file.Claim(self.path)
                cache_file.write(self.path, self._classifier.snapshot())
            except StorageError as error:
                self.problem = str(error)
                raise
            self.problem, self._saved = "", progress
            return f"saved {self._contents()} to {self.path}"

    def autosave(self, now: bool = False) -> None:
        """Save if there is something new, and the period is over or `now` is set."""
        period = self._classifier.settings.autosave_period
        if (
            period
            and (now or time.monotonic() - self._saved_at >= period)
            and self._progress() != self._saved
        ):
            try:
                self.save()
            except StorageError as error:
                _log.error("the cache was not saved: %s", error)

    def load(self) -> str:
        with self._lock:
            self._classifier.load(self.path)
            return f"loaded {self._contents()} from {self.path}"

    def reset(self) -> str:
        with self._lock:
            before, note = self._classifier.snapshot(), ""
            if not self._barred and any(len(state.owners) for state in before.states.values()):
                try:
                    number = int(self._backups()[-1].suffix[1:]) + 1 if self._backups() else 1
                    cache_file.write(
                        self.path.with_name(f"{self.path.name}.before-reset.{number:06}"), before
                    )
                except StorageError as error:
                    raise StorageError(f"not reset, because it could not be undone: {error}") from error
                for old in self._backups()[:-_BACKUPS]:
                    old.unlink()
                note = "; ~/undo_reset brings it back"
            self._classifier.reset()
            return f"the cache was reset, and taught examples were kept{note}"

    def undo_reset(self) -> str:
        with self._lock:
            if self._barred or not (backups := self._backups()):
                raise StorageError(self._barred or "there is no reset to undo")
            cache = cache_file.read(backups[-1], self._classifier.memory.stored)
            self._classifier.restore(cache)
            self.save()
            backups[-1].unlink()
            return f"restored {self._contents()} from before the reset"

    def close(self) -> None:
        with self._lock:
            self.autosave(now=True)
            self._barred = "the node is shutting down"
            if self._claim:
                self._claim.close()

    def _backups(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.before-reset.{'[0-9]' * 6}"))

    def _progress(self) -> tuple[int, int]:
        return self._classifier.counters.counts["encoded"], self._classifier.revision

    def _contents(self) -> str:
        memory = self._classifier.memory
        return f"{memory.adapter.fill[0]} prototypes and {len(memory.stored.examples)} taught examples"

    def _adopt_siblings(self) -> None:
        """Take over what this node was taught while it ran other encoders."""
        for path in sorted(set(self.path.parent.glob("*.cache")) - {self.path}):
            try:
                self._classifier.adopt(cache_file.read(path))
            except UniAdapterError as error:
                _log.warning("taught examples were not carried over: %s", error)
