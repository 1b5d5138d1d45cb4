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


def status(
    name: str, level: bytes, message: str, values: Mapping[str, object] | None = None
) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in (values or {}).items()]
    return DiagnosticStatus(level=level, name=name, message=message, values=pairs)


class Health:
    """Rates are since the report before."""

    def __init__(self, name: str, classifier: Classifier, latecomer: Latecomer | None = None) -> None:
        self._name = name
        self._classifier = classifier
        self._latecomer = latecomer
        self._before: Counter[str] = Counter()
        self._reported_at = time.monotonic()

    def report(self, cache_problem: str, fault: str, warning: str) -> DiagnosticStatus:
        classifier, now = self._classifier, time.monotonic()
        counts = Counter(dict(classifier.counters.counts))
        new, period = counts - self._before, max(now - self._reported_at, 1e-3)
        self._before, self._reported_at = counts, now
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
        error = cache_problem
        if not error and (new["refused"] or new["failed"]):
            error = fault
        if not error and new["slow failures"]:
            error = classifier.fault
        warning = warning or classifier.warning
        if not warning and new["dropped"]:
            warning = "input is faster than the encoder: older frames are dropped"
        if not warning and self._latecomer:
            warning = self._latecomer.problem
        level = DiagnosticStatus.OK
        if error:
            level = DiagnosticStatus.ERROR
        elif warning:
            level = DiagnosticStatus.WARN
        result = status(self._name, level, error or warning or "ok", values)
        result.hardware_id = str(classifier.encoder.device)
        return result
