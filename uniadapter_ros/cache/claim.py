"""Who may write a cache file."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage
from uniadapter_ros.support.overwrite import side_path


class Claim:
    """The sole right to write a file, until it is closed or the process ends."""

    def __init__(self, path: Path) -> None:
        side = side_path(path)
        self._path = side.with_name(f".{side.name}.lock")
        try:
            side.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._path.open("ab")
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(self._lock.fileno()), self._path.stat()):
                raise BlockingIOError  # its holder has just removed it, and another has made a new one
        except OSError as error:
            self._lock.close()
            raise StorageError(
                f"{path} is in use by another node or program: give each its own path"
            ) from error
        for draft in storage.abandoned_drafts(side):
            shutil.rmtree(draft, ignore_errors=True)

    def close(self) -> None:
        if not self._lock.closed:
            with suppress(OSError):
                self._path.unlink()
            self._lock.close()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.close()
