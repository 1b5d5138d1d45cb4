"""Writing a stored file over a user's own: its mode and owner stay, and it may be a bind mount."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage

_CANNOT_RENAME = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EROFS)


def side_path(path: Path) -> Path:
    """The path that the lock, drafts and backups of a file are named after.

    It is the file's own, unless only the file can be written and not its folder, as in a container.
    """
    path = path.resolve()
    if os.access(path.parent, os.W_OK) or not os.access(path, os.W_OK):
        return path
    from platformdirs import user_state_path

    folder = hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:16]
    return user_state_path("uniadapter") / folder / path.name


def spare_of(path: Path) -> Path:
    """Where the new content waits, whole, while a file that cannot be replaced is written in place."""
    side = side_path(path)
    return side.with_name(f".{side.name}.spare")


def overwrite(
    path: Path,
    kind: str,
    header: Mapping[str, Any],
    arrays: storage.Arrays,
    *,
    like: Path | None = None,
    approve: Callable[[Path], None] = lambda draft: None,
) -> None:
    """As `storage.write`, with the mode and owner of the file that was there, or else of `like`.

    `approve` is shown the finished draft at the last moment, and may raise to keep the old file.
    """
    target = path.resolve()
    side = side_path(target)
    try:
        side.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=side.parent, prefix=f".{side.name}.tmp") as folder:
            draft = Path(folder, "draft")
            try:
                storage.write(draft, kind, header, arrays)
            except StorageError as error:  # its message names the draft
                raise error.__cause__ or error from None
            _copy_access(like or target, draft)
            approve(draft)
            _put_in_place(draft, target)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _copy_access(original: Path, draft: Path) -> None:
    if original.exists():
        status = original.stat()
        with suppress(OSError):  # only root may give a file away, and FAT has no owners or modes
            os.chown(draft, status.st_uid, status.st_gid)
        with suppress(OSError):
            shutil.copymode(original, draft)


def _put_in_place(draft: Path, target: Path) -> None:
    spare = spare_of(target)
    try:
        storage.rename(draft, target)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME or not target.is_file():
            raise
        with target.open("r+b") as file:
            storage.rename(draft, spare)
            with spare.open("rb") as content:
                shutil.copyfileobj(content, file)
            file.truncate()
            os.fsync(file.fileno())
    spare.unlink(missing_ok=True)
