"""Timing two ways of doing one thing, side by side."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from uniadapter_ros.support.printing import print_table


@dataclass(frozen=True)
class Row:
    """Times are in seconds."""

    what: str
    ours: float
    baseline: float | None = None
    against: str = ""


def side_by_side(*actions: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each action's median seconds. They take turns, so a busy moment hits all alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, own in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def show(rows: Iterable[Row]) -> None:
    lines = [
        [
            r.what,
            f"{1e3 * r.ours:,.2f}",
            *((f"{1e3 * r.baseline:,.2f}", f"{r.baseline / r.ours:.2f}x") if r.baseline else ("", "")),
            r.against,
        ]
        for r in rows
    ]
    print_table([["what", "ours (ms)", "baseline (ms)", "speed-up", "baseline"], *lines])
