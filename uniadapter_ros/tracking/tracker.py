"""Following objects from frame to frame, and pooling what their views say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from uniadapter_ros.geometry.neighbours import REFERENCE, has_neighbours
from uniadapter_ros.inputs.frames import Scene
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.settings import Settings

MEMORY = 12.0  # views that a label rests on
REFRESH = 50  # frames after which an unchanged object is looked at again
_CHANGED = 0.12  # share of an object's surface
_DISTRUST = 100  # frames for which one renumbering discredits upstream's ids
_NEVER = 1e9


@dataclass(eq=False)
class Track:
    """One physical object."""

    latest: Object
    id: str = ""
    seen_frame: int = 0
    seen_time: float = 0.0
    encoded: Object | None = None  # the view that was last encoded
    encoded_frame: int = 0
    evidence: np.ndarray | None = None  # [K] probabilities, the mean over its views
    views: float = 0.0
    largest: float = 0.0  # radius among those views
    label: int = 0
    dissent: int = 0  # successive views that contradict the label
    jumped: bool = False  # its shape changed at a stroke, so it may be another object

    @property
    def completeness(self) -> float:
        """The worth of the latest view, from 0 to 1: a corner of an object says little about it."""
        return 1.0 if self.jumped else min(1, self.latest.radius / (self.largest + 1e-30)) ** 3

    def absorb(self, probabilities: np.ndarray) -> bool:
        """Add a view. Returns whether it shows that another object has taken this one's place."""
        replaced, weight = False, self.completeness
        if self.evidence is not None:
            support = probabilities[self.label] / probabilities.max()
            self.dissent = self.dissent + 1 if support < 0.05 and weight > 0.6 else 0
            replaced = self.jumped and support < 0.5
        if self.evidence is None or replaced or self.dissent >= 3:
            self.evidence, self.views, self.dissent = probabilities, 1.0, 0
            self.label, self.largest = int(probabilities.argmax()), self.latest.radius
        else:
            # A fuller view discounts the partial ones before it.
            self.views *= 0.5 if self.jumped else min(1, self.largest / self.latest.radius) ** 3
            self.views = min(self.views + weight, MEMORY)
            self.largest = self.latest.radius if self.jumped else max(self.largest, self.latest.radius)
            self.evidence = self.evidence + weight * (probabilities - self.evidence) / self.views
            best = int(self.evidence.argmax())
            if self.jumped or self.evidence[best] > 1.3 * self.evidence[self.label]:
                self.label = best
            else:  # too close to call: the label stands, on the two classes' shared evidence
                self.evidence[[best, self.label]] = self.evidence[[best, self.label]].mean()
                self.evidence[self.label] += 1e-12
        self.jumped = False
        return replaced


