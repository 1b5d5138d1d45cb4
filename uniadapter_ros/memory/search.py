"""How well remembered objects match a user's words."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax

from uniadapter_ros.memory.query import Query
from uniadapter_ros.recognition.building import Plan, new_recognizer
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import Remembered
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.classes import UNKNOWN, ClassSpec
from uniadapter_ros.vocabulary.colours import colour_shares
from uniadapter_ros.vocabulary.everyday import everyday

_SHORTLIST = 200  # objects that are named afresh with the words among the classes
_LEAST_MATCH = 0.03  # below which an object is not listed
_LEAST_SHARE = 0.05  # of the best match
_HEAD = 0.3  # how well any chair matches "wooden chair"
_COLOUR_PROBES = 64  # points of each object
_COLOURED = 0.5  # share of its points from which an object has a colour
_NOT_COLOURED = 0.08  # how well the right thing matches in another colour,
_NO_COLOUR = 0.3  # and where its colour is not known


def best_matches(
    text: str,
    objects: Sequence[Remembered],
    belief_of: Callable[[int], Belief | None],
    recognizer: Recognizer,
    settings: Settings,
) -> list[tuple[int, float]]:
    """The numbers of the objects that match, best first, each with how well, from 0 to 1."""
    query = Query.of(text, recognizer.names)
    if not objects:
        return []
    matches = np.ones(len(objects))
    for word in query.colours:
        matches *= _colour_matches(objects, word, _COLOURED / len(query.colours))
    if not query.thing:  # then colour is all that was asked for
        matches[matches <= _NO_COLOUR] = 0
    elif query.thing == UNKNOWN:
        matches *= _chances(len(objects), belief_of, [-1])
    else:
        taught_only = map(ClassSpec, recognizer.names[len(recognizer.listed) :])
        meant, listed = query.classes_meant([*recognizer.listed, *taught_only])
        chances = _chances(len(objects), belief_of, meant)
        if not listed:
            chances = np.maximum(
                chances, _as_a_new_class(query.thing, objects, matches, recognizer, settings)
            )
        matches *= chances
    least = max(_LEAST_MATCH, _LEAST_SHARE * matches.max())
    ranked = np.argsort(-matches, kind="stable").tolist()
    return [(number, float(matches[number])) for number in ranked if matches[number] >= least]


def _chances(count: int, belief_of: Callable[[int], Belief | None], outcomes: list[int]) -> np.ndarray:
    """[count] chances of any of these outcomes of a belief."""
    if not outcomes:
        return np.zeros(count)
    return np.array([belief.chances[outcomes].sum() if (belief := belief_of(n)) else 0 for n in range(count)])


def _colour_matches(objects: Sequence[Remembered], word: str, enough: float) -> np.ndarray:
    matches = np.full(len(objects), _NO_COLOUR)
    colours = {n: each.surface.rgb for n, each in enumerate(objects) if each.surface.rgb is not None}
    if colours:
        probes = [rgb.take(np.arange(_COLOUR_PROBES), 0, mode="wrap") for rgb in colours.values()]
        matches[list(colours)] = (colour_shares(np.array(probes), word) / enough).clip(_NOT_COLOURED, 1)
    return matches


def _as_a_new_class(
    thing: str, objects: Sequence[Remembered], priors: np.ndarray, recognizer: Recognizer, settings: Settings
) -> np.ndarray:
    """[n] chances of the name, were it listed too. It is the last class of a recognizer of its own."""
    spec = ClassSpec(thing)
    classes = [*recognizer.recipe.classes, spec]
    encoders = [channel.encoder for channel in recognizer.channels.values()]
    asked = new_recognizer(Plan(encoders, settings.updated({"adapter": "none"}), classes, TaughtExamples()))
    table = everyday()
    head = table.head_of(spec) if table.row(thing) is None else None
    others = [_HEAD if head in table.rows_of(each) else 0.0 for each in recognizer.recipe.classes]
    weights = np.array([*others, 1, 0])  # of each outcome: the other classes, the name itself, and unknown
    promise = np.log(priors) + _promise(objects, asked, weights[:-1])
    chances = np.zeros(len(objects))
    for number in np.argsort(-promise, kind="stable")[:_SHORTLIST].tolist():
        if belief := objects[number].belief(asked):
            chances[number] = belief.chances @ weights
    return chances


def _promise(objects: Sequence[Remembered], asked: Recognizer, weights: np.ndarray) -> np.ndarray:
    """[n] rough logarithms of a match, from the cosines of the encoder that knows the most words."""
    promise = np.zeros(len(objects))
    for key, channel in asked.channels.items():  # a slower encoder overrules the lead
        seen = {n: each.views[key].vector for n, each in enumerate(objects) if key in each.views}
        if seen and channel.adapter:
            cosines = np.array(list(seen.values()), np.float32) @ channel.adapter.class_embeddings.T
            promise[list(seen)] = log_softmax(cosines / channel.encoder.temperature, 1)[:, weights > 0].max(1)
    return promise
