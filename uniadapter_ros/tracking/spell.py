"""A spell: the frames in which a track showed one thing without a break, and what was made of them."""

from collections import defaultdict
from dataclasses import replace
from time import monotonic

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.observation import Observation, Sample
from uniadapter_ros.recognition.evidence import Belief, Evidence, Sighting
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.unknown import STRANGER
from uniadapter_ros.tracking import change
from uniadapter_ros.tracking.views import AREA_NOISE, Views, completeness

CONTRADICTED = 0.05  # a view that gives the label less support than this speaks against it
SIMILAR = 0.5  # and one that gives it more would do for it
_DISSENT = 3  # successive such views that overturn the label
_HEARD = 0.6  # completeness from which a view's dissent counts
_TAUGHT = 0.9  # a view that examples explain this well overturns the label at once
_ABRUPT = 0.75  # share of its points below which an object has shrunk at a stroke between two looks
_PLAIN = 0.6  # confidence from which the rest may be an object of its own
_LEAD_TO_CHANGE = 1.3  # how much likelier another name must be before the label changes

_WHOLE = 0.9  # completeness from which an observation shows the whole object
_ESTABLISHED = 2  # frames for which a whole must have been seen before it vouches for fragments
_PATIENCE = 3  # frames of fragments that each frame of the whole vouches for
_MOST_PATIENCE = 300


