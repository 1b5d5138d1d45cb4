"""Random robot days, made from labelled embeddings, on which `robust`'s gate is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from uniadapter_ros.adapters.base import LOGIT_SCALE
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.streams import OUTSIDE, Stream, joined, simulated_teacher, with_view_noise

NEWCOMERS = 40  # tried on the cache that a day leaves
_EVERY = 99  # classes: more than any source has
_SHORT_LIST = 24  # classes
_ADDED = 32  # dimensions, to simulate another encoder


@dataclass(frozen=True)
class Day:
    """What an adapter steps through, is taught on the way, and is then shown without learning."""

    stream: Stream
    opinions: np.ndarray  # [n, K] the teacher's; zero where it gives none
    newcomers: Stream


def _shuffled(room: Stream, rng: Generator) -> Stream:
    return room


def _sorted(room: Stream, rng: Generator) -> Stream:
    return room[stream_order("sorted", room.labels, int(rng.integers(2**31)))]


def _by_object(room: Stream, rng: Generator) -> Stream:
    return room[stream_order("sorted", room.instances, int(rng.integers(2**31)))]


def _long_tailed(room: Stream, rng: Generator) -> Stream:
    chances = (rng.permutation(room.labels.max() + 2) % 8 + 1.0)[room.labels] ** -rng.uniform(0.7, 1.7)
    return room[rng.random(len(room)) < chances / chances.max()]


def _dwelling(room: Stream, rng: Generator) -> Stream:
    """Many views of one object, then of the next."""
    objects = min(len(room), int(rng.choice([1, 30, 160, 160])))
    views = rng.integers(3, 14) if objects > 1 else 200
    return room[np.arange(objects).repeat(views)]


def _still(room: Stream, rng: Generator) -> Stream:
    """The same few objects, frame after frame."""
    return room[np.tile(np.arange(min(len(room), int(rng.integers(2, 25)))), 12)]


_ORDERS: dict[Callable[[Stream, Generator], Stream], float] = {
    _shuffled: 0.5,
    _sorted: 0.13,
    _by_object: 0.05,
    _long_tailed: 0.14,
    _dwelling: 0.13,
    _still: 0.05,
}


def _room(source: Stream, allowed: np.ndarray, rng: Generator) -> Stream:
    """Some of the classes, in some order, perhaps seen again and again, perhaps with rare visitors."""
    present = rng.permutation(allowed)
    # Whoever types a short list of names expects to meet most of them.
    chance_of_few = 0.6 if len(allowed) > _SHORT_LIST else 0.25
    if rng.random() < chance_of_few:
        present = present[: rng.choice([1, 2, 2, 2, 3, 3, 6, 6, 6, 10])]
    elif rng.random() < 0.3:
        present = present[: 1 + int(len(present) * rng.uniform(0.5, 0.9))]
    shuffled = rng.permutation(len(source))
    resident = np.isin(source.labels[shuffled], present)
    order = list(_ORDERS)[rng.choice(len(_ORDERS), p=list(_ORDERS.values()))]
    room = order(source[shuffled[resident]], rng)[: rng.choice([150, 400, 800, 1500])]
    if order in (_dwelling, _still):
        noise = rng.choice([0, 0.05, 0.12, 0.25])
        room = replace(room, embeddings=with_view_noise(room.embeddings, source.embeddings, noise, rng))
    if rng.random() < 0.2:
        visitors = shuffled[~resident & np.isin(source.labels[shuffled], allowed)][: len(room) // 20]
        times = np.r_[np.arange(len(room)), rng.uniform(0, len(room), len(visitors))]
        room = joined([room, source[visitors]])[times.argsort()]
    return room


def _junk(like: Stream, rng: Generator) -> Stream:
    """Embeddings of nothing: all over the sphere, or in a cloud beside the real ones."""
    count = rng.choice([30, 150, 500])
    noise = unit(rng.standard_normal((count + 1, like.embeddings.shape[1]), np.float32))
    centre = like.embeddings[rng.integers(len(like), size=rng.choice([1, 20]))].mean(0)
    centre = rng.choice([0, 1, 1]) * centre + rng.uniform(0, 0.5) * noise[0]
    embeddings = unit(centre + rng.uniform(0.2, 1.0) * noise[1:]).astype(np.float32)
    return Stream(embeddings, np.full(count, OUTSIDE), like.class_embeddings)


def _reworded(source: Stream, rng: Generator) -> np.ndarray:
    """[K, d] offsets that point at a few objects of each class, as a name that fits only some would."""
    middle = source.embeddings.mean(0)
    offsets = np.zeros_like(source.class_embeddings)
    for label in np.setdiff1d(source.labels, OUTSIDE):
        examples = rng.choice(np.flatnonzero(source.labels == label), 3)
        others = rng.integers(len(source), size=2)
        offsets[label] = source.embeddings[examples].mean(0) - middle
        offsets[label] += rng.uniform(0, 0.8) * (source.embeddings[others].mean(0) - middle)
    offsets = unit(offsets - np.outer(offsets @ unit(middle), unit(middle)))
    return offsets * source.logits.std(0).mean() / (LOGIT_SCALE * source.embeddings @ offsets.T).std(0).max()


def _other_classes(source: Stream, other: Stream, rng: Generator) -> np.ndarray:
    """[K, d] classes with sharper or softer logits, other favourites, and some names badly worded."""
    middle = source.class_embeddings.mean(0)
    offsets = source.class_embeddings - middle
    if rng.random() < 0.15:
        offsets = rng.uniform(0, 0.7) * offsets + _reworded(other[rng.permutation(len(other))[:600]], rng)
    if rng.random() < 0.2:
        poor = rng.random(len(offsets)) < 0.35
        blurred = rng.uniform(0.2, 0.7, (len(offsets), 1)) * offsets + 0.25 * rng.permutation(offsets)
        offsets = np.where(poor[:, None], blurred, offsets)
    if rng.random() < 0.5:
        offsets = offsets * np.exp(rng.uniform(-0.6, 0.5))
    if rng.random() < 0.2:
        favour = rng.normal(0, rng.uniform(0, 0.02), (len(offsets), 1))
        offsets = offsets + favour * unit(source.embeddings[::8].mean(0))
    return unit(middle + offsets).astype(np.float32)


def _other_geometry(stream: Stream, usual: np.ndarray, rng: Generator) -> Stream:
    """Much the same logits, from an encoder that sees more, and whose embeddings share less of `usual`."""
    offsets = stream.embeddings - usual
    directions = unit(offsets[rng.integers(len(stream), size=_ADDED)])
    mixture = rng.standard_normal((_ADDED, _ADDED), np.float32)
    added = np.sin(offsets @ directions.T @ mixture * rng.uniform(1, 6))
    added += rng.uniform(0, 0.7) * added.std() * rng.standard_normal(added.shape, np.float32)
    added *= rng.uniform(0, 0.5) / np.sqrt(_ADDED * added.var() + 1e-9)
    shared = rng.uniform(0.15, 1.0)  # the length that stands for `usual`
    embeddings = np.c_[offsets, np.full(len(stream), shared), added, np.zeros(len(stream))]
    classes = stream.class_embeddings - stream.class_embeddings.mean(0)
    classes = np.c_[classes, classes @ usual / shared, np.zeros((len(classes), _ADDED))]
    classes *= min(np.linalg.norm(embeddings, axis=1).mean(), 1 / np.linalg.norm(classes, axis=1).max())
    padding = np.sqrt(np.maximum(1 - (classes**2).sum(1), 0))  # to unit length
    return replace(
        stream,
        embeddings=unit(embeddings.astype(np.float32)),
        class_embeddings=np.c_[classes, padding].astype(np.float32),
    )


def random_day(family: Sequence[Stream], rng: Generator) -> Day:
    """A day drawn from `family`: one encoder's embeddings under different shifts, with the same classes."""
    labelled = [source for source in family if (source.labels != OUTSIDE).any()]
    first = _any_of(labelled, rng)
    classes = len(first.class_embeddings)
    seen = np.setdiff1d(first.labels, OUTSIDE)
    vocabulary = np.r_[rng.permutation(seen), np.setdiff1d(np.arange(classes), seen)]
    vocabulary = vocabulary[: rng.choice([3, 4, 5, 7, 10, 14, 20, *[_EVERY] * 8])]
    listed = np.intersect1d(vocabulary, seen)

    rooms = _rooms(first, family, _perhaps_with_strangers(listed, first, rng), rng)
    stream = joined(rooms)

    sensor = first if rng.random() < 0.5 else _any_of(labelled, rng)
    rows = np.isin(sensor.labels, listed)
    if sensor is first:  # then a newcomer is of a class that the last room lacks
        counts = np.bincount(rooms[-1].labels + 1, minlength=classes + 1)
        rows &= counts[sensor.labels + 1] == 0
    else:  # the same object in another shift would be no newcomer
        rows &= ~np.isin(sensor.instances, stream.instances) | (len(sensor) < 2 * len(stream))
    newcomers = sensor[rng.permutation(np.flatnonzero(rows))[:NEWCOMERS]]

    text = _other_classes(first, _any_of(labelled, rng), rng)[vocabulary]
    numbers = np.full(classes + 1, OUTSIDE)  # the last entry is OUTSIDE's own
    numbers[vocabulary] = np.arange(len(vocabulary))
    whole = joined([stream, newcomers])
    whole = replace(whole, labels=numbers[whole.labels], class_embeddings=text)
    if rng.random() < 0.25:
        whole = _other_geometry(whole, first.embeddings[::8].mean(0), rng)
    return Day(whole[: len(stream)], _opinions(whole[: len(stream)], rng), whole[len(stream) :])


