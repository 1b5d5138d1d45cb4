"""`robust`: Uni-Adapter's prototype cache, trusted only as far as the stream warrants.

docs/adaptation.md explains the method.
"""

from functools import cache
from pathlib import Path

import numpy as np

from uniadapter_ros.adapters.base import LOGIT_SCALE, AdapterState
from uniadapter_ros.adapters.evidence import Reading, read_cache
from uniadapter_ros.adapters.prototypes import PrototypeAdapter
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import softmax

GATE = Path(__file__).with_name("gate.safetensors")
MEMORY = 700.0  # distinct samples over which a prototype's influence fades
REPEAT = 0.03  # a sample of less novelty is another view of a known object
CROWD = 5  # times its share of the slots that one class may hold, so hours on it wash out quickly
MAX_PROTOTYPES = 2048


@cache
def shipped_gate() -> storage.Arrays:
    return storage.read(GATE, "gate")[1]


def gate_weights(gate: storage.Arrays, statistics: np.ndarray) -> np.ndarray:
    """A weight for each kind of evidence, then the sharpness of the probabilities (its logarithm)."""
    inputs = (statistics.clip(gate["low"], gate["high"]) - gate["mean"]) / gate["deviation"]
    return np.tanh(inputs @ gate["hidden"].T + gate["hidden_bias"]) @ gate["output"].T + gate["output_bias"]


class RobustAdapter(PrototypeAdapter):
    """All classes share the slots. Time is counted in distinct samples, so repeats age nothing."""

    def _slots_for(self, state: AdapterState) -> int:
        return max(min(self.classes * self.per_class, MAX_PROTOTYPES), len(state.owners))

    def state(self) -> AdapterState:
        state = super().state()
        state.rows["ages"] = self._ages[: self.size].copy()
        return state

    def restore(self, state: AdapterState) -> None:
        self._logits = np.zeros((self._slots_for(state), self.classes))
        self._pseudo_labels = np.zeros_like(self._logits)
        self._ages = np.zeros(len(self._logits))
        super().restore(state)
        self._ages[: self.size] = state.rows.get("ages", 0)

    def put(self, slot: int, vector: np.ndarray, owner: int, count: int = 1) -> None:
        super().put(slot, vector, owner, count)
        self._logits[slot] = _centred_logits(self.cosines(self.vectors[slot]))
        self._pseudo_labels[slot] = softmax(self._logits[slot])

    def probabilities(self, scores: np.ndarray, cosines: np.ndarray, temperature: float) -> np.ndarray:
        """The gate is fitted so that the scores are calibrated logits."""
        return softmax(scores)

    def learn(self, vector: np.ndarray, cosines: np.ndarray) -> Reading | None:
        """Read the cache for a unit sample, then take the sample in. An empty cache says nothing."""
        reading = self._read(vector, cosines)
        if reading and reading.novelty < REPEAT:
            self.merge(reading.nearest, vector, softmax(LOGIT_SCALE * cosines))
            self._ages[reading.nearest] = min(self._ages[reading.nearest], MEMORY / 2)
        else:
            slot = self._slot_for(owner := int(cosines.argmax()))
            self.put(slot, vector, owner)
            self._ages += 1
            self._ages[slot] = 0
        return reading

    def _read(self, vector: np.ndarray, cosines: np.ndarray) -> Reading | None:
        size = self.size
        if not size:
            return None
        cached = self.vectors[:size], self._logits[:size], self._pseudo_labels[:size], self.counts[:size]
        return read_cache(*cached, self._ages[:size], MEMORY, vector, _centred_logits(cosines), REPEAT)

    def _slot_for(self, owner: int) -> int:
        """A free slot, or that of the prototype that will be missed least."""
        owners, ages = self.owners[: self.size], self._ages[: self.size]
        members = np.bincount(owners, minlength=self.classes)
        if members[owner] < CROWD * self.per_class:
            if self.size < len(self.vectors):
                return self.size
            if ages.max() > 3 * MEMORY:
                return int(ages.argmax())
            owner = int(members.argmax())
        return int(np.where(owners == owner, ages, -1).argmax())

    def _step(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        return _gated(cosines, self.learn(vector, cosines))

    def _score(self, vector: np.ndarray, cosines: np.ndarray, parts: np.ndarray | None) -> np.ndarray:
        return _gated(cosines, self._read(vector, cosines))


def _gated(cosines: np.ndarray, reading: Reading | None) -> np.ndarray:
    logits = LOGIT_SCALE * cosines
    if reading is None:
        return logits
    weights = gate_weights(shipped_gate(), reading.statistics)
    return (logits + weights[:-1] @ reading.evidence) * np.exp(weights[-1])


def _centred_logits(cosines: np.ndarray) -> np.ndarray:
    return LOGIT_SCALE * (cosines - cosines.sum() / len(cosines))
