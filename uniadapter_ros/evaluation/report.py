"""One self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment

from uniadapter_ros.evaluation.metrics import Detail
from uniadapter_ros.evaluation.results import tables


def _embedded(figure: Any) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(picture, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()


def write_report(path: Path, results: dict[str, Any], details: Mapping[str, Detail]) -> None:
    charts, mistakes, main = {}, [], details[results["adapter"]]
    if main.score.count:
        from uniadapter_ros.evaluation import figures

        charts = {
            "Accuracy along the stream": _embedded(figures.along_the_stream(details)),
            "Reliability: on the diagonal, confidence is accuracy": _embedded(figures.reliability(details)),
            f"Confusion matrix of {results['adapter']}": _embedded(figures.confusion(main)),
        }
        mistakes = [(mistake, _embedded(figures.portrait(mistake))) for mistake in main.mistakes]
    template = Environment(autoescape=True).from_string(
        Path(__file__).with_suffix(".html").read_text("utf-8")
    )
    path.write_text(
        template.render(results=results, tables=tables(results), charts=charts, mistakes=mistakes), "utf-8"
    )
