"""One self-contained HTML page."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

from jinja2 import Environment

from uniadapter_ros.evaluation.confusion import matrix
from uniadapter_ros.evaluation.outcome import Outcome
from uniadapter_ros.evaluation.tables import tables
from uniadapter_ros.evaluation.wording import counted, things

_MOST_ROWS = 1000  # of a table
_DPI = 120


def write_report(path: Path, results: dict[str, Any], outcome: Outcome) -> None:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        results=results,
        tables=tables(results),
        most_rows=_MOST_ROWS,
        things=things(results),
        counted=counted,
        matrix=matrix(outcome.details[results["adapter"]].confusion),
        overhead=outcome.overhead,
        mistakes=outcome.mistakes.worst_first(),
        pictures=_pictures(results, outcome),
    )
    path.write_text(page, "utf-8")


def _pictures(results: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    from uniadapter_ros.evaluation import figures, overhead_figure  # Matplotlib is slow to load

    pictures: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        if outcome.overhead:
            pictures["overhead"] = _embedded(overhead_figure.from_above(outcome.overhead))
        if results["rows"]:
            pictures["curve"] = _embedded(figures.accuracy_over_time(outcome.details, things(results)))
            pictures["reliability"] = _embedded(figures.reliability(outcome.details))
        pictures["mistakes"] = [_embedded(figures.portrait(each)) for each in outcome.mistakes.worst_first()]
    return pictures


def _embedded(figure: Any) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=_DPI)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
