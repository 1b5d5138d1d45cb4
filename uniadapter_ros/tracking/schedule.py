"""Which tracks are worth an encoder's time."""

from collections.abc import Sequence
from dataclasses import dataclass

from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.recognition.channel import Channel
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.settings import Settings
from uniadapter_ros.tracking import change
from uniadapter_ros.tracking.spell import Spell
from uniadapter_ros.tracking.track import Track
from uniadapter_ros.tracking.views import KEPT

REFRESH = 50  # frames after which an unchanged object is looked at again
_DOUBTFUL = 0.7  # confidence below which more views are worth having
_ENOUGH = 3  # views that a doubtful object gets at once
_DOUBTFUL_REFRESH = 6  # frames between its later ones
_FULLER = 1.15  # how much larger a view must be to show more of an object
_NEW = 1e9  # the need of an object with no view yet
_LEAST_DOUBT = 0.01  # so that a sure object's turn comes too


@dataclass(frozen=True, eq=False)
class Job:
    """An observation that a slow channel is to encode."""

    channel: Channel
    track: Track
    spell: Spell
    observation: Observation

    def mark_done(self) -> None:
        """Note that the channel has seen it, so that it is not asked again."""
        fingerprint = self.channel.encoder.fingerprint
        self.spell.shown_at[fingerprint] = self.spell.looks
        if self.spell.unshown.get(fingerprint) is self.observation:
            del self.spell.unshown[fingerprint]


def for_the_lead(tracks: Sequence[Track], settings: Settings) -> list[Track]:
    """The tracks to encode in this frame, within the budget, in the frame's order."""
    needs = {track: _lead_need(track, settings) for track in tracks}
    neediest = sorted((track for track in tracks if needs[track]), key=lambda track: -needs[track])
    budget = settings.encode_budget if settings.tracking else 0
    chosen = set(neediest[: budget or None])
    return [track for track in tracks if track in chosen]


def for_the_slow(tracks: Sequence[Track], recognizer: Recognizer) -> list[Job]:
    """The best unseen view of each track that wants one: new objects first, then doubtful ones."""
    needs = {}
    for channel in recognizer.slow:
        fingerprint = channel.encoder.fingerprint
        for track in tracks:
            spell = track.spell
            if spell.looked and fingerprint not in spell.shown_at:  # as when the channel has just joined
                spell.unshown.setdefault(fingerprint, spell.looked)
            if fingerprint in spell.unshown and (need := _slow_need(spell, fingerprint, recognizer)):
                needs[Job(channel, track, spell, spell.unshown[fingerprint])] = need
    return sorted(needs, key=lambda job: -needs[job])


def _lead_need(track: Track, settings: Settings) -> float:
    spell = track.spell
    if spell.latest.problem:
        return 0
    if spell.looked is None:
        return _NEW + track.frame - spell.looked_frame
    waited = track.frame - spell.looked_frame
    period = REFRESH
    if spell.confidence < _DOUBTFUL:
        period = 1 if len(spell.lead_views) < _ENOUGH else _DOUBTFUL_REFRESH
    due = waited >= period or spell.dissent or spell.unheard
    if due or not settings.reuse or not change.unchanged(spell.looked, spell.latest):
        return (1 + _LEAST_DOUBT - spell.confidence) * (1 + waited) * spell.completeness
    return 0


def _slow_need(spell: Spell, fingerprint: str, recognizer: Recognizer) -> float:
    spell.belief(recognizer)  # brings its confidence up to date
    # Rounded, or noise in the last digits would decide the order, and with it what is learned.
    doubt = 1 + _LEAST_DOUBT - round(spell.confidence, 2)
    views = spell.slow_views[fingerprint]
    if not views:
        return _NEW + doubt
    if views.borrowed:
        return _NEW / 2 + doubt
    growth = spell.unshown[fingerprint].sample.size / views.newest.sample.size
    doubtful = spell.confidence < _DOUBTFUL and len(views) < _ENOUGH
    outdated = spell.looks - spell.shown_at.get(fingerprint, 0) >= KEPT
    if growth >= _FULLER or (growth * _FULLER >= 1 and (doubtful or outdated)):
        return doubt
    return 0
