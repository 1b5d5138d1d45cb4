"""Making a recognizer, beside one that may still be answering."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.catalog import BUILTIN
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import SettingError
from uniadapter_ros.recognition.channel import Channel, Recipe, embed_samples
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.known import embed_vocabulary, is_trained, knows, pictures_the_table
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.matching import Matcher
from uniadapter_ros.recognition.pictures import show
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.size import Sizes
from uniadapter_ros.recognition.unknown import Judge
from uniadapter_ros.recognition.witness import witness_of
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.counters import Counters
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.everyday import everyday
from uniadapter_ros.vocabulary.kin import kin_of
from uniadapter_ros.vocabulary.lookup import untrained_advice

_LAST_MISSED = 16  # embeddings that may be left to catch up on while frames wait
_SHOWN_AT_ONCE = 3  # new examples that a lesson waits for the image model to see

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What a recognizer is to be made of."""

    encoders: Sequence[Encoder]  # the lead first
    settings: Settings
    listed: Sequence[ClassSpec]
    examples: TaughtExamples
    learned: Mapping[str, Learned] | None = None  # None goes on from the running recognizer

    @cached_property
    def recipe(self) -> Recipe:
        settings = self.settings
        worded = tuple(spec for spec in self.listed if not self._rests_on_examples(spec))
        return Recipe(
            worded,
            settings.templates,
            settings.adapter,
            settings.prototypes_per_class,
            settings.smoothing,
            settings.use_size,
            settings.reject_unknown,
        )

    def _rests_on_examples(self, spec: ClassSpec) -> bool:
        """A taught name such as "part 7" means nothing to an encoder, and would attract anything."""
        if not self.examples or spec.key not in self.examples.keys:
            return False
        if any(is_trained(encoder, spec) for encoder in self.encoders):
            return False
        reads_words = any(not encoder.trained_on for encoder in self.encoders)
        described = bool(spec.synonyms or spec.description)
        return not (reads_words and (described or everyday().rows_of(spec)))


class _Panel(NamedTuple):
    """The parts of a recognizer that follow from its recipe."""

    channels: Mapping[str, Channel]
    sizes: Sizes | None
    judge: Judge | None


def quickest_first(encoders: Sequence[Encoder]) -> list[Encoder]:
    """By a rule and not by timing, so that every machine gives the same labels."""
    if len({encoder.fingerprint for encoder in encoders}) < len(encoders):
        raise SettingError("encoder names the same weights twice")
    return sorted(encoders, key=lambda encoder: (encoder.model.name != BUILTIN.name, encoder.weight_count))


def new_recognizer(plan: Plan, like: Recognizer | None = None) -> Recognizer:
    """One with counters of its own. It takes its class embeddings from `like` if they fit."""
    return _assemble(plan, _panel(plan, _vocabularies(plan, like), plan.learned or {}), Counters(), None)


@contextmanager
def next_recognizer(plan: Plan, running: Recognizer, step: threading.RLock) -> Iterator[Recognizer]:
    """Build outside the `step` lock, then hold it while the caller puts the result in place.

    New channels that go on from the running ones first catch up on what those learned meanwhile.
    """
    same_encoders = [encoder.fingerprint for encoder in plan.encoders] == list(running.channels)
    if plan.learned is None and plan.recipe == running.recipe and same_encoders:
        recognizer = running
        if plan.examples is not running.examples or plan.listed != running.listed:
            panel = _Panel(running.channels, running.sizes, running.judge)
            recognizer = _assemble(plan, panel, running.counters, running)
        with step:
            yield recognizer
        return
    vocabularies = _vocabularies(plan, running)
    missed: list[Embedding] = []
    if plan.learned is None:
        with step:
            plan = replace(plan, learned=running.learned())
            running.journals.append(missed)
    try:
        panel = _panel(plan, vocabularies, plan.learned or {})
        recognizer = _assemble(plan, panel, running.counters, running)
        _catch_up(panel.channels, missed, leave=_LAST_MISSED)
        with step:
            _catch_up(panel.channels, missed, leave=0)
            yield recognizer
    finally:
        running.journals.clear()


