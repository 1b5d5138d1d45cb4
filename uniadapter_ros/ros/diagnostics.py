"""The node's entry on /diagnostics."""

import time
from collections import Counter
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.ros.latecomer import Latecomer

# Every message received ends as one of the other four.
_MESSAGES = {
    "received": "messages",
    "answered": "answered",
    "dropped": "dropped",
    "refused": "refused",
    "failed": "failed",
}
_SHORTEST_PERIOD = 1e-3  # seconds


def status(
    name: str, level: bytes, message: str, values: Mapping[str, object] | None = None
) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in (values or {}).items()]
    return DiagnosticStatus(level=level, name=name, message=message, values=pairs)


class Health:
    """Makes the node's reports. Rates are since the report before."""

    def __init__(self, name: str, classifier: Classifier, latecomer: Latecomer | None = None) -> None:
        self._name = name
        self._classifier = classifier
        self._latecomer = latecomer
        self._before: Counter[str] = Counter()
        self._reported_at = time.monotonic()

    def report(self, cache_problem: str, fault: str, warning: str) -> DiagnosticStatus:
        """The status now. `fault` is why the last message was refused or failed."""
        now = time.monotonic()
        counts = Counter(dict(self._classifier.counters.counts))
        new = counts - self._before
        period = max(now - self._reported_at, _SHORTEST_PERIOD)
        self._before = counts
        self._reported_at = now

        error = cache_problem or self._error(new, fault)
        warning = warning or self._warning(new)
        level = DiagnosticStatus.OK
        if error:
            level = DiagnosticStatus.ERROR
        elif warning:
            level = DiagnosticStatus.WARN
        result = status(self._name, level, error or warning or "ok", self._values(counts, new, period))
        result.hardware_id = str(self._classifier.encoder.device)
        return result

    def _error(self, new: Counter[str], fault: str) -> str:
        if fault and (new["refused"] or new["failed"]):
            return fault
        if new["slow failures"]:
            return self._classifier.fault
        return ""

    def _warning(self, new: Counter[str]) -> str:
        if warning := self._classifier.warning:
            return warning
        if new["dropped"]:
            return "input is faster than the encoder: older frames are dropped"
        return self._latecomer.problem if self._latecomer else ""

    def _values(self, counts: Counter[str], new: Counter[str], period: float) -> dict[str, object]:
        """The report's figures. `new` are the counts of the last `period` seconds."""
        classifier = self._classifier
        values: dict[str, object] = {
            "encoder": classifier.description,
            "device": classifier.encoder.device,
            "adapter": classifier.settings.adapter,
            "classes": len(classifier.classes),
            "cache fill": "{}/{}".format(*classifier.fill),
            "taught examples": len(classifier.examples),
            "remembered objects": classifier.memory.count,
            "memory frame": classifier.memory.frame or "none",
            "views waiting for a slow encoder": classifier.waiting,
            "labels changed by adaptation (%)": round(
                100 * counts["relabelled"] / max(counts["learned"], 1), 1
            ),
        }
        if self._latecomer:
            values["image model"] = self._latecomer.state
        values |= {f"messages {word}": counts[key] for word, key in _MESSAGES.items()}
        values |= {
            f"{key} per second": f"{new[key] / period:.1f}"
            for key in ("messages", "frames", "objects", "encoded")
        }
        for stage, (median, high) in classifier.counters.latencies().items():
            values |= {f"{stage} p50 (ms)": f"{median:.2f}", f"{stage} p99 (ms)": f"{high:.2f}"}
        return values
