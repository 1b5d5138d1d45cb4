"""A cache's contents as a header and arrays, in format 2. docs/architecture.md lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.examples import Example, TaughtExamples
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.support.storage import Arrays
from uniadapter_ros.vocabulary.classes import ClassSpec

Header = dict[str, Any]


def pack(contents: Contents) -> tuple[Header, Arrays]:
    """Examples share a few long arrays, which are written far faster than thousands of short ones."""
    channels = []
    arrays: Arrays = {}
    for fingerprint, learned in contents.learned.items():
        adapters = {adapter: list(state.rows) for adapter, state in learned.states.items()}
        channels.append(
            {
                "encoder": learned.encoder,
                "fingerprint": fingerprint,
                "classes": learned.classes,
                "adapters": adapters,
            }
        )
        for adapter, state in learned.states.items():
            for name, array in {**state.rows, "owners": state.owners}.items():
                arrays[f"{fingerprint}/{adapter}/{name}"] = array
    columns: dict[str, list[np.ndarray]] = {}
    # An example may be given another vector meanwhile.
    examples = [replace(example, vectors=example.vectors.copy()) for example in contents.examples]
    for example in examples:
        for name, rows in _rows_of(example).items():
            columns.setdefault(f"examples/{name}", []).append(rows)
    arrays |= {name: np.concatenate(rows) for name, rows in columns.items()}
    return {"channels": channels, "examples": [_entry(example) for example in examples]}, arrays


def unpack(header: Header, arrays: Arrays) -> Contents:
    """Raises LookupError, TypeError, AttributeError or ValueError on what `pack` would not write."""
    learned = [read_learned(entry, arrays, f"{entry['fingerprint']}/") for entry in header["channels"]]
    _require(bool(learned), "it names no encoder")
    used: dict[str, int] = {}

    def take(name: str, count: int) -> np.ndarray:
        start = used.get(name, 0)
        used[name] = start + count
        rows = arrays[f"examples/{name}"][start : start + count]
        _require(len(rows) == count, f"examples/{name} is too short")
        return rows

    examples = []
    for entry in header["examples"]:
        sample = Sample(
            xyz=take("xyz", entry["points"]),
            rgb=take("rgb", entry["points"]) if entry["coloured"] else None,
            radius=entry["radius"],
            viewpoint=take("viewpoint", 1)[0] if entry["has_viewpoint"] else None,
        )
        vectors = {fingerprint: take(f"vectors/{fingerprint}", 1)[0] for fingerprint in entry["encoders"]}
        side = entry.get("photo_side")
        photo = take("photo", side * side).reshape(side, side, 3) if side else None
        corrects = tuple(entry["corrects"])
        examples.append(Example(entry["id"], entry["name"], sample, vectors, corrects, photo=photo))
    return Contents({each.fingerprint: each for each in learned}, checked_examples(examples))


def read_learned(entry: Mapping[str, Any], arrays: Arrays, prefix: str) -> Learned:
    """One encoder's part, whose arrays' names start with `prefix`."""
    classes = list(entry["classes"])
    _require(_all_text([entry["encoder"], entry["fingerprint"], *classes]), "a name is not text")
    states = {}
    for adapter, names in entry["adapters"].items():
        owners = arrays[f"{prefix}{adapter}/owners"]
        rows = {name: arrays[f"{prefix}{adapter}/{name}"] for name in names}
        _require(owners.ndim == 1 and owners.dtype.kind == "i", f"the owners of {adapter} are not numbers")
        _require(bool(np.all((owners >= 0) & (owners < len(classes)))), f"{adapter} has rows of no class")
        for name, array in rows.items():
            _require(len(array) == len(owners) and _finite(array), f"the {name} of {adapter} are broken")
        states[adapter] = AdapterState(owners, rows)
    return Learned(entry["encoder"], entry["fingerprint"], classes, states)


def checked_examples(examples: Sequence[Example]) -> TaughtExamples:
    for example in examples:
        sample = example.sample
        _require(_all_text([example.id, *example.corrects]), "an id is not text")
        ClassSpec(example.name)
        numbers = [sample.xyz, sample.rgb, sample.viewpoint, *example.vectors.values()]
        sound = [
            all(array is None or _finite(array) for array in numbers),
            sample.xyz.shape[1:] == (3,) and sample.xyz.any(),
            0 < sample.radius < np.inf,
            sample.rgb is None or sample.rgb.shape == sample.xyz.shape,
            sample.viewpoint is None or sample.viewpoint.shape == (3,),
            example.photo is None or example.photo.dtype == np.uint8,
            all(vector.ndim == 1 for vector in example.vectors.values()),
        ]
        _require(all(sound), f"the example {example.id} is broken")
    taught = TaughtExamples(examples)
    _require(len(taught) == len(examples), "two examples have one id")
    return taught


def _entry(example: Example) -> dict[str, Any]:
    sample = example.sample
    return {
        "id": example.id,
        "name": example.name,
        "corrects": example.corrects,
        "points": len(sample.xyz),
        "radius": sample.radius,
        "coloured": sample.rgb is not None,
        "has_viewpoint": sample.viewpoint is not None,
        "photo_side": 0 if example.photo is None else len(example.photo),
        "encoders": list(example.vectors),
    }


def _rows_of(example: Example) -> Arrays:
    sample = example.sample
    rows = {"xyz": sample.xyz}
    if sample.rgb is not None:
        rows["rgb"] = sample.rgb
    if sample.viewpoint is not None:
        rows["viewpoint"] = sample.viewpoint[None]
    if example.photo is not None:
        rows["photo"] = example.photo.reshape(-1, 3)
    return rows | {f"vectors/{fingerprint}": vector[None] for fingerprint, vector in example.vectors.items()}


def _finite(array: np.ndarray) -> bool:
    return bool(np.isfinite(array).all())


def _all_text(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) for value in values)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
