"""Whether an object is a taught one: how far it lies from the examples in each respect, and the verdict.

There are two questions. *Is it this very object?* rests mostly on colour, which outlasts a change of
viewpoint. *Is it of this form?* rests on the embedding, shape and real size, and is all that can be asked
without colour, or of a name that stands for a kind of thing.

The weights are logistic fits, rounded. docs/teaching.md names the data.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uniadapter_ros.recognition.appearance import Appearances
from uniadapter_ros.support.numerics import dots, softmax

_UNITS = np.log(1000)  # a thousandfold difference in size is millimetres against metres

# The distance in form.
_LOOK = 0.85
_PROFILE = 0.6
_SIZE = 1.5
_OUTLINE = 0.5  # of height and width
_AXES = 0.4
FORM_REACH = 1.0  # up to which an example names an object
SAME_VIEW = 0.2  # examples closer than this show one object from one side
_STRETCH = 1.8  # a class's reach, over the typical gap between its varied examples
_ALIKE = 0.4  # examples closer than this say nothing of how much a class varies
_SURVEYED = 12  # with more varied examples than this, every gap counts, and not the widest only
_MOST_REACH = 1.75
_SOFTNESS = 0.06  # the distance that is worth one logit
_SURENESS_POWER = 4  # so that only a very sure vocabulary holds a class's reach back
_USUAL_PICTURE = 0.95  # the image model's distance that speaks neither for a form nor against it
_GREY_PICTURE = 0.5  # its weight without colour, when it varies much from one side of an object to the next

# The distance from one object, in logits.
_HUE = 9.2
_SHADE = 2.6
_PATTERN = 5.3
_BRIGHTNESS = 6.0
_LIGHTING = 0.9  # a difference in brightness that may be the light's doing
_WIDTH = 3.9
_SPAN = 3.3
_FORM = 0.8
_PICTURE = 3.2  # of the squared distance
_UNPICTURED = 2.55  # what stands in for that term, where the image model has not seen both
_UNPICTURED_FORM = 0.5
_REACH = 8.3
_VARIED = 3.7  # how much further an object of many colours reaches: few others have them by chance
_LONE = 1.9  # and how much further one that was taught from one side only
_ENOUGH_VIEWS = 5
_SHARPNESS = 2.5

_PLAIN_SLACK = 0.1  # how far beyond its class's form an object of the right colours may lie,
_VARIED_SLACK = 3.0  # and how much further if they are many
_MOTLEY = 8.0  # three examples that differ this much in colour are not one object
_RIVALRY = 12  # the power of its distance by which a class's chance falls, among those that match
_RIVAL_FORM = 4.0  # weights in that distance
_RIVAL_PICTURE = 1.0
_RIVAL_VARIED_PICTURE = 5.0
_RIVAL_FLOOR = 0.1

FAR = _REACH + _VARIED + _LONE  # the rough distance beyond which no class of one object reaches


class Gaps(NamedTuple):
    """The [n] distances from examples to one object, in each respect. Those of colour are NaN without it."""

    hues: np.ndarray
    shades: np.ndarray
    patterns: np.ndarray
    brightnesses: np.ndarray
    widths: np.ndarray
    spans: np.ndarray
    forms: np.ndarray

    @classmethod
    def between(cls, many: Appearances, one: Appearances, looks: np.ndarray, profiles: np.ndarray) -> "Gaps":
        """`looks` and `profiles` are the [n] distances of the embeddings and of the shapes."""
        units = _units(many, one)
        sizes = np.abs(many.sizes - one.sizes - units)
        heights = np.abs(many.heights - one.heights - units)
        widths = np.abs(many.widths - one.widths - units)
        axes = np.linalg.norm(many.axes - one.axes - units[:, None], axis=1)
        extents = _SIZE * sizes + _OUTLINE * (heights + widths) + _AXES * axes
        return cls(
            hues=apart(many.hues, one.hues[0]),
            shades=apart(many.shades, one.shades[0]),
            patterns=apart(many.patterns, one.patterns[0]),
            brightnesses=np.abs(many.brightnesses - one.brightnesses),
            widths=widths,
            spans=np.abs(many.spans - one.spans - units),
            forms=_LOOK * looks + _PROFILE * profiles + extents,
        )

    def least(self, rows: np.ndarray) -> "Gaps":
        """The least of each over these rows. One example may match in colour, and another in outline."""
        return Gaps(*np.fmin.reduce(np.array(self)[:, rows], axis=1))

    @property
    def colours(self) -> np.ndarray:
        """The distance in colour, in logits."""
        unexplained = np.maximum(self.brightnesses - _LIGHTING, 0)
        return _HUE * self.hues + _SHADE * self.shades + _PATTERN * self.patterns + _BRIGHTNESS * unexplained

    @property
    def sizes(self) -> np.ndarray:
        """The distance in size, in logits."""
        return _WIDTH * self.widths + _SPAN * self.spans

    @property
    def overall(self) -> np.ndarray:
        """What examples are ranked by, before the image model is asked."""
        return np.fmax(self.colours, 0) + _RIVAL_FORM * self.forms


class Spread(NamedTuple):
    """How much a class's own examples differ."""

    form_reach: float
    views: int  # that differ
    motley: bool  # it holds objects of several colours

    @classmethod
    def of(cls, gaps: Sequence[Gaps]) -> "Spread":
        """From the gaps of all its examples to each of them."""
        forms = np.array([each.forms for each in gaps])
        colours = np.fmax([each.colours for each in gaps], 0)
        varied = _distinct(forms, _ALIKE)
        if len(varied) <= _SURVEYED:  # views that lie between others must not shorten the reach
            varied = _most_different(forms, _ENOUGH_VIEWS)
        gap = np.sort(forms[np.ix_(varied, varied)])[:, 1].mean() if len(varied) > 1 else 0
        return cls(
            form_reach=float(np.clip(_STRETCH * gap, FORM_REACH, _MOST_REACH)),
            views=len(_distinct(forms, SAME_VIEW)),
            motley=_widest_triple(colours) > _MOTLEY,
        )


