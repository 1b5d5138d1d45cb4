"""ROS 1 bags. rosbags reads one that has its index; one that was never closed is scanned."""

import bz2
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.rosbag1 import Reader, ReaderError

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.storage.part import MAX_RECORD, Part, Run, Stored, written_size

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CONNECTION = b"\x07"
_DECOMPRESSORS = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}

_Record = tuple[dict[bytes, bytes], bytes]  # the header's fields, and the data


def open_ros1(path: Path, report: Callable[[str], None]) -> Part:
    try:
        return _Indexed(path, report)
    except ReaderError:
        return _Unindexed(path, report)


class _Indexed(Part):
    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        super().__init__(path, report)
        with Reader(path) as reader:
            self._start = reader.start_time
            for connection in reader.connections:
                self.types[connection.topic] = connection.msgtype
                self.counts[connection.topic] += connection.msgcount

    def runs(self, topics: Collection[str]) -> Iterable[Run]:
        if self.types.keys().isdisjoint(topics):
            return []
        return [Run(self._start, partial(self._messages, topics))]

    def _messages(self, topics: Collection[str]) -> Iterator[Stored]:
        try:
            with Reader(self.path) as reader:
                wanted = [connection for connection in reader.connections if connection.topic in topics]
                for connection, time, data in reader.messages(wanted):
                    yield Stored(time, connection.topic, "ros1", data)
        except (ReaderError, OSError, RuntimeError, ValueError) as error:
            self.report(f"it is damaged, and is read only up to there ({error})")


class _Unindexed(Part):
    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        super().__init__(path, report)
        self._topics: dict[bytes, str] = {}  # by connection
        self._blocks: list[tuple[int, int, set[str]]] = []  # start time, offset, topics
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise UniAdapterError("it is not a ROS 1 bag")
            self._end = written_size(file)
            offset = file.tell()
            for record in _records(file, self._end):
                if messages := self._messages_in(record):
                    self._blocks.append((messages[0].time, offset, {message.topic for message in messages}))
                    self.counts.update(message.topic for message in messages)
                offset = file.tell()
        report(
            f"it has no index, as when a recorder is killed: {self.counts.total():,} whole messages are "
            "read, and what came after them is lost"
        )

    def runs(self, topics: Collection[str]) -> Iterable[Run]:
        return [
            Run(start, partial(self._messages_at, offset, topics))
            for start, offset, held in self._blocks
            if held.intersection(topics)
        ]

    def _messages_at(self, offset: int, topics: Collection[str]) -> list[Stored]:
        with self.path.open("rb") as file:
            file.seek(offset)
            return [
                message
                for message in self._messages_in(next(_records(file, self._end)))
                if message.topic in topics
            ]

    def _messages_in(self, record: _Record) -> list[Stored]:
        messages = []
        for fields, data in self._opened(*record):
            if fields[b"op"] == _CONNECTION:
                topic = fields[b"topic"].decode()
                self._topics[fields[b"conn"]] = topic
                self.types[topic] = _fields(data)[b"type"].decode()
            elif fields[b"op"] == _MESSAGE and fields[b"conn"] in self._topics:
                time = _number(fields[b"time"][:4]) * 10**9 + _number(fields[b"time"][4:])
                messages.append(Stored(time, self._topics[fields[b"conn"]], "ros1", data))
        return sorted(messages, key=lambda message: message.time)

    def _opened(self, fields: dict[bytes, bytes], data: bytes) -> Iterable[_Record]:
        """The records in a chunk, or else the record itself."""
        if fields[b"op"] != _CHUNK:
            return [(fields, data)]
        try:
            if decompressor := _DECOMPRESSORS.get(fields[b"compression"]):
                data = decompressor().decompress(data, min(_number(fields[b"size"]), MAX_RECORD))
        except (OSError, RuntimeError) as error:
            self.report(f"a damaged chunk is left out ({error})")
            return []
        return _records(io.BytesIO(data), len(data))


def _records(file: BinaryIO, end: int) -> Iterator[_Record]:
    """Whole records, and what there is of a last chunk. A chunk that was still open has length 0."""
    while b"op" in (fields := _fields(_counted(file, end)[0])):
        data, whole = _counted(file, end)
        if whole or (fields[b"op"] == _CHUNK and data):
            yield fields, data


def _counted(file: BinaryIO, end: int) -> tuple[bytes, bool]:
    """The bytes that follow their own count, and whether all of them are there."""
    count = file.read(4)
    data = file.read(max(min(_number(count), MAX_RECORD, end - file.tell()), 0))
    return data, len(count) == 4 and len(data) == _number(count)


def _fields(header: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(header)
    fields = {}
    while field := _counted(stream, len(header))[0]:
        name, _, value = field.partition(b"=")
        fields[name] = value
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