class Spell:
    """The views of one thing. They are pooled within a spell only, so no label outlasts its object."""

    def __init__(self, observation: Observation, time: float) -> None:
        self.id = ""
        self.identity = object()  # shared by spells that surely show one physical object
        self.lineage = object()  # shared by spells whose slow views may stand in for each other
        self.latest = observation
        self.seen_at = time
        self.begun_at = monotonic()  # on this computer's clock
        self.looked: Observation | None = None  # what the lead last encoded
        self.looked_frame = 0
        self.looks = 0
        self.dissent = 0  # successive looks that spoke against the label
        self.confidence = 0.0
        self.lead_views = Views()
        self.slow_views: defaultdict[str, Views] = defaultdict(Views)  # by fingerprint
        self.unshown: dict[str, Observation] = {}  # the best look that each slow channel has yet to see
        self.shown_at: dict[str, int] = {}  # the count of looks when it last saw one
        self._whole = observation
        self._fullest = observation.sample
        self._surest = 0.0  # the highest confidence of any one look
        self._whole_frames = 0
        self._partial_frames = 0  # since the whole was last seen
        self._label: int | None = None
        self._belief: Belief | None = None
        self._believer: Recognizer | None = None
        if not observation.problem:
            self.advance(observation, time)

    @property
    def completeness(self) -> float:
        """How much of the object the latest observation shows, from 0 to 1."""
        return completeness(self.latest.sample, self._fullest)

    @property
    def unheard(self) -> bool:
        """Whether it has just been partly seen for so long that the part may be all there is."""
        return self._partial_frames == self._patience + 1

    @property
    def _patience(self) -> int:
        return min(_PATIENCE * self._whole_frames, _MOST_PATIENCE)

    def resembles(self, observation: Observation) -> bool:
        """Whether it shows what was last seen, or the whole again."""
        for earlier in dict.fromkeys([self.latest, self._whole]):
            if change.unchanged(earlier, observation) or change.drifted(earlier, observation):
                return True
        return False

    def vouches_for(self, observation: Observation) -> bool:
        """Whether it is surely this object, with more or less of it hidden."""
        if self._whole_frames < _ESTABLISHED:
            return False
        partly_hidden = self._partial_frames > 0 and not _is_fuller(observation.sample, self._fullest)
        if partly_hidden and change.nested(self.latest, observation):
            return True
        return change.is_fragment(observation, self._whole) or change.is_fragment(observation, self.latest)

    def advance(self, observation: Observation, time: float) -> None:
        if observation is not self.latest and not change.surely_one(self.latest, observation):
            self.identity = object()  # it may be a like part in another size
        self.latest = observation
        self.seen_at = time
        if _is_fuller(observation.sample, self._fullest):
            self._fullest = observation.sample
        if self.completeness >= _WHOLE:
            self._whole = observation
        if self.completeness >= _HEARD:
            self._whole_frames += 1
            self._partial_frames = 0
        else:
            self._partial_frames += 1

    def move(self, into: Pose) -> None:
        self.latest = change.moved(self.latest, into)
        self._whole = change.moved(self._whole, into)
        self.looked = self.looked and change.moved(self.looked, into)

    def inherit(self, earlier: "Spell", lead_too: bool) -> None:
        """Go on from an earlier spell of the same object. Call it before the first look."""
        self.lineage = earlier.lineage
        self.slow_views.update({key: views.copy(borrowed=True) for key, views in earlier.slow_views.items()})
        if lead_too:
            self.lead_views = earlier.lead_views.copy(borrowed=False)
            self._label = earlier._label
            self._believer = earlier._believer

    def add_look(self, evidence: Evidence, recognizer: Recognizer, frame: int) -> None:
        """Take in the lead's view of the latest observation."""
        own = recognizer.conclude([(evidence, 1.0)])
        overturned = self.looked is not None and self._overturns(own, recognizer)
        self.lead_views.add(evidence, self._fullest)
        if overturned:
            self._start_from_dissent()
        self._surest = max(self._surest, float(own.chances.max()))
        if self.looked is None or overturned or not change.unchanged(self.looked, self.latest):
            self._offer_to_slow(recognizer)
        self.looked = self.latest
        self.looked_frame = frame
        self.looks += 1
        self._belief = None

    def take_lead(self, sighting: Sighting, recognizer: Recognizer) -> Evidence:
        """The evidence of the lead's sighting. The slow views help to judge whether it is learned."""
        own = [views for views in self.slow_views.values() if views and not views.borrowed]
        earlier = [view for views in own for view in views.weighted(recognizer, self._fullest)]
        return recognizer.take([sighting], earlier)[0]

    def take_slow(self, sighting: Sighting, recognizer: Recognizer) -> Evidence:
        """The evidence of a slow channel's sighting. If it is no stranger, the lead now learns it too."""
        (evidence,) = recognizer.take([sighting], self.lead_views.weighted(recognizer, self._fullest))
        if evidence.learned:
            self.lead_views.learn_newest(recognizer)
            recognizer.coach([*self.lead_views.weighted(recognizer, self._fullest), (evidence, 1.0)])
        return evidence

    def add_slow(self, evidence: Evidence, stand_in: bool = False) -> None:
        """Take in a slow channel's view: of this spell, or as a stand-in of an earlier one."""
        key = evidence.embedding.fingerprint
        views = self.slow_views[key]
        if stand_in and views and not views.borrowed:
            return
        if views.borrowed and not stand_in and not _agree(views.newest, evidence):
            views = self.slow_views[key] = Views()
        views.add(evidence, self._fullest)
        views.borrowed = stand_in
        self._label = None
        self._belief = None

    def lead_belief(self, recognizer: Recognizer) -> Belief:
        """What the lead's views and the examples say alone."""
        return recognizer.conclude(self.lead_views.weighted(recognizer, self._fullest))

    def belief(self, recognizer: Recognizer) -> Belief | None:
        """What all views say, or None before the first look."""
        if self.looked is None:
            return None
        if recognizer is not self._believer:
            self._label = None
            self._belief = None
        if self._belief is None:
            views = [self.lead_views, *self.slow_views.values()]
            weighted = [view for own in views for view in own.weighted(recognizer, self._fullest)]
            self._belief = _steadied(recognizer.conclude(weighted), self._label)
            self._believer = recognizer
            self._label = self._belief.best
            self.confidence = float(self._belief.chances[self._label])
        return self._belief

    def _overturns(self, own: Belief, recognizer: Recognizer) -> bool:
        """Whether a view with this belief of its own ends the label."""
        pooled = self.lead_belief(recognizer)
        support = own.support(pooled.best)
        complete = self.completeness >= _HEARD
        assert self.looked
        shrunk = self.latest.count < _ABRUPT * self.looked.count
        resized = not change.same_build(self.looked, self.latest)
        # Taught parts can differ by less than any test of surfaces shows.
        other_part = own.taught > _TAUGHT or (complete and resized and pooled.taught > _TAUGHT)
        # What has gone may have been clutter, if the rest is plainer without it.
        plainer = shrunk and own.chances.max() > max(self._surest, _PLAIN)
        if support < SIMILAR and (other_part or plainer):
            self.dissent = 1
            return True
        heard = complete or self._partial_frames > self._patience
        self.dissent = self.dissent + 1 if heard and support < CONTRADICTED else 0
        return self.dissent >= _DISSENT

    def _start_from_dissent(self) -> None:
        self.lead_views.keep_newest(self.dissent)
        for views in self.slow_views.values():
            views.borrowed = bool(views)
        self.dissent = 0
        self._label = None
        self._whole = self.latest
        self._fullest = self.latest.sample
        self._surest = 0.0
        self._whole_frames = 1
        self._partial_frames = 0
        self.unshown.clear()

    def _offer_to_slow(self, recognizer: Recognizer) -> None:
        for channel in recognizer.slow:
            waiting = self.unshown.get(channel.encoder.fingerprint)
            if waiting is None or not _is_fuller(waiting.sample, self.latest.sample):
                self.unshown[channel.encoder.fingerprint] = self.latest


def _is_fuller(sample: Sample, other: Sample) -> bool:
    """Whether it shows more of an object. Two far-apart scraps have a large size but little area."""
    if AREA_NOISE * sample.area > other.area:
        return True
    return sample.size > other.size and sample.area > AREA_NOISE * other.area


def _agree(earlier: Evidence, later: Evidence) -> bool:
    comparable = earlier.generation == later.generation and len(later.probabilities)
    return bool(comparable and earlier.probabilities.argmax() == later.probabilities.argmax())


def _steadied(belief: Belief, label: int | None) -> Belief:
    """If it is too close to call, the label stands, on the two outcomes' shared probability."""
    if label is None or label == belief.best or belief.support(label) * _LEAD_TO_CHANGE < 1:
        return belief
    chances = belief.chances.copy()
    unknown = len(belief.names)
    if unknown in (label, belief.best):
        chances[-1] = np.nextafter(STRANGER, 1) if label == unknown else STRANGER
        chances[:-1] *= (1 - chances[-1]) / chances[:-1].sum()
    rival = int(chances[:-1].argmax())
    if label not in (unknown, rival):
        shared = chances[[label, rival]].mean()
        chances[rival] = shared
        chances[label] = np.nextafter(shared, 1)
    return replace(belief, chances=chances)
