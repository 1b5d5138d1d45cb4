"""rosbag2's SQLite files. The user's files are never written to."""

import shutil
import sqlite3
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from uniadapter_ros.inputs.storage.part import Part, Run, Stored

_JOURNALS = ("-wal", "-journal")
_PATIENCE = 10_000  # rows in succession that are missing, before a damaged table counts as ended
_INDEX = "SELECT timestamp, id, topic_id FROM messages"


def with_journal(path: Path, scratch: Callable[[], Path]) -> Path:
    """The file itself or, if a crash left a journal beside it, a copy with the journal applied."""
    journals = [path.with_name(path.name + ending) for ending in _JOURNALS]
    journals = [journal for journal in journals if journal.is_file() and journal.stat().st_size]
    if not journals:
        return path
    folder = scratch()
    for file in (path, *journals):
        shutil.copyfile(file, folder / file.name)
    with closing(sqlite3.connect(folder / path.name)) as database:
        database.execute("PRAGMA writable_schema = ON")
        database.execute("PRAGMA journal_mode = DELETE")
    return folder / path.name


class SqlitePart(Part):
    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        super().__init__(path, report)
        self._topics: dict[int, tuple[str, str]] = {}  # by id: the name and the encoding
        with self._connect() as database:
            for number, name, kind, encoding in database.execute(
                "SELECT id, name, type, serialization_format FROM topics"
            ):
                self._topics[number] = name, encoding
                self.types[name] = kind
            index = self._read_index(database)
        self._index = index[np.argsort(index[:, 0], kind="stable")]
        for number, count in zip(*np.unique(index[:, 2], return_counts=True), strict=True):
            if number in self._topics:
                self.counts[self._topics[number][0]] += int(count)

    def runs(self, topics: Collection[str]) -> Iterable[Run]:
        wanted = [number for number, (name, _) in self._topics.items() if name in topics]
        rows = self._index[np.isin(self._index[:, 2], wanted)]
        if not len(rows):
            return []
        return [Run(int(rows[0, 0]), partial(self._messages, rows))]

    def _connect(self) -> "closing[sqlite3.Connection]":
        database = sqlite3.connect(f"{self.path.resolve().as_uri()}?immutable=1", uri=True)
        # Otherwise SQLite refuses a whole file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        return closing(database)

    def _read_index(self, database: sqlite3.Connection) -> np.ndarray:
        """[n, 3]: each message's time, row and topic."""
        index = array("q")
        try:
            for row in database.execute(f"{_INDEX} ORDER BY id"):
                index.extend(row)
        except (sqlite3.DatabaseError, TypeError) as error:
            self.report(f"it is damaged or cut short ({error}): the messages that are whole are read")
            del index[len(index) // 3 * 3 :]  # a row that was added only in part
            last = index[-2] if index else 0  # the id of the last whole row
            number = last
            while (number := number + 1) <= last + _PATIENCE:
                found = _one(database, f"{_INDEX} WHERE id = ?", number)
                if found and None not in found:
                    index.extend(found)
                    last = number
        return np.array(index, np.int64).reshape(-1, 3)

    def _messages(self, rows: np.ndarray) -> Iterator[Stored]:
        with self._connect() as database:
            for time, number, topic in map(np.ndarray.tolist, rows):
                if found := _one(database, "SELECT data FROM messages WHERE id = ?", number):
                    yield Stored(time, *self._topics[topic], found[0] or b"")


def _one(database: sqlite3.Connection, query: str, number: int) -> tuple | None:
    """The row, unless it is missing or lies on a damaged page."""
    try:
        return database.execute(query, (number,)).fetchone()
    except sqlite3.DatabaseError:
        return None
