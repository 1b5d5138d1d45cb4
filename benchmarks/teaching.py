"""Teaching an object from a few real views: python -m benchmarks.teaching DATA [STORE]

STORE is a file that keeps the image model's embeddings for a rerun. Every figure is a percentage.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks import teaching_sets
from benchmarks.real import add_arguments, stored_image_model
from benchmarks.teaching_sets import View
from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.support.printing import print_table

COLUMNS = ("other views", "other height", "pulled in", "of its class", "together", "height", "untaught")
_PREFIX = "my "

Lessons = dict[str, np.ndarray]  # for each object, the numbers of the views that are taught
Outcomes = Iterator[tuple[str, np.ndarray]]  # a column, and whether each view that counts there got the name


class Trial:
    """Views, and their embeddings. `later` are the same views as they are seen after teaching."""

    def __init__(
        self, encoders: Sequence[Encoder], views: Sequence[View], later: Sequence[View] | None = None
    ) -> None:
        self._encoders = encoders
        self._views = views
        self._observations = [view.observation for view in later or views]
        self._embeddings = Classifier(encoders, classes=()).embed(self._observations)
        self._things = np.array([view.thing for view in views])
        self._kinds = np.array([view.kind for view in views])
        self._heights = np.array([view.height for view in views])

    def figures(
        self, count: int = 5, classes: Sequence[str] = (), seeds: Sequence[int] = (0, 1)
    ) -> dict[str, float]:
        """By column, after teaching `count` random views of each object, all from one height."""
        outcomes: defaultdict[str, list[bool]] = defaultdict(list)
        for seed in seeds:
            if lessons := dict(self._lessons(count, seed)):
                for title, named in chain(self._alone(lessons, classes), self._together(lessons, classes)):
                    outcomes[title] += named.tolist()
        return {title: 100 * float(np.mean(named)) for title, named in outcomes.items() if named}

    def _alone(self, lessons: Lessons, classes: Sequence[str]) -> Outcomes:
        for thing, rows in lessons.items():
            named = self._labels({thing: rows}, classes) == _PREFIX + thing
            level, elsewhere = self._rest(rows)
            others = self._things != thing
            yield "other views", named[level]
            yield "other height", named[elsewhere]
            yield "pulled in", named[others]
            yield "of its class", named[others & (self._kinds == self._kinds[rows[0]])]

    def _together(self, lessons: Lessons, classes: Sequence[str]) -> Outcomes:
        """All objects are taught, and then, for `untaught`, every second one."""
        right = self._labels(lessons, classes) == np.char.add(_PREFIX, self._things)
        for rows in lessons.values():
            level, elsewhere = self._rest(rows)
            yield "together", right[level]
            yield "height", right[elsewhere]
        half = dict(list(lessons.items())[::2])
        untaught = self._labels(half, classes)[~np.isin(self._things, list(half))]
        yield "untaught", np.char.startswith(untaught, _PREFIX)

    def _lessons(self, count: int, seed: int) -> Iterator[tuple[str, np.ndarray]]:
        """The seed also chooses the height."""
        rng = np.random.default_rng(seed)
        heights = np.unique(self._heights)
        for thing in dict.fromkeys(self._things.tolist()):
            rows = np.flatnonzero((self._things == thing) & (self._heights == heights[seed % len(heights)]))
            if len(rows) > count:
                yield thing, rng.choice(rows, count, replace=False)

    def _rest(self, taught: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the taught object's other views: from the same height, and from another."""
        own = self._things == self._things[taught[0]]
        own[taught] = False
        level = self._heights == self._heights[taught[0]]
        return own & level, own & ~level

    def _labels(self, lessons: Lessons, classes: Sequence[str]) -> np.ndarray:
        classifier = Classifier(self._encoders, classes=classes)
        for thing, rows in lessons.items():
            for row in rows:
                classifier.teach(self._views[row].observation, _PREFIX + thing)
        return np.array([each.label for each in classifier.name(self._observations, self._embeddings)])


def main(data: Path, image: Encoder) -> None:
    lead = load_encoder()
    turntable = list(teaching_sets.turntable(data))
    vosch = list(teaching_sets.table_top(data, "vosch_kinect"))
    cases: list[tuple[str, Sequence[View], int, Callable[[Sequence[View]], list[View]]]] = [
        ("kinect_turntable", turntable, 5, list),
        ("  one view", turntable, 1, list),
        ("  other lighting", turntable[::2], 5, teaching_sets.relit),
        ("  no colour", teaching_sets.colourless(turntable[::2]), 5, list),
        ("apc_shelf", list(teaching_sets.shelf(data)), 5, list),
        ("vosch_kinect", vosch, 5, list),
        ("washington_apple_ball", list(teaching_sets.table_top(data, "washington_apple_ball")), 5, list),
        ("washington_table, one view", list(teaching_sets.rooms(data)), 1, list),
        ("street_lidar, one view", list(teaching_sets.table_top(data, "street_lidar")), 1, list),
    ]
    for title, encoders in ("with SigLIP", [lead, image]), ("builtin alone", [lead]):
        rows = [[title, *COLUMNS]]
        for name, views, count, later in cases:
            figures = Trial(encoders, views, later(views)).figures(count)
            rows.append([name, *(f"{figures[each]:.1f}" if each in figures else "" for each in COLUMNS)])
        print_table(rows)


if __name__ == "__main__":
    args = add_arguments(argparse.ArgumentParser(description=__doc__)).parse_args()
    with stored_image_model(load_encoder("siglip-views"), args.store) as stored:
        main(args.data, stored)