def _catch_up(channels: Mapping[str, Channel], missed: list[Embedding], leave: int) -> None:
    while len(missed) > leave:
        embedding = missed.pop(0)
        channels[embedding.fingerprint].learn(embedding)


def _vocabularies(plan: Plan, like: Recognizer | None) -> list[np.ndarray]:
    recipe = plan.recipe
    ready = {}
    if like and (like.recipe.classes, like.recipe.templates) == (recipe.classes, recipe.templates):
        ready = {key: channel.vocabulary for key, channel in like.channels.items()}
    new = [encoder for encoder in plan.encoders if encoder.fingerprint not in ready]
    for encoder in new:
        ready[encoder.fingerprint] = embed_vocabulary(encoder, recipe.classes, recipe.templates)
    strange = [spec for spec in recipe.classes if not any(knows(e, spec) for e in plan.encoders)]
    if new and strange and not plan.encoders[0].model.guesses_names:  # or else it is told why it is alone
        _log.warning("%s", untrained_advice(strange))
    return [ready[encoder.fingerprint] for encoder in plan.encoders]


def _panel(plan: Plan, vocabularies: Sequence[np.ndarray], learned: Mapping[str, Learned]) -> _Panel:
    recipe = plan.recipe
    members = list(zip(plan.encoders, vocabularies, strict=True))
    kin = None
    if recipe.classes and (recipe.use_size or recipe.reject_unknown):
        in_words = (own for encoder, own in members if pictures_the_table(encoder))
        kin = kin_of(recipe.classes, next(in_words, None))
    channels = {}
    for encoder, vocabulary in members:
        own = learned.get(encoder.fingerprint) or Learned(encoder.model.name, encoder.fingerprint)
        witness = witness_of(encoder, kin) if kin and recipe.reject_unknown else None
        channels[encoder.fingerprint] = Channel(encoder, recipe, vocabulary, own, witness)
    sizes = Sizes(recipe.classes, kin) if kin and recipe.use_size else None
    judge = Judge(recipe.classes, kin) if kin and recipe.reject_unknown else None
    return _Panel(channels, sizes, judge)


def _assemble(plan: Plan, panel: _Panel, counters: Counters, before: Recognizer | None) -> Recognizer:
    channels = panel.channels
    recipe = plan.recipe
    examples = plan.examples
    _embed_examples(examples, plan.encoders[0])
    generation = 0
    idle = {key: own for key, own in (plan.learned or {}).items() if key not in channels}
    if before and channels is before.channels:
        generation = before.generation
        idle = dict(before.idle)
    elif before:
        generation = before.generation + 1
    understood = set(recipe.classes)
    worded = np.flatnonzero([spec in understood for spec in plan.listed])
    names = [spec.name for spec in plan.listed]
    matcher = Matcher(examples, names, worded.tolist(), plan.encoders, before.matcher if before else None)
    if before and matcher.image_model:
        _show_lessons(examples, before.examples, matcher.image_model)
    return Recognizer(
        listed=plan.listed,
        recipe=recipe,
        channels=channels,
        sizes=panel.sizes,
        judge=panel.judge,
        generation=generation,
        idle=idle,
        examples=examples,
        matcher=matcher,
        worded=worded,
        counters=counters,
    )


def _embed_examples(examples: TaughtExamples, lead: Encoder) -> None:
    """Give each example the lead's vector."""
    unseen = [example for example in examples if not example.has_vector(lead.fingerprint, lead.dimension)]
    for start in range(0, len(unseen), lead.batch_size):  # frames get the encoder between batches
        batch = unseen[start : start + lead.batch_size]
        for example, embedding in zip(batch, embed_samples(lead, [e.sample for e in batch]), strict=True):
            example.vectors[lead.fingerprint] = embedding.vector


def _show_lessons(examples: TaughtExamples, before: TaughtExamples, image_model: Encoder) -> None:
    """Have it look at a few of the new examples, first to last. The rest wait until they are needed."""
    known = set(before.ids)
    lessons = [example for example in examples if example.id not in known]
    chosen = np.linspace(0, len(lessons) - 1, min(len(lessons), _SHOWN_AT_ONCE)).round().astype(int)
    show(image_model, [lessons[n] for n in chosen])