def _any_of(sources: Sequence[Stream], rng: Generator) -> Stream:
    return sources[int(rng.integers(len(sources)))]


def _perhaps_with_strangers(listed: np.ndarray, source: Stream, rng: Generator) -> np.ndarray:
    """The labels that a day may show: the listed ones, and on some days others too."""
    if rng.random() >= 0.15:
        return listed
    strangers = rng.permutation(np.unique(source.labels))[: len(listed) // 3 + 1]
    return np.union1d(np.union1d(listed, strangers), source.labels.min())


def _rooms(last: Stream, family: Sequence[Stream], allowed: np.ndarray, rng: Generator) -> list[Stream]:
    """A room drawn from `last`, after up to two others or stretches of junk."""
    rooms = [_room(last, allowed, rng)]
    for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 1, 2])):
        earlier = _any_of(family, rng)
        if rng.random() < 0.15:
            rooms.insert(0, _junk(last, rng))
        elif (earlier.labels == OUTSIDE).all():
            rooms.insert(0, earlier)
        else:
            rooms.insert(0, _room(earlier, np.intersect1d(allowed, earlier.labels), rng))
    if len(rooms) > 1 and rng.random() < 0.3:  # the robot has only just arrived
        rooms.pop()
    return rooms


def _opinions(stream: Stream, rng: Generator) -> np.ndarray:
    """[n, K] a teacher's opinions. Most days have none. Else it sees some objects, and may leave early."""
    if rng.random() > 0.27:
        return np.zeros((len(stream), len(stream.class_embeddings)))
    opinions = simulated_teacher(stream, rng.uniform(0.55, 0.95), rng)
    chosen = rng.random(len(stream)) < rng.choice([0.05, 0.2, 0.5, 1.0])
    chosen &= (rng.random(stream.instances.max() + 1) < rng.choice([0.5, 1.0]))[stream.instances]
    chosen &= np.arange(len(stream)) < len(stream) * rng.choice([0.4, 1.0, 1.0])
    return opinions * chosen[:, None]
