"""The options of `uniadapter evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uniadapter_ros.evaluation.corruptions import CLEAN


@dataclass(frozen=True)
class Options:
    """docs/evaluation.md describes them."""

    output: Path = Path("uniadapter-report")
    methods: Sequence[str] = ("none", "robust", "uni-adapter")
    corruptions: Sequence[str] = (CLEAN,)
    severity: int = 5
    orders: Sequence[str] = ("shuffled",)
    seeds: int = 3
    seed: int = 0
    limit: int | None = None
    topic: str | None = None
    tf: Sequence[str] = ()
    columns: Sequence[str] = ()
    truth: str | None = None
    truth_field: str = ""
    instance_field: str = ""
    label_names: Sequence[str] = ()
    cache: Path | None = None
    target_precision: float = 0.95