class Tracker:
    """Matches objects to tracks by position in a fixed frame, helped by ids that prove stable."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._frame = self._stamp = self._next_id = 0
        self._fixed_frame = ""
        self._trust_from = 0

    def forget_evidence(self) -> None:
        """Have every object named afresh. Ids stay."""
        for track in self._tracks:
            track.evidence = track.encoded = None

    def follow(self, scene: Scene, settings: Settings) -> list[Track]:
        """A track for each of the scene's objects. New tracks get their id from `name`."""
        if (scene.stamp < self._stamp and not scene.continues) or scene.fixed_frame != self._fixed_frame:
            self._tracks = []
        self._stamp, self._fixed_frame = scene.stamp, scene.fixed_frame
        self._frame += not scene.continues
        now = scene.stamp / 1e9 or self._frame / 10  # unstamped frames count as 10 Hz
        alive = [
            t
            for t in self._tracks
            if now - t.seen_time <= settings.track_timeout or self._frame - t.seen_frame <= 1
        ]
        self._tracks = sorted(alive, key=lambda track: -track.seen_frame)[: 2 * settings.max_objects]
        matches = self._match(scene.objects, settings) if self._tracks and scene.objects else {}
        tracks = []
        for n, item in enumerate(scene.objects):
            track = matches.get(n) or Track(item)
            if n in matches:
                # A different shape within the surface seen before is the same object, partly hidden.
                track.jumped |= (
                    bool(item.problem or track.latest.problem) or min(_changes(track.latest, item)) > _CHANGED
                )
            else:
                self._tracks.append(track)
            track.latest, track.seen_frame, track.seen_time = item, self._frame, now
            tracks.append(track)
        return tracks

    def to_encode(self, tracks: Sequence[Track], settings: Settings) -> list[Track]:
        """The tracks worth encoding in this frame, within the budget, in the frame's order."""
        needs = [self._need(track, settings) for track in tracks]
        chosen = sorted((n for n, need in enumerate(needs) if need), key=lambda n: -needs[n])
        return [tracks[n] for n in sorted(chosen[: settings.encode_budget or None])]

    def record(self, track: Track, probabilities: np.ndarray) -> None:
        """Add what the encoder made of a track's latest view."""
        if track.absorb(probabilities):
            track.id = ""
        track.encoded, track.encoded_frame = track.latest, self._frame

    def name(self, tracks: Sequence[Track], settings: Settings) -> None:
        """Give new tracks upstream's id where that is stable and free, else one never used."""
        taken = {track.id: track for track in self._tracks}
        new = [track for track in tracks if not track.id]
        for track in new if self._trusts(settings) else ():
            holder = taken.get(track.latest.id or "")
            if track.latest.id and (holder is None or holder.seen_frame < self._frame):
                if holder:
                    self._tracks.remove(holder)
                track.id, taken[track.latest.id] = track.latest.id, track
                if track.id.isdecimal():
                    self._next_id = max(self._next_id, int(track.id) + 1)
        for track in new:
            if not track.id:
                track.id, self._next_id = str(self._next_id), self._next_id + 1

    def _trusts(self, settings: Settings) -> bool:
        return settings.track_ids == "upstream" or (
            settings.track_ids == "auto" and self._frame >= self._trust_from
        )

    def _need(self, track: Track, settings: Settings) -> float:
        if track.latest.problem:
            return 0
        waited = self._frame - track.encoded_frame
        if track.evidence is None or track.encoded is None or track.jumped:
            return _NEVER + waited
        doubt = 1.01 - track.evidence[track.label]
        # A second and third look come early for an object that is in doubt.
        due = 1 if track.dissent else 8 if doubt > 0.5 and track.views < 3 else REFRESH
        if not settings.reuse or waited >= due or max(_changes(track.encoded, track.latest)) > _CHANGED:
            return doubt * (1 + waited) * track.completeness
        return 0

    def _match(self, objects: Sequence[Object], settings: Settings) -> dict[int, Track]:
        before = [track.latest for track in self._tracks]
        radii, old_radii = np.array([[o.radius] for o in objects]), np.array([o.radius for o in before])
        larger = np.maximum(radii, old_radii)
        distance = cdist([o.centre for o in objects], [o.centre for o in before]) / (larger + 1e-30)
        mismatch = np.abs(np.log(radii / old_radii))
        ids, old_ids = np.array([[o.id or ""] for o in objects]), np.array([o.id or "" for o in before])
        same_id, both_named = (ids == old_ids) & (ids != ""), (ids != "") & (old_ids != "")
        cost = np.where((distance < 1.5) & (mismatch < 1), distance + mismatch, _NEVER)
        if settings.track_ids == "upstream":
            cost = np.where(same_id, 0, np.where(both_named, _NEVER, cost))
        elif self._trusts(settings):
            # An id carries an object any distance, unless another clearly stands where it stood.
            cost = np.where(same_id, np.minimum(cost, 0.3), cost + 0.1)
        for column, track in enumerate(self._tracks):
            if track.seen_frame == self._frame:  # earlier in this very frame: only a repeat is it
                cost[distance[:, column] + mismatch[:, column] > 1e-3, column] = _NEVER
        pairs = _assigned(cost)
        # What is left may be a fragment of an object that is being hidden, or the reverse.
        spare = (distance < 1.2) & (cost >= 1.5) & [track.seen_frame < self._frame for track in self._tracks]
        spare &= ~both_named | (settings.track_ids != "upstream")
        spare[[row for row, _ in pairs]] = spare[:, [column for _, column in pairs]] = False
        for row, column in np.argwhere(spare)[: 4 * len(objects)].tolist():
            if min(_changes(before[column], objects[row])) < _CHANGED / 2:
                cost[row, column] = 1.4
        pairs = _assigned(cost) if spare.any() else pairs
        renamed = [(r, c) for r, c in pairs if both_named[r, c] and not same_id[r, c]]
        if renamed and settings.track_ids == "auto":
            # Renumbering shows as an unchanged object under another's id, or most under new ones.
            still = [r for r, c in renamed if max(_changes(before[c], objects[r])) < _CHANGED]
            if same_id[still].any() or 2 * len(still) > len(pairs):
                self._trust_from = self._frame + _DISTRUST
            elif self._trusts(settings):
                pairs = [pair for pair in pairs if pair not in renamed]
        return {row: self._tracks[column] for row, column in pairs}


def _assigned(cost: np.ndarray) -> list[tuple[int, int]]:
    """The cheapest pairs of rows and columns; leaving one unmatched costs 1.5."""
    rows, columns = linear_sum_assignment(np.minimum(cost, 1.5))
    return [(int(r), int(c)) for r, c in zip(rows, columns, strict=True) if cost[r, c] < 1.5]


def _changes(old: Object, new: Object) -> tuple[float, float]:
    """The shares of each view's surface that the other lacks, whether or not the object moved."""
    if old.problem or new.problem:
        return 1.0, 1.0
    if (
        old.rgb is not None
        and new.rgb is not None
        and np.abs(old.rgb[:256].mean(0) - new.rgb[:256].mean(0)).max() > 0.2
    ):
        return 1.0, 1.0
    ratio = new.radius / old.radius
    first, reach = old.xyz[:REFERENCE], 1.25 * max(old.spacing, new.spacing * ratio)
    best = 1.0, 1.0
    for shift in (new.centre - old.centre) / old.radius, np.zeros(3):
        second = new.xyz[:REFERENCE] * np.float32(ratio) + shift.astype(np.float32)
        shares = tuple(
            1 - has_neighbours(a[:192], b, reach, 1).mean() for a, b in ((first, second), (second, first))
        )
        best = min(best, shares, key=min)  # type: ignore[assignment]
        if max(best) < _CHANGED:
            break
    return best
