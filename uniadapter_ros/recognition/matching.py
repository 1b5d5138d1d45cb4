"""Finding the taught examples that an object resembles."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.appearance import Appearances
from uniadapter_ros.recognition.evidence import Sighting
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.pictures import image_model_of, picture_distance, show
from uniadapter_ros.recognition.resemblance import (
    FAR,
    SAME_VIEW,
    Comparison,
    Gaps,
    Spread,
    apart,
    rivalry,
    rough_distances,
)
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.classes import class_key

# The distance between two views, for tracking. Tuned on restaurant_sim, simulated views of ycb, and the
# ModelNet40 training split.
_LOOK = 1.0  # weights of its terms
_SHAPE = 0.8
_SIZE = 3.0
_COLOUR = 1.5
REACH = 1.0  # up to which two views may show one object
_LIGHTING = 0.08  # a difference in a colour channel that may be the light's doing
_UNITS = np.log([1e-3, 1, 1e3])  # a thousandfold difference in size is millimetres against metres

_SHORTLIST = 256  # examples that an object is compared with in full
_CONTENDERS = 3  # classes that are judged: so many of the nearest overall, and of the nearest in form
_NEARLY = 3.0  # logits by which a class may miss an object, and still be preferred to one that matches it
_FALLOFF = 4.0  # beyond its reach a class fades fast, or it would still beat an unsure vocabulary
_PICTURED = 24  # nearest examples of each, that the image model's vectors are compared with
_SHOWN = 4  # nearest examples that the image model looks at when it is shown an object
_COMPARED = 32  # examples of a class, for its spread
_SAME_COLOURS = 2.0  # the distance in colour up to which two examples may be one view
_SAME_OBJECT = 3.0  # the rough distance up to which another view's picture stands for this one


class Traits(NamedTuple):
    """Embedding, shape, size and mean colour, a row an object."""

    looks: np.ndarray  # [n, d] unit embeddings without what all embeddings share
    log_sizes: np.ndarray  # [n]
    profiles: np.ndarray  # [n, 24]
    colours: np.ndarray  # [n, 3]; NaN where there is none

    @classmethod
    def of(
        cls, vectors: Sequence[np.ndarray], samples: Sequence[Sample], background: np.ndarray | float
    ) -> "Traits":
        """`background` is what the vectors of all objects share."""
        return cls(
            looks=unit(np.array(vectors, np.float32) - background),
            log_sizes=np.log([sample.size for sample in samples]),
            profiles=np.array([sample.profile for sample in samples]),
            colours=np.array([sample.colour for sample in samples]),
        )

    def select(self, rows: np.ndarray | Sequence[int]) -> "Traits":
        return Traits(*(column.take(rows, 0) for column in self))

    def distances(self, one: "Traits") -> np.ndarray:
        """The [n] distances to a single object. Colour counts only where both have it."""
        looks = apart(self.looks, one.looks[0])
        shapes = np.linalg.norm(self.profiles - one.profiles, axis=1)
        sizes = np.abs(self.log_sizes - one.log_sizes - _UNITS[:, None]).min(0)
        colours = np.fmax(np.abs(self.colours - one.colours).max(1) - _LIGHTING, 0)
        return _LOOK * looks + _SHAPE * shapes + _SIZE * sizes + _COLOUR * colours


class _Described(NamedTuple):
    """All that objects are compared by without the image model, a row an object."""

    traits: Traits
    appearances: Appearances

    @classmethod
    def of(cls, vectors: Sequence[np.ndarray], samples: Sequence[Sample], lead: Encoder) -> "_Described":
        appearances = Appearances.joined([Appearances.of(sample) for sample in samples])
        return cls(Traits.of(vectors, samples, lead.background), appearances)

    @classmethod
    def joined(cls, parts: Sequence["_Described"]) -> "_Described":
        traits, appearances = zip(*parts, strict=True)
        return cls(Traits(*map(np.concatenate, zip(*traits, strict=True))), Appearances.joined(appearances))

    def select(self, rows: np.ndarray | Sequence[int]) -> "_Described":
        return _Described(self.traits.select(rows), self.appearances.select(rows))

    def gaps(self, one: "_Described") -> Gaps:
        looks = apart(self.traits.looks, one.traits.looks[0])
        profiles = np.linalg.norm(self.traits.profiles - one.traits.profiles, axis=1)
        return Gaps.between(self.appearances, one.appearances, looks, profiles)


class Matcher:
    """The examples, ready to be compared with. It takes over from `before` what has not changed."""

    def __init__(
        self,
        examples: TaughtExamples,
        listed: Sequence[str],
        worded: Collection[int],
        encoders: Sequence[Encoder],
        before: "Matcher | None" = None,
    ) -> None:
        """`worded` are the numbers of the listed names that an encoder understands. The lead comes first."""
        if before and before._lead is not encoders[0]:
            before = None
        self.image_model = image_model_of(encoders)
        self._lead: Encoder = encoders[0]
        self._worded = frozenset(worded)
        self._examples = list(examples)
        self._rows = {id: row for row, id in enumerate(examples.ids)}
        if examples:
            self._described: _Described = self._gather(before)

        spellings = {class_key(name): name for name in listed}
        keys = {name: class_key(name) for name in dict.fromkeys(examples.names.values())}
        for name, key in keys.items():
            spellings.setdefault(key, name)
        self.names = list(spellings.values())  # those listed, then those that are only taught
        numbers = {key: number for number, key in enumerate(spellings)}
        self._owners = np.array([numbers[keys[name]] for name in examples.names.values()], int)

        self._members: defaultdict[int, list[int]] = defaultdict(list)
        for row, owner in enumerate(self._owners.tolist()):
            self._members[owner].append(row)
        # By the ids that they were worked out from, when first needed.
        self._spreads: dict[tuple[str, ...], Spread] = before._spreads.copy() if before else {}

    def shares(self, sighting: Sighting, pictured: Sighting | None, sureness: float) -> np.ndarray:
        """[len(names) + 1]: the chance that the examples give each name, and last that they give none.

        `sighting` is the lead's, and `pictured` the image model's. `sureness` is the highest probability
        that the vocabulary gives the object.
        """
        one = _Described.of([sighting.embedding.vector], [sighting.sample], self._lead)
        rows = self._shortlist(one.appearances)
        near = self._described.select(rows)
        gaps = near.gaps(one)
        order = gaps.overall.argsort(kind="stable")
        owners = _corrected(self._owners[rows], near, gaps, int(order[0]))
        by_form = gaps.forms.argsort(kind="stable")
        contenders = np.union1d(_leaders(owners[order]), _leaders(owners[by_form]))
        comparisons = []
        for owner in contenders.tolist():
            own = order[owners[order] == owner]
            picture = np.nan
            if pictured:
                examples = [self._examples[row] for row in rows[own[:_PICTURED]]]
                picture = picture_distance(examples, pictured.embedding, pictured.sample)
            varieties = near.appearances.varieties[own]
            variety = float(np.nanmean(varieties)) if np.isfinite(varieties).any() else 0.0
            comparisons.append(
                Comparison(gaps.least(own), picture, self.spread(owner), variety, owner in self._worded)
            )
        logits = np.array([comparison.logit(sureness) for comparison in comparisons])
        matching = np.flatnonzero(logits >= min(logits.max(), 0) - _NEARLY)
        logit = min(logits.max(), _FALLOFF * logits.max())
        shares = np.zeros(len(self.names) + 1)
        shares[contenders[matching]] = expit(logit) * rivalry([comparisons[n] for n in matching])
        shares[-1] = expit(-logit)
        return shares

    def picture_for(self, sample: Sample, sightings: Sequence[Sighting]) -> Sighting | None:
        """The image model's sighting that is most like this view. One from before a swap is not like it."""
        fingerprint = self.image_model and self.image_model.fingerprint
        pictured = [each for each in sightings if each.embedding.fingerprint == fingerprint]
        if not pictured:
            return None
        appearances = Appearances.joined([Appearances.of(each.sample) for each in pictured])
        distances = rough_distances(appearances, Appearances.of(sample))
        return pictured[distances.argmin()] if distances.min() < _SAME_OBJECT else None

    def show_nearest(self, sample: Sample) -> None:
        """Have the image model look at the few examples that this object is most likely to match. Slow."""
        if self.image_model and self._examples:
            distances = rough_distances(self._described.appearances, Appearances.of(sample))
            nearest = distances.argsort(kind="stable")[:_SHOWN]
            show(self.image_model, [self._examples[row] for row in nearest if distances[row] < FAR])

    def spread(self, owner: int) -> Spread:
        """How much the examples differ of the class with this number among `names`."""
        members = self._members[owner]
        rows = members[:: math.ceil(len(members) / _COMPARED)]
        ids = tuple(self._examples[row].id for row in rows)
        if ids not in self._spreads:
            own = self._described.select(rows)
            self._spreads[ids] = Spread.of([own.gaps(own.select([n])) for n in range(len(rows))])
        return self._spreads[ids]

    def _gather(self, before: "Matcher | None") -> _Described:
        known = before._rows if before else {}
        new = [example for example in self._examples if example.id not in known]
        parts = [before._described] if before and known else []
        if new:
            vectors = [example.vectors[self._lead.fingerprint] for example in new]
            parts.append(_Described.of(vectors, [example.sample for example in new], self._lead))
        rows = known | {example.id: len(known) + n for n, example in enumerate(new)}
        return _Described.joined(parts).select([rows[id] for id in self._rows])

    def _shortlist(self, one: Appearances) -> np.ndarray:
        """The rows of the examples to compare in full, in the order of their teaching."""
        if len(self._examples) <= _SHORTLIST:
            return np.arange(len(self._examples))
        distances = rough_distances(self._described.appearances, one)
        return np.sort(distances.argpartition(_SHORTLIST)[:_SHORTLIST])


def _leaders(owners: np.ndarray) -> list[int]:
    return list(dict.fromkeys(owners.tolist()))[:_CONTENDERS]


def _corrected(owners: np.ndarray, near: _Described, gaps: Gaps, best: int) -> np.ndarray:
    """One view taught twice, under different names, was corrected: the later name holds."""
    candidates = np.flatnonzero(np.abs(gaps.forms - gaps.forms[best]) < SAME_VIEW)
    if (owners[candidates] == owners[best]).all():
        return owners
    alike = near.select(candidates)
    nearest = near.select([best])
    same_form = alike.traits.distances(nearest.traits) < SAME_VIEW
    twins = candidates[same_form & (np.fmax(alike.gaps(nearest).colours, 0) < _SAME_COLOURS)]
    corrected = owners.copy()
    if len(twins):
        corrected[twins] = owners[twins[-1]]
    return corrected
