"""The channels and the taught examples together: from observations to a belief about a name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import ModelError
from uniadapter_ros.objects.observation import Observation, Sample
from uniadapter_ros.objects.preparation import sample_of
from uniadapter_ros.recognition.channel import Channel, Recipe, embed_samples, with_photos
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.fusion import fuse
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.matching import Matcher, Traits
from uniadapter_ros.support.counters import Counters
from uniadapter_ros.vocabulary.classes import ClassSpec

_MATCHED_VIEWS = 3  # of one object; comparing a view with thousands of examples takes a millisecond


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one channel makes of one view of an object."""

    embedding: Embedding
    sample: Sample
    probabilities: np.ndarray  # [K], over the recipe's classes
    generation: int  # of the channels that gave them


@dataclass(frozen=True, eq=False)
class Belief:
    """What all the evidence says about an object."""

    names: Sequence[str]
    chances: np.ndarray  # of each name, and last of its having none of them
    taught: float = 0.0  # the share of the belief that comes from examples

    @property
    def best(self) -> int:
        return int(self.chances.argmax())

    def support(self, number: int) -> float:
        """One of the chances, over the highest."""
        return float(self.chances[number] / self.chances.max())


@dataclass(frozen=True, eq=False)
class Recognizer:
    """`embed` is slow and pure, `score` and `conclude` are pure, and `learn` is the one mutation."""

    listed: Sequence[ClassSpec]  # all of `classes`; the recipe leaves out those that rest on examples
    recipe: Recipe
    channels: Mapping[str, Channel]  # by fingerprint, the lead first
    generation: int  # counts how often the channels were built
    idle: Mapping[str, Learned]  # what encoders that are not running had in the cache
    examples: TaughtExamples
    matcher: Matcher
    worded: np.ndarray  # [K]: where the recipe's classes stand among `names`
    counters: Counters
    journals: list[list[Embedding]] = field(default_factory=list)  # each gets every embedding that is learned
    _matched: WeakKeyDictionary[Evidence, np.ndarray] = field(default_factory=WeakKeyDictionary)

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
        samples = [sample_of(observation, channel.encoder.model.points) for observation in observations]
        embeddings = embed_samples(channel.encoder, samples, channel.uses_parts)
        return with_photos(channel.encoder, embeddings, [observation.photo for observation in observations])

    def learn(self, embedding: Embedding, sample: Sample) -> Evidence:
        """Adapt the embedding's channel to it."""
        probabilities, relabelled = self._channel(embedding).learn(embedding)
        for journal in self.journals:
            journal.append(embedding)
        self.counters.counts.update(learned=1, relabelled=int(relabelled))
        return Evidence(embedding, sample, probabilities, self.generation)

    def score(self, evidence: Evidence) -> Evidence:
        """Earlier evidence, as the present channels see it."""
        probabilities = self._channel(evidence.embedding).score(evidence.embedding)
        return replace(evidence, probabilities=probabilities, generation=self.generation)

    def conclude(self, views: Sequence[tuple[Evidence, float]]) -> Belief:
        """Pool weighted views within each channel, fuse the channels, and let examples overrule them."""
        opinions = []
        for fingerprint, channel in self.channels.items():
            if own := [(e.probabilities, w) for e, w in views if e.embedding.fingerprint == fingerprint]:
                opinions.append((channel, _mean(own)))
        chances = np.zeros(len(self.names) + 1)
        if len(self.worded):
            chances[self.worded] = fuse(opinions)
        else:
            chances[-1] = 1
        if not self.examples:
            return Belief(self.names, chances)
        shares = self._taught_shares(views)
        unmatched = float(shares[-1])
        chances *= unmatched
        chances[:-1] += shares[:-1]
        return Belief(self.names, chances, taught=1 - unmatched)

    def distance(self, first: Evidence, second: Evidence) -> float:
        """Between two views in one channel, much as between an object and an example."""
        one, other = (Traits.of([e.embedding.vector], [e.sample], 0.0) for e in (first, second))
        return float(one.distances(other)[0])

    def learned(self) -> dict[str, Learned]:
        """By fingerprint, a copy of what every encoder has learned."""
        return {**{key: channel.learned() for key, channel in self.channels.items()}, **self.idle}

    def _taught_shares(self, views: Sequence[tuple[Evidence, float]]) -> np.ndarray:
        own = [view for view in views if self._channel(view[0].embedding) is self.lead]
        weightiest = sorted(own, key=lambda view: view[1])[-_MATCHED_VIEWS:]
        for evidence, _ in weightiest:
            if evidence not in self._matched:
                sureness = evidence.probabilities.max(initial=0)
                self._matched[evidence] = self.matcher.shares(
                    evidence.embedding.vector, evidence.sample, sureness
                )
        return _mean([(self._matched[evidence], weight) for evidence, weight in weightiest])

    def _channel(self, embedding: Embedding) -> Channel:
        if embedding.fingerprint not in self.channels:
            raise ModelError(
                f"the embedding is of another encoder ({embedding.fingerprint}): encode it again"
            )
        return self.channels[embedding.fingerprint]


def _mean(weighted: Sequence[tuple[np.ndarray, float]]) -> np.ndarray:
    if len(weighted) == 1:
        return weighted[0][0]
    weights = np.array([weight for _, weight in weighted])
    return np.einsum("v,vk->k", weights / weights.sum(), np.array([row for row, _ in weighted]))
