"""The files that an evaluation writes."""

import filecmp
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from uniadapter_ros.evaluation.bag_run import PREDICTION_COLUMNS
from uniadapter_ros.evaluation.identity import OBJECT_COLUMNS
from uniadapter_ros.evaluation.outcome import Outcome
from uniadapter_ros.evaluation.report import write_report
from uniadapter_ros.evaluation.results import ROW_COLUMNS
from uniadapter_ros.support.tables import write_table


class Outputs:
    """The output folder, and a list of what this run has written there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: list[Path] = []

    def write_mistakes(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Each row is written as it comes."""
        write_table(self._new("mistakes.csv"), columns, rows)

    @contextmanager
    def predictions(self) -> Iterator[Callable[[list[object]], None]]:
        """Takes rows, which wait on disk and become predictions.csv when the block ends."""
        draft = self._folder / ".predictions.csv"
        with tempfile.TemporaryFile("w+", encoding="utf-8", dir=self._folder) as waiting:
            yield lambda row: print(json.dumps(row), file=waiting)
            waiting.seek(0)
            write_table(draft, PREDICTION_COLUMNS, map(json.loads, waiting))
        # One that is there with other content may have been corrected by the user.
        for number in count(1):
            path = self._folder / ("predictions.csv" if number == 1 else f"predictions-{number}.csv")
            if not path.exists() or filecmp.cmp(path, draft, shallow=False):
                self._written.append(draft.replace(path))
                return

    def write_results(self, results: dict[str, Any], outcome: Outcome) -> None:
        """It adds the list of all files to `results`."""
        if results["physical_objects"]:
            _write_records(self._new("object_results.csv"), OBJECT_COLUMNS, results["physical_objects"])
        _write_records(self._new("results.csv"), ROW_COLUMNS, results["rows"])
        data = self._new("results.json")
        page = self._new("report.html")
        results["files"] = [str(path) for path in self._written]
        data.write_text(json.dumps(results, indent=1, ensure_ascii=False), "utf-8")
        write_report(page, results, outcome)

    def _new(self, name: str) -> Path:
        self._written.append(self._folder / name)
        return self._folder / name


def _write_records(path: Path, columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> None:
    write_table(path, columns, ([record[column] for column in columns] for record in records))