class Comparison(NamedTuple):
    """One object against one class."""

    gaps: Gaps  # the least of each
    picture: float  # the image model's distance; NaN if it has not seen both
    spread: Spread
    variety: float  # of the examples' colours
    worded: bool  # the vocabulary understands its name, so its examples are corrections

    def logit(self, sureness: float) -> float:
        """The logit that the object is of the class. `sureness` is the vocabulary's highest probability."""
        # The reach stretches less towards an object that the vocabulary is sure of.
        reach = FORM_REACH + (self.spread.form_reach - FORM_REACH) * (1 - sureness**_SURENESS_POWER)
        margin = reach - float(self.gaps.forms)
        unusual = 0.0 if np.isnan(self.picture) else self.picture - _USUAL_PICTURE
        if np.isnan(self.gaps.colours):
            return (margin - _GREY_PICTURE * unusual) / _SOFTNESS
        # One plain colour, as of steel or cardboard, does not make up for another form.
        slack = _PLAIN_SLACK + _VARIED_SLACK * self.variety
        same_object = min(_SHARPNESS * self._object_margin(), (margin + slack) / _SOFTNESS)
        if self.worded or self.spread.motley:
            return max(same_object, (margin - unusual) / _SOFTNESS)
        return same_object

    def _object_margin(self) -> float:
        gaps = self.gaps
        unseen_sides = max(_ENOUGH_VIEWS / self.spread.views - 1, 0) / (_ENOUGH_VIEWS - 1)
        reach = _REACH + _VARIED * self.variety + _LONE * unseen_sides
        pictured = _PICTURE * self.picture**2
        if np.isnan(pictured):
            pictured = _UNPICTURED + _UNPICTURED_FORM * float(gaps.forms)
        return reach - pictured - float(gaps.colours + gaps.sizes + _FORM * gaps.forms)


def rivalry(rivals: Sequence[Comparison]) -> np.ndarray:
    """Each class's chance, if the object belongs to one of them. What one cannot be judged by, none is."""
    # Pictures are all of one size, so they say little about which of two plain parts this is.
    pictured = _RIVAL_PICTURE + _RIVAL_VARIED_PICTURE * min(each.variety for each in rivals)
    terms = np.array(
        [[each.gaps.colours, _RIVAL_FORM * each.gaps.forms, pictured * each.picture**2] for each in rivals]
    )
    distances = _RIVAL_FLOOR + terms[:, ~np.isnan(terms).any(0)].sum(1)
    return softmax(-_RIVALRY * np.log(distances))


def rough_distances(many: Appearances, one: Appearances) -> np.ndarray:
    """[n] distances by hue and extents alone: quick enough for thousands of examples."""
    units = _units(many, one)
    sizes = _WIDTH * np.abs(many.widths - one.widths - units) + _SPAN * np.abs(many.spans - one.spans - units)
    heights = np.abs(many.heights - one.heights - units)
    return _HUE * np.fmax(apart(many.hues, one.hues[0]), 0) + sizes + _FORM * heights


def apart(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """The [n] distances from [n, d] unit vectors to another."""
    return np.sqrt(np.maximum(2 - 2 * dots(rows, vector), 0))


def _units(many: Appearances, one: Appearances) -> np.ndarray:
    """[n]: the part of a difference in extent that is one of units."""
    return _UNITS * np.round((many.spans - one.spans) / _UNITS).clip(-1, 1)


def _distinct(distances: np.ndarray, gap: float) -> list[int]:
    """The numbers of the examples that lie this far from those chosen before them."""
    chosen: list[int] = []
    for number, row in enumerate(distances):
        if row[chosen].min(initial=np.inf) >= gap:
            chosen.append(number)
    return chosen


def _most_different(distances: np.ndarray, count: int) -> list[int]:
    """The numbers of up to `count` examples, each the furthest from those before, and none alike."""
    chosen = [int(distances.max(1).argmax())]
    while len(chosen) < count and (nearest := distances[chosen].min(0)).max() >= _ALIKE:
        chosen.append(int(nearest.argmax()))
    return chosen


def _widest_triple(distances: np.ndarray) -> float:
    """The most that three examples all lie apart, of [n, n] distances. One odd example does not move it."""
    to_a_third = np.minimum(distances[:, None], distances[None]).max(2)
    return float(np.minimum(distances, to_a_third).max())
