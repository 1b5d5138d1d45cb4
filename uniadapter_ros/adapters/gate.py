"""The small fixed network that turns `robust`'s evidence into a correction of the text logits."""

from functools import cache
from pathlib import Path

import numpy as np

from uniadapter_ros.adapters.evidence import EVIDENCE, STATISTICS, Reading
from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import softmax

GATE = Path(__file__).with_name("gate.safetensors")
INPUTS = [*EVIDENCE, *STATISTICS]


class Gate:
    """Treats every candidate class alike. `training.gate.Network` is its trainable twin."""

    def __init__(self, arrays: storage.Arrays) -> None:
        self._arrays = arrays
        names = [key.removesuffix(".weight") for key in arrays if key.endswith(".weight")]
        self._layers = {name: (arrays[f"{name}.weight"].T.copy(), arrays[f"{name}.bias"]) for name in names}
        self._ranges = {name: tuple(arrays[f"{name}_range"]) for name in ("evidence", "statistics")}

    @classmethod
    def read(cls, path: Path) -> "Gate":
        header, arrays = storage.read(path, "gate")
        if header.get("inputs") != INPUTS:
            raise StorageError(f"{path} was fitted to other evidence than this release gathers")
        return cls(arrays)

    def write(self, path: Path) -> None:
        storage.write(path, "gate", {"inputs": INPUTS}, self._arrays)

    def scores(self, logits: np.ndarray, reading: Reading) -> np.ndarray:
        """Calibrated [K] logits, from the encoder's."""
        evidence = self._standardised("evidence", reading.evidence)
        statistics = self._standardised("statistics", reading.statistics)
        context = self._layer("statistics", statistics) + self._layer("choice", evidence[0])
        first = np.maximum(self._layer("evidence", evidence) + context, 0)
        second = np.maximum(self._layer("own", first) + self._layer("rivals", first.max(0)), 0)
        weights = self._layer("weights", np.tanh(context))
        corrections = self._layer("correction", second)[:, 0] + evidence @ weights
        corrections += reading.paper_scores  # which the fit cannot undo
        scores = logits + corrections.min()  # so no other class passes the encoder's choice
        scores[reading.candidates] = logits[reading.candidates] + corrections
        confidence = softmax(scores).max()
        summary = np.concatenate([statistics, evidence[0], second.max(0), [confidence]])
        doubt = np.maximum(self._layer("doubt", summary), 0)
        return scores * np.exp(np.tanh(self._layer("calibration", doubt)))

    def _standardised(self, name: str, values: np.ndarray) -> np.ndarray:
        low, high, mean, deviation = self._ranges[name]
        return (np.minimum(np.maximum(values, low), high) - mean) / deviation

    def _layer(self, name: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = self._layers[name]
        return inputs.dot(weight) + bias


@cache
def shipped_gate() -> Gate:
    return Gate.read(GATE)
