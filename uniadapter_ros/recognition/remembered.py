"""What is kept of an object that has been seen, and the name that this gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.recognition.evidence import Belief, Sighting
from uniadapter_ros.recognition.recognizer import Recognizer

TAUGHT = 0.5  # the share of a view's belief from which examples name its object


@dataclass(frozen=True, eq=False)
class Remembered:
    """An object in a fixed frame. It holds for any vocabulary, and any encoder can look at it again."""

    id: str
    frame: str
    stamp: int  # nanoseconds, when it was last seen
    surface: Surface  # the points of all its views
    view: Surface  # those of its best view
    vantage: np.ndarray | None  # [3], the sensor's place for that view, if that is known
    in_metres: bool
    views: Mapping[str, Embedding] = field(default_factory=dict)  # each encoder's best, by fingerprint
    whole: Embedding | None = None  # the lead's of `surface`, once that shows more than `view`

    def moved(self, pose: Pose) -> "Remembered":
        surface = self.surface.moved(pose)
        view = surface if self.view is self.surface else self.view.moved(pose)
        vantage = None if self.vantage is None else pose.apply(self.vantage)
        return replace(self, frame=pose.frame, surface=surface, view=view, vantage=vantage)

    def belief(self, recognizer: Recognizer) -> Belief | None:
        """What its best views, its accumulated points and its size say. None if the lead has seen neither."""
        lead = recognizer.lead.encoder.fingerprint
        if lead not in self.views:
            return None
        whole = self.whole if self.whole and self.whole.fingerprint == lead else None
        view = self.view.sample()
        sightings = [
            Sighting(expanded(embedding), view, self.in_metres and key == lead and whole is None)
            for key, embedding in self.views.items()
            if key in recognizer.channels
        ]
        views = [(recognizer.score(sighting), 1.0) for sighting in sightings]
        if whole is None:
            return recognizer.conclude(views)
        # Examples are single views, which an object's points from all sides do not resemble.
        if recognizer.examples and (by_view := recognizer.conclude(views)).taught > TAUGHT:
            return by_view
        all_sides = Sighting(expanded(whole), self.surface.sample(), self.in_metres)
        return recognizer.conclude([*views, (recognizer.score(all_sides), 1.0)])


def condensed(embedding: Embedding) -> Embedding:
    """The embedding as it is kept: one view and no parts, in half precision."""
    photo = None if embedding.photo is None else embedding.photo.astype(np.float16)
    return Embedding(embedding.fingerprint, embedding.vector[None].astype(np.float16), photo=photo)


def expanded(embedding: Embedding) -> Embedding:
    """A condensed embedding in full precision."""
    photo = None if embedding.photo is None else embedding.photo.astype(np.float32)
    return Embedding(embedding.fingerprint, embedding.views.astype(np.float32), photo=photo)


def seen_by_lead(objects: Sequence[Remembered], recognizer: Recognizer) -> list[Remembered]:
    """The objects, each with a view by the lead, also if it was remembered under other encoders."""
    lead = recognizer.lead
    key = lead.encoder.fingerprint
    unseen = [each for each in objects if key not in each.views]
    seen = {}
    for start in range(0, len(unseen), lead.encoder.batch_size):
        batch = unseen[start : start + lead.encoder.batch_size]
        embeddings = recognizer.embed(lead, [each.view.observation(each.frame) for each in batch])
        for each, embedding in zip(batch, embeddings, strict=True):
            seen[each] = replace(each, views={**each.views, key: condensed(embedding)})
    return [seen.get(each, each) for each in objects]
