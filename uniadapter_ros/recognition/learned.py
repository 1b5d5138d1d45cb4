"""What one encoder's adapters have learned, by class name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.vocabulary.classes import class_key


@dataclass(frozen=True)
class Learned:
    """Each adapter's state, whose owners index `classes`.

    It keeps the rows of classes and adapters that are not in use, so that changing either, and
    changing back, loses nothing.
    """

    encoder: str
    fingerprint: str
    classes: Sequence[str] = ()
    states: Mapping[str, AdapterState] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.encoder} ({self.fingerprint})"

    @property
    def is_empty(self) -> bool:
        return not any(len(state.owners) for state in self.states.values())

    def state_for(self, adapter: str, names: Sequence[str]) -> AdapterState:
        """The rows of these classes, with owners that index `names`."""
        state = self.states.get(adapter, AdapterState())
        numbers = {class_key(name): n for n, name in enumerate(names)}
        owners = np.array([numbers.get(name, -1) for name in self.classes], np.int64)[state.owners]
        return replace(state, owners=owners).select(owners >= 0)

    def with_state(
        self, adapter: str, names: Sequence[str], state: AdapterState, keep: bool = False
    ) -> "Learned":
        """A copy in which `state`, whose owners index `names`, replaces their rows. `keep` joins them."""
        keys = [class_key(name) for name in names]
        numbers = {key: n for n, key in enumerate(dict.fromkeys([*self.classes, *keys]))}
        places = np.array([numbers[key] for key in keys], np.int64)
        new = replace(state, owners=places[state.owners])
        old = self.states.get(adapter, AdapterState())
        if not keep:
            old = old.select(~np.isin(old.owners, places))
        if not len(new.owners) and len(old.owners):
            new = old
        elif len(old.owners):
            new = new.joined(old)
        return replace(self, classes=list(numbers), states={**self.states, adapter: new})

    def prototypes(self) -> dict[str, dict[str, int]]:
        """For each adapter, how many rows each class has."""
        return {
            adapter: {self.classes[k]: int(n) for k, n in enumerate(np.bincount(state.owners)) if n}
            for adapter, state in self.states.items()
        }
