"""A track: a place in one camera's view, and what is to be believed when its object changes."""

from itertools import chain

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.recognition.evidence import Evidence
from uniadapter_ros.recognition.matching import REACH
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.tracking import change
from uniadapter_ros.tracking.album import Album
from uniadapter_ros.tracking.spell import CONTRADICTED, SIMILAR, Spell


class Track:
    """Any abrupt change starts a new spell, which is judged on its own view first.

    The spell before is set aside, and comes back at once if the change was a passing one.
    """

    def __init__(self, observation: Observation, time: float = 0.0, frame: int = 0) -> None:
        self.spell = Spell(observation, time)
        self.spell.looked_frame = frame
        self.frame = frame  # in which it was last seen
        self.album = Album()
        self._before: Spell | None = None
        self._lapsed = False  # the spell before ended in a pause

    @property
    def latest(self) -> Observation:
        return self.spell.latest

    def see(self, observation: Observation, time: float, frame: int, timeout: float) -> None:
        """Take in the observation that was matched to this track."""
        spell = self.spell
        self.frame = frame
        recent = [each for each in (spell, self._before) if each and time - each.seen_at <= timeout]
        judged = [each for each in recent if each.looked is not None]
        resembling = (each for each in recent if each.resembles(observation))
        vouching = (each for each in judged[:1] if each.vouches_for(observation))
        if fitting := next(chain(resembling, vouching), None):
            self._begin(fitting)
            self.spell.advance(observation, time)
        else:
            self._lapsed = spell not in recent or (self._lapsed and spell.looked is None)
            self._begin(Spell(observation, time))
            self.spell.id = spell.id
            self.spell.looked_frame = spell.looked_frame

    def add_look(self, evidence: Evidence, recognizer: Recognizer) -> None:
        """Take in the lead's view of the latest observation."""
        if self.spell.looked is None and self._before:
            self._relate(self._before, evidence, recognizer)
        self.spell.add_look(evidence, recognizer, self.frame)
        self.album.offer(self.latest, self.spell.identity)

    def add_slow(self, spell: Spell, evidence: Evidence) -> None:
        """Take in a slow channel's view of one of its spells, which may be over by now."""
        spell.add_slow(evidence)
        if spell is not self.spell and spell.lineage is self.spell.lineage:
            self.spell.add_slow(evidence, stand_in=True)

    def varied_views(self) -> list[Observation]:
        """Those that a lesson on its object takes."""
        if self.spell.looked:  # a spell may come back with no new look, while the album shows what passed
            self.album.offer(self.spell.looked, self.spell.identity)
        return self.album.views or [self.latest]

    def move(self, into: Pose) -> None:
        """Go over to another fixed frame."""
        self.spell.move(into)
        if self._before:
            self._before.move(into)

    def _begin(self, spell: Spell) -> None:
        if spell is self.spell:
            return
        if self.spell.looked is not None:
            self._before = self.spell
        elif spell is self._before:
            self._before = None
        self.spell = spell

    def _relate(self, before: Spell, evidence: Evidence, recognizer: Recognizer) -> None:
        """Decide what a new spell takes over from the one before: its id, its views, or nothing."""
        spell = self.spell
        support = recognizer.conclude([(evidence, 1.0)]).support(before.lead_belief(recognizer).best)
        agrees = support >= CONTRADICTED
        alike = agrees and recognizer.distance(before.lead_views.newest, evidence) < REACH
        if self._lapsed:
            if not alike:
                spell.id = ""
            return
        nested = change.nested(before.latest, spell.latest)
        if nested or alike:
            spell.inherit(before, lead_too=agrees if nested else support == 1)
        elif support < SIMILAR:
            spell.id = ""
        if spell.id and change.surely_one(before.latest, spell.latest):
            spell.identity = before.identity
