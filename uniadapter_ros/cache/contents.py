"""What a cache holds."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from uniadapter_ros.recognition.examples import TaughtExamples
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.remembered import Remembered


@dataclass(frozen=True)
class Contents:
    """What each encoder has learned, the examples that they share, and the objects of a map."""

    learned: Mapping[str, Learned]  # by fingerprint
    examples: TaughtExamples = field(default_factory=TaughtExamples)
    forgotten: tuple[str, ...] = ()  # format 1 only: ids that the node's other files may still hold
    objects: tuple[Remembered, ...] = ()

    @property
    def owners(self) -> str:
        """The encoders, for a message."""
        return " + ".join(map(str, self.learned.values()))

    @property
    def has_learned(self) -> bool:
        return not all(learned.is_empty for learned in self.learned.values())

    def shares_an_encoder(self, other: "Contents") -> bool:
        return not self.learned.keys().isdisjoint(other.learned)

    def summary(self) -> dict[str, Any]:
        """For JSON: the prototypes of all encoders together, then of each, and the examples."""
        channels = []
        totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for learned in self.learned.values():
            prototypes = learned.prototypes()
            channels.append(
                {"encoder": learned.encoder, "fingerprint": learned.fingerprint, "prototypes": prototypes}
            )
            for adapter, counts in prototypes.items():
                totals[adapter].update(counts)
        return {
            "encoder": "+".join(learned.encoder for learned in self.learned.values()),
            "fingerprint": "+".join(self.learned),
            "prototypes": {adapter: dict(counts) for adapter, counts in totals.items()},
            "channels": channels,
            "taught": self.examples.summary(),
            "remembered": len(self.objects),
        }
