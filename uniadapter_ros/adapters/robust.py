"""`robust`: Uni-Adapter's prototype cache, trusted only as far as it knows the sample.

docs/adaptation.md explains the method.
"""

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, AdapterState
from uniadapter_ros.adapters.evidence import Reading, read_cache
from uniadapter_ros.adapters.gate import shipped_gate
from uniadapter_ros.adapters.neighbourhood import MEMORY, REPEAT, Placement, place
from uniadapter_ros.adapters.prototypes import PrototypeAdapter
from uniadapter_ros.adapters.survey import Prototypes, shares
from uniadapter_ros.support.numerics import softmax

CROWD = 5  # times its share of the slots that one class may hold, so hours on it wash out quickly
MAX_PROTOTYPES = 2048
STALE = 3 * MEMORY  # the age past which a prototype is the first to go
WARM = 6  # prototypes; fewer say too little of a stream to cast doubt on the encoder
LESSON_LIFE = 10.0  # times as long as other prototypes


class RobustAdapter(PrototypeAdapter):
    """All classes share the slots. Time is counted in distinct samples, so repeats age nothing.

    A prototype that was taught is a lesson, and its owner is the class that the teacher gave it.
    """

    def _slots_for(self, state: AdapterState) -> int:
        return max(min(self.classes * self.per_class, MAX_PROTOTYPES), len(state.owners))

    def state(self) -> AdapterState:
        state = super().state()
        state.rows["ages"] = self._ages[: self.size].copy()
        state.rows["lessons"] = self._lessons[: self.size].copy()
        return state

    def restore(self, state: AdapterState) -> None:
        slots = self._slots_for(state)
        self._logits = np.zeros((slots, self.classes), np.float32)
        self._pseudo_labels = np.zeros_like(self._logits)
        self._raw_labels = np.zeros(slots, np.int64)
        self._ages = np.zeros(slots)
        self._lessons = np.zeros(slots)
        super().restore(state)
        self._ages[: self.size] = state.rows.get("ages", 0)
        self._lessons[: self.size] = np.clip(state.rows.get("lessons", 0), 0, 1)
        for slot in range(self.size):
            self._label(slot)

    def put(self, slot: int, vector: np.ndarray, owner: int, count: int = 1) -> None:
        super().put(slot, vector, owner, count)
        self._label(slot)

    def _label(self, slot: int) -> None:
        self._logits[slot] = _centred_logits(self.cosines(self.vectors[slot]))
        self._pseudo_labels[slot] = shares(self._logits[slot])
        self._raw_labels[slot] = self._logits[slot].argmax()

    def probabilities(self, scores: np.ndarray, cosines: np.ndarray, temperature: float) -> np.ndarray:
        """The gate is fitted so that the scores are calibrated logits."""
        return softmax(scores)

    def place(self, vector: np.ndarray) -> Placement | None:
        """Where a unit sample lies in the cache, unless that is empty."""
        return place(self.vectors[: self.size], self._ages[: self.size], vector) if self.size else None

    def read(self, placement: Placement, cosines: np.ndarray) -> Reading:
        """What the cache says about a sample."""
        size = self.size
        prototypes = Prototypes(
            vectors=self.vectors[:size],
            logits=self._logits[:size],
            pseudo_labels=self._pseudo_labels[:size],
            raw_labels=self._raw_labels[:size],
            owners=self.owners[:size],
            lessons=self._lessons[:size],
            counts=self.counts[:size],
            ages=self._ages[:size],
        )
        return read_cache(prototypes, placement, _centred_logits(cosines))

    def take(self, vector: np.ndarray, cosines: np.ndarray, placement: Placement | None) -> None:
        """Merge a unit sample with the object that it repeats, or else give it a slot."""
        if placement and placement.novelty < REPEAT:
            self.merge(placement.nearest, vector, softmax(LOGIT_SCALE * cosines))
            self._ages[placement.nearest] = min(self._ages[placement.nearest], MEMORY / 2)
        else:
            self._add(vector, int(cosines.argmax()))

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        placement = self.place(vector)
        scores = self._corrected(cosines, placement)
        self.take(vector, cosines, placement)
        return scores

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        return self._corrected(cosines, self.place(vector))

    def _corrected(self, cosines: np.ndarray, placement: Placement | None) -> np.ndarray:
        logits = LOGIT_SCALE * cosines
        if placement is None:
            return logits
        trust = min(self.size / WARM, 1.0)
        return logits + trust * (shipped_gate().scores(logits, self.read(placement, cosines)) - logits)

    def _teach(self, vector: np.ndarray, probabilities: np.ndarray) -> None:
        label = int(probabilities.argmax())
        sureness = probabilities[label] - probabilities.min()  # an even opinion teaches nothing
        if not sureness:
            return
        placement = self.place(vector)
        known = placement is not None and placement.novelty < REPEAT
        slot = placement.nearest if placement and known else self._add(vector, label)
        earlier = self._lessons[slot]
        if self.owners[slot] == label:
            self._lessons[slot] = max(earlier, sureness)
        elif sureness > earlier / 2:  # the later opinion has usually seen more of the object
            self.owners[slot] = label
            self._lessons[slot] = sureness - earlier / 2
        else:
            self._lessons[slot] = earlier - sureness

    def _add(self, vector: np.ndarray, owner: int) -> int:
        slot = self._slot_for(owner)
        self.put(slot, vector, owner)
        self._ages += 1
        self._ages[slot] = 0
        self._lessons[slot] = 0
        return slot

    def _slot_for(self, owner: int) -> int:
        """A free slot, or that of the prototype that will be missed least."""
        owners = self.owners[: self.size]
        members = np.bincount(owners, minlength=self.classes)
        crowded = members[owner] >= CROWD * self.per_class
        if not crowded and self.size < len(self.vectors):
            return self.size
        wear = self._ages[: self.size] / np.where(self._lessons[: self.size] > 0, LESSON_LIFE, 1.0)
        if not crowded:
            if wear.max() > STALE:
                return int(wear.argmax())
            owner = int(members.argmax())
        return int(np.where(owners == owner, wear, -1).argmax())


def _centred_logits(cosines: np.ndarray) -> np.ndarray:
    return (LOGIT_SCALE * (cosines - cosines.sum() / len(cosines))).astype(np.float32)
