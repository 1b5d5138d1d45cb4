"""The channels and the taught examples together: from observations to a belief about a name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import ModelError
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.preparation import sample_of
from uniadapter_ros.recognition.channel import Channel, Recipe, embed_samples, with_photos
from uniadapter_ros.recognition.evidence import Belief, Evidence, Sighting, Weighted, pooled
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.fusion import Opinion, fuse, roughness
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.matching import Matcher, Traits
from uniadapter_ros.recognition.size import Sizes
from uniadapter_ros.recognition.unknown import STRANGER, Judge
from uniadapter_ros.support.counters import Counters
from uniadapter_ros.support.numerics import weighted_mean
from uniadapter_ros.vocabulary.classes import ClassSpec

_MATCHED_VIEWS = 3  # of one object; comparing a view with thousands of examples takes a millisecond

_Shares = dict[Embedding | None, np.ndarray]  # of one view, by the image model's embedding that was heard


@dataclass(frozen=True, eq=False)
class Recognizer:
    """`embed` (slow), `score` and `conclude` are pure; `take`, `learn` and `coach` adapt."""

    listed: Sequence[ClassSpec]  # all of `classes`; the recipe leaves out those that rest on examples
    recipe: Recipe
    channels: Mapping[str, Channel]  # by fingerprint, the lead first
    sizes: Sizes | None  # None without `use_size`
    judge: Judge | None  # None without `reject_unknown`
    generation: int  # counts how often the channels were built
    idle: Mapping[str, Learned]  # what encoders that are not running had in the cache
    examples: TaughtExamples
    matcher: Matcher
    worded: np.ndarray  # [K]: where the recipe's classes stand among `names`
    counters: Counters
    journals: list[list[Embedding]] = field(default_factory=list)  # each gets every embedding that is learned
    _matched: WeakKeyDictionary[Evidence, _Shares] = field(default_factory=WeakKeyDictionary)

    @property
    def names(self) -> Sequence[str]:
        """The listed names, then those that are only taught."""
        return self.matcher.names

    @property
    def lead(self) -> Channel:
        """The quickest channel. It sees every object, and compares them with the examples."""
        return next(iter(self.channels.values()))

    @property
    def slow(self) -> list[Channel]:
        """The other channels, whose evidence joins when it is ready."""
        return list(self.channels.values())[1:]

    def embed(self, channel: Channel, observations: Sequence[Observation]) -> list[Embedding]:
        """An embedding of each. The image model first looks at the examples like them, if it has not yet."""
        if channel.encoder is self.matcher.image_model:
            for observation in observations:
                self.matcher.show_nearest(observation.sample)
        samples = [sample_of(observation, channel.encoder.model.points) for observation in observations]
        embeddings = embed_samples(channel.encoder, samples, channel.uses_parts)
        if not channel.encoder.reads_photos:  # a photo is cropped only when it is asked for
            return embeddings
        return with_photos(channel.encoder, embeddings, [observation.photo for observation in observations])

    def take(self, sightings: Sequence[Sighting], earlier: Weighted = ()) -> list[Evidence]:
        """Score new sightings of one object, and learn from them unless it may be a stranger.

        `earlier` are its views in other channels, which have a say in that.
        """
        fresh = [self._examine(sighting) for sighting in sightings]
        if self._admits([*earlier, *((evidence, 1.0) for evidence in fresh)]):
            return [self.learn(evidence) for evidence in fresh]
        return [self._scored(evidence) for evidence in fresh]

    def learn(self, evidence: Evidence) -> Evidence:
        """Adapt a channel to evidence that it gave."""
        probabilities, relabelled = self._channel(evidence.embedding).learn(evidence.embedding)
        for journal in self.journals:
            journal.append(evidence.embedding)
        self.counters.counts.update(learned=1, relabelled=int(relabelled))
        return replace(evidence, probabilities=probabilities, learned=True)

    def coach(self, views: Weighted) -> None:
        """Teach each channel what all of them and size say of an object that several have learned.

        No adapter has a part in the lesson, or it would confirm its own mistakes.
        """
        learned = self._by_channel([view for view in views if view[0].learned])
        if len(self.worded) and len(learned) > 1:
            unadapted = [(replace(each, probabilities=each.unadapted), weight) for each, weight in views]
            lesson = self._fused(unadapted)
            for channel, own in learned.items():
                newest, _ = own[-1]
                channel.teach(newest.embedding, lesson)

    def score(self, sighting: Sighting) -> Evidence:
        """A sighting as the channels now see it."""
        return self._scored(self._examine(sighting))

    def conclude(self, views: Weighted) -> Belief:
        """Pool views within each channel, fuse the channels and size, and let examples overrule them."""
        chances = np.zeros(len(self.names) + 1)
        chances[-1] = 1
        if len(self.worded):
            chances[-1] = self._stranger_chance(views)
            chances[self.worded] = (1 - chances[-1]) * self._fused(views)
        if not self.examples:
            return Belief(self.names, chances)
        shares = self._taught_shares(views)
        unmatched = float(shares[-1])
        chances *= unmatched
        chances[:-1] += shares[:-1]
        return Belief(self.names, chances, taught=1 - unmatched)

    def distance(self, first: Evidence, second: Evidence) -> float:
        """The distance between two views in one channel."""
        one, other = (Traits.of([e.embedding.vector], [e.sample], 0.0) for e in (first, second))
        return float(one.distances(other)[0])

    def learned(self) -> dict[str, Learned]:
        """By fingerprint, a copy of what every encoder has learned."""
        return {**{key: channel.learned() for key, channel in self.channels.items()}, **self.idle}

    def _examine(self, sighting: Sighting) -> Evidence:
        """All of the evidence that no adapter has a part in."""
        channel = self._channel(sighting.embedding)
        support = channel.support(sighting.embedding)
        fits = self.sizes.fits(sighting.sample.sides) if self.sizes and sighting.in_metres else None
        unadapted = channel.unadapted(sighting.embedding)
        return Evidence(sighting, self.generation, support, fits, unadapted, probabilities=unadapted)

    def _scored(self, evidence: Evidence) -> Evidence:
        return replace(evidence, probabilities=self._channel(evidence.embedding).score(evidence.embedding))

    def _admits(self, views: Weighted) -> bool:
        """Whether the adapters may learn an object. A slow channel that can tell strangers is heard first."""
        heard = self._by_channel(views)
        witnesses = [channel for channel in self.slow if channel.witness]
        if witnesses and (self.lead not in heard or heard.keys().isdisjoint(witnesses)):
            return False
        return self._stranger_chance(views) <= STRANGER

    def _by_channel(self, views: Weighted) -> dict[Channel, Weighted]:
        grouped: dict[Channel, list[tuple[Evidence, float]]] = {}
        for evidence, weight in views:
            grouped.setdefault(self._channel(evidence.embedding), []).append((evidence, weight))
        return dict(grouped)

    def _fused(self, views: Weighted) -> np.ndarray:
        """[K] probabilities, given that the object has one of the names."""
        opinions = [
            Opinion(channel, pooled(own, "probabilities"), pooled(own, "unadapted"))
            for channel, own in self._by_channel(views).items()
        ]
        photographed = any(evidence.embedding.photo is not None for evidence, _ in views)
        sized = _sized(views)
        class_fits = pooled(sized, "fits")[-len(self.worded) :] if sized else None
        weightiest, _ = max(sized or views, key=lambda view: view[1])
        return fuse(opinions, class_fits, roughness(weightiest.sample, bool(sized), photographed))

    def _stranger_chance(self, views: Weighted) -> float:
        if self.judge is None:
            return 0.0
        support = {}
        for channel, own in self._by_channel(views).items():
            if channel.witness:
                support[channel.witness.kind] = pooled(own, "support")
        if sized := _sized(views):
            support["size"] = pooled(sized, "fits")
        samples = [evidence.sample for evidence, _ in views]
        return self.judge.chance(support, max(samples, key=lambda sample: len(sample.xyz)))

    def _taught_shares(self, views: Weighted) -> np.ndarray:
        own = [view for view in views if self._channel(view[0].embedding) is self.lead]
        weightiest = sorted(own, key=lambda view: view[1])[-_MATCHED_VIEWS:]
        sightings = [evidence.sighting for evidence, _ in views]
        return weighted_mean([(self._shares(evidence, sightings), weight) for evidence, weight in weightiest])

    def _shares(self, evidence: Evidence, sightings: Sequence[Sighting]) -> np.ndarray:
        pictured = self.matcher.picture_for(evidence.sample, sightings)
        heard = pictured.embedding if pictured else None
        matches = self._matched.setdefault(evidence, {})
        if heard not in matches:
            sureness = evidence.probabilities.max(initial=0)
            matches[heard] = self.matcher.shares(evidence.sighting, pictured, sureness)
        return matches[heard]

    def _channel(self, embedding: Embedding) -> Channel:
        if embedding.fingerprint not in self.channels:
            raise ModelError(
                f"the embedding is of another encoder ({embedding.fingerprint}): encode it again"
            )
        return self.channels[embedding.fingerprint]


def _sized(views: Weighted) -> Weighted:
    return [(evidence, weight) for evidence, weight in views if evidence.fits is not None]
