"""MCAP files. The summary is used where there is one; a file that was never closed is scanned."""

import io
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Schema

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.storage.part import MAX_RECORD, Part, Run, Stored, written_size

_MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time
_CHUNK = struct.Struct("<16xQII")  # uncompressed size, CRC, length of the compression's name
_BLOCK_BYTES = 2**20  # of messages outside chunks, read together

_Record = tuple[int, bytes]  # opcode, content


@dataclass
class _Block:
    """A stretch of the file that is read at once."""

    offset: int
    end: int
    start_time: int = 2**64
    channels: set[int] = field(default_factory=set)  # empty where the file does not say


class McapPart(Part):
    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        super().__init__(path, report)
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, Channel] = {}
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise UniAdapterError("it is not an MCAP file")
            self._blocks = self._from_summary(file) or self._scan(file)
        for channel in self._channels.values():
            schema = self._schemas.get(channel.schema_id)
            self.types[channel.topic] = schema.name if schema else ""

    def runs(self, topics: Collection[str]) -> Iterable[Run]:
        wanted = {number for number, channel in self._channels.items() if channel.topic in topics}
        blocks = [block for block in self._blocks if block.channels & wanted or not block.channels]
        return [Run(block.start_time, partial(self._messages, block, wanted)) for block in blocks if wanted]

    def _from_summary(self, file: BinaryIO) -> list[_Block]:
        summary = None
        with suppress(Exception):  # whatever is wrong with it, the scan does without
            file.seek(0)
            summary = SeekingReader(file, record_size_limit=MAX_RECORD).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes and summary.schemas):
            return []
        counts = summary.statistics.channel_message_counts
        if not counts or not counts.keys() <= summary.channels.keys():
            return []
        self._schemas = summary.schemas
        self._channels = summary.channels
        for number, count in counts.items():
            self.counts[summary.channels[number].topic] += count
        return [
            _Block(
                chunk.chunk_start_offset,
                chunk.chunk_start_offset + chunk.chunk_length,
                chunk.message_start_time,
                set(chunk.message_index_offsets),
            )
            for chunk in summary.chunk_indexes
        ]

    def _scan(self, file: BinaryIO) -> list[_Block]:
        file.seek(len(_MAGIC))
        blocks = [_Block(file.tell(), file.tell())]
        for opcode, content in _records(file, written_size(file)):
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                break
            for record in self._opened(opcode, content):
                self._take_in(*record, blocks[-1])
            blocks[-1].end = file.tell()
            if blocks[-1].end - blocks[-1].offset > _BLOCK_BYTES:
                blocks.append(_Block(file.tell(), file.tell()))
        else:
            self.report(
                f"it was cut short, as when a recorder is killed: {self.counts.total():,} whole messages "
                "are read, and what came after them is lost"
            )
        return [block for block in blocks if block.channels]

    def _take_in(self, opcode: int, content: bytes, block: _Block) -> None:
        if opcode == Opcode.SCHEMA:
            schema = Schema.read(ReadDataStream(io.BytesIO(content)))
            self._schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = Channel.read(ReadDataStream(io.BytesIO(content)))
            self._channels[channel.id] = channel
        elif opcode == Opcode.MESSAGE and len(content) >= _MESSAGE.size:
            number, time = _MESSAGE.unpack_from(content)
            if number in self._channels:
                self.counts[self._channels[number].topic] += 1
                block.channels.add(number)
                block.start_time = min(block.start_time, time)

    def _messages(self, block: _Block, wanted: Collection[int]) -> list[Stored]:
        messages = []
        with self.path.open("rb") as file:
            file.seek(block.offset)
            for outer in _records(file, block.end):
                for opcode, content in self._opened(*outer):
                    if opcode == Opcode.MESSAGE and len(content) >= _MESSAGE.size:
                        number, time = _MESSAGE.unpack_from(content)
                        if number in wanted:
                            channel = self._channels[number]
                            data = content[_MESSAGE.size :]
                            messages.append(Stored(time, channel.topic, channel.message_encoding, data))
        return sorted(messages, key=lambda message: message.time)

    def _opened(self, opcode: int, content: bytes) -> Iterable[_Record]:
        """The records in a chunk, or else the record itself."""
        if opcode != Opcode.CHUNK:
            return [(opcode, content)]
        try:
            data = _chunk_data(content)
        except (ValueError, RuntimeError, struct.error, zstandard.ZstdError) as error:
            self.report(f"a damaged chunk is left out ({error})")
            return []
        return _records(io.BytesIO(data), len(data))


def _records(file: BinaryIO, end: int) -> Iterator[_Record]:
    """Whole records up to `end`, and what there is of a last chunk."""
    while file.tell() + _PREFIX.size <= end and len(prefix := file.read(_PREFIX.size)) == _PREFIX.size:
        opcode, length = _PREFIX.unpack(prefix)
        if not opcode or length > MAX_RECORD:
            return
        content = file.read(min(length, end - file.tell()))
        if len(content) == length or opcode == Opcode.CHUNK:
            yield opcode, content


def _chunk_data(content: bytes) -> bytes:
    """A chunk's records, as far as they are there."""
    size, checksum, name_length = _CHUNK.unpack_from(content)
    name_end = _CHUNK.size + name_length
    compression = content[_CHUNK.size : name_end].decode()
    (length,) = struct.unpack_from("<Q", content, name_end)
    data = content[name_end + 8 :][:length]
    if size > MAX_RECORD:
        raise ValueError(f"it holds {size:,} bytes, more than the limit of {MAX_RECORD:,}")
    whole = len(data) == length
    if compression == "zstd":
        data = zstandard.ZstdDecompressor().stream_reader(data).read(size)
    elif compression == "lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, size)
    elif compression:
        raise ValueError(f"its compression '{compression}' is unknown")
    if whole and checksum and zlib.crc32(data) != checksum:
        raise ValueError("its checksum is wrong")
    return data
