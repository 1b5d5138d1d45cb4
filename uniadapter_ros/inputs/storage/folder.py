"""Which files make up a bag, and opening them. The files are believed; metadata.yaml only checks them."""

import re
import shutil
import sqlite3
import struct
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import zstandard
from mcap.exceptions import McapError

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.storage.mcap_part import McapPart
from uniadapter_ros.inputs.storage.part import Part
from uniadapter_ros.inputs.storage.ros1_part import open_ros1
from uniadapter_ros.inputs.storage.sqlite_part import SqlitePart, with_journal
from uniadapter_ros.support.documents import read_yaml

METADATA = "metadata.yaml"

_PART = re.compile(
    r"(?P<base>[^.].*?)(?:_(?P<number>\d+))?\.(?P<kind>mcap|db3|bag)(?:\.active|\.zstd?)?", re.I
)
_PACKED = (".zstd", ".zst")
_DAMAGE = (ValueError, KeyError, OSError, struct.error, sqlite3.Error, McapError, zstandard.ZstdError)


def is_part(path: Path) -> bool:
    return bool(_PART.fullmatch(path.name))


class BagFiles:
    """The open `parts` of a bag's folder, or of one file. `report` is told what is lost."""

    def __init__(self, path: Path, report: Callable[[str], None]) -> None:
        self._report = report
        self.stated: Counter[str] = Counter()  # messages a topic, by the metadata
        self._earlier: list[Path] = []
        if not path.exists():
            raise UniAdapterError("there is nothing there")
        if path.is_dir():
            paths = self._described(path, _parts_in(path))
        else:
            paths = [path]
            base, number = _place(path)
            alongside = _parts_in(path.parent)
            self._earlier = [each for each in alongside if (base, -1) < _place(each) < (base, number)]
        self.parts = self._open_all(paths)

    def earlier_parts(self) -> list[Part]:
        """Those before a file that was given alone. Only the first part of a split bag has /tf_static."""
        return self._open_all(self._earlier, needed=False)

    def _described(self, folder: Path, found: list[Path]) -> list[Path]:
        """Those of the files that belong to the recording which the metadata describes, if it does."""
        try:
            facts = read_yaml(folder / METADATA)["rosbag2_bagfile_information"]
            listed = [Path(name) for name in facts["relative_file_paths"]]
            for entry in facts["topics_with_message_count"]:
                self.stated[entry["topic_metadata"]["name"]] += int(entry["message_count"])
        except (ValueError, KeyError, TypeError):  # missing, empty or cut short, as after a crash
            listed = []
        places = {_place(path): path for path in listed if is_part(path)}
        bases = {base for base, _ in places}
        ours = [path for path in found if _place(path)[0] in bases]
        if ours:
            for place in sorted(places.keys() - map(_place, ours)):
                self._report(f"{places[place].name} is missing, with its messages")
        return ours or found

    def _open_all(self, paths: list[Path], needed: bool = True) -> list[Part]:
        parts = []
        failures = []
        for path in paths:
            try:
                parts.append(self._open(path))
            except _DAMAGE as error:
                failures.append(f"{path.name} cannot be read: {str(error) or type(error).__name__}")
        if needed and not parts:
            raise UniAdapterError("; ".join(failures) or "it has no .mcap, .db3 or .bag file")
        for failure in failures:
            self._report(f"{failure}; the other files are used")
        return parts

    def _open(self, path: Path) -> Part:
        name = path.name
        report_to_bag = self._report

        def report(problem: str) -> None:
            report_to_bag(f"{name}: {problem}")

        if not (match := _PART.fullmatch(name)):
            raise UniAdapterError("it is no .mcap, .db3 or .bag file")
        if not path.stat().st_size:
            raise UniAdapterError("it is empty")
        if path.suffix.casefold() in _PACKED:
            path = self._unpacked(path, report)
        kind = match["kind"].casefold()
        if kind == "db3":
            return SqlitePart(with_journal(path, self._scratch), report)
        if kind == "mcap":
            return McapPart(path, report)
        return open_ros1(path, report)

    def _unpacked(self, path: Path, report: Callable[[str], None]) -> Path:
        target = self._scratch() / path.stem
        with path.open("rb") as source, target.open("wb") as output:
            try:
                reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
                shutil.copyfileobj(reader, output)
            except zstandard.ZstdError as error:
                report(f"it unpacks only in part ({error})")
        return target

    def _scratch(self) -> Path:
        """A new folder that lives as long as this object."""
        folder = tempfile.mkdtemp(prefix="uniadapter-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def _parts_in(folder: Path) -> list[Path]:
    """A folder's bag files, in order. One that is there both packed and unpacked counts as unpacked."""
    files = {path.name: path for path in folder.iterdir() if is_part(path) and path.is_file()}
    kept = [path for path in files.values() if not (path.suffix.casefold() in _PACKED and path.stem in files)]
    return sorted(kept, key=lambda path: (_place(path), path.name))


def _place(path: Path) -> tuple[str, int]:
    """The recording's name and the part's number, as in `name_3.mcap`; -1 if it has none."""
    match = _PART.fullmatch(path.name)
    if not match:
        return path.name, -1
    return match["base"], int(match["number"] or -1)
