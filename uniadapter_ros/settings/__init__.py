"""Every setting, once. ROS parameters, command-line options and the reference page derive from here."""

import csv
import difflib
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from uniadapter_ros.errors import SettingError

ADAPTERS = ("robust", "uni-adapter", "none", "t3a", "tda", "point-cache")
PARTS = 3  # features of an object's parts that encoders give and point-cache keeps


@dataclass(frozen=True)
class Rule:
    """What is known about a setting besides its name, type and default."""

    description: str
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    fixed: bool = False  # cannot change while the encoder is loaded
    node_only: bool = False


def _setting(
    default: Any, description: str, low: float = -math.inf, high: float = math.inf, **facts: Any
) -> Any:
    return field(default=default, metadata={"rule": Rule(description, low, high, **facts)})


@dataclass(frozen=True)
class Settings:
    """Valid by construction."""

    encoder: str = _setting("builtin", "An encoder's name, or the path of a bundle.", fixed=True)
    checkpoint: str = _setting(
        "", "Weights to use instead of the download; for clip-views, a hub name or folder.", fixed=True
    )
    text_checkpoint: str = _setting(
        "", "A published encoder's text model, to use instead of the download.", fixed=True
    )
    device: str = _setting("auto", "cpu, cuda, cuda:N, or auto for CUDA when present.", fixed=True)
    precision: str = _setting(
        "auto",
        "auto is half precision where the device is fast at it.",
        choices=("auto", "float32", "float16", "bfloat16"),
        fixed=True,
    )
    batch_size: int = _setting(16, "Most objects encoded at once.", 1, 256, fixed=True)
    views: int = _setting(4, "Pictures a views encoder takes of an all-round scan.", 1, 24, fixed=True)
    view_size: int = _setting(
        0, "Pixels across each picture; 0 is the image model's own size.", 0, 1024, fixed=True
    )

    classes: tuple[str, ...] = _setting(("indoor",), "Class names, presets and class files.")
    templates: tuple[str, ...] = _setting((), "Prompts, with {} for the name. Empty: the encoder's own.")
    adapter: str = _setting("robust", "The adaptation method.", choices=ADAPTERS)
    prototypes_per_class: int = _setting(30, "Cache size for robust and uni-adapter.", 1, 1000)
    smoothing: bool = _setting(True, "Graph smoothing in uni-adapter.")
    temperature: float = _setting(1.0, "Above 1 lowers confidences, below 1 raises them.", 0.01, 100)
    min_confidence: float = _setting(0.0, "Below this, the first result is unknown.", 0, 1)
    top_k: int = _setting(5, "Ranked labels reported for each object.", 1, 5000)

    id_field: str = _setting("auto", "The per-point object id: a field's name, auto or none.")
    ignore_ids: tuple[int, ...] = _setting((), "Ids that are not objects, such as the background's.")
    split_ids: str = _setting(
        "auto",
        "Whether far-apart parts of one id are separate objects; auto: in the field label.",
        choices=("auto", "always", "never"),
    )
    segment: bool = _setting(False, "Find objects in a raw scene: remove the support, cluster the rest.")
    segment_preset: str = _setting(
        "tabletop", "The scale of the raw scene.", choices=("tabletop", "room", "outdoor")
    )
    remove_strays: bool = _setting(True, "Drop isolated points around an object.")
    min_points: int = _setting(16, "An object with fewer points is unknown.", 4, 1_000_000)
    max_points: int = _setting(5_000_000, "A larger frame is refused.", 1, 1_000_000_000)
    max_objects: int = _setting(1000, "A frame with more objects is refused.", 1, 100_000)
    burst_gap: float = _setting(0.005, "Messages stamped at most this far apart (s) are one frame.", 0, 10)
    gravity_frame: str = _setting(
        "", "A fixed frame with +Z up. Empty: odom, map, world, base_footprint or base_link."
    )
    up: str = _setting(
        "auto",
        "The clouds' up axis where no transform gives it.",
        choices=("auto", "x", "y", "z", "-x", "-y", "-z"),
    )

    tracking: bool = _setting(True, "Follow objects across frames and pool their evidence.")
    track_ids: str = _setting(
        "auto",
        "What identifies an object; auto uses upstream ids while they prove stable.",
        choices=("auto", "upstream", "position"),
    )
    track_timeout: float = _setting(2.0, "How long an unseen object is remembered (s).", 0, 86_400)
    reuse: bool = _setting(True, "Do not encode a tracked object again while it looks the same.")
    encode_budget: int = _setting(0, "Most tracked objects encoded in a frame; 0 is no limit.", 0, 100_000)

    cache_path: str = _setting(
        "", "The cache file. Empty: one per node and encoder, under ROS_HOME.", node_only=True
    )
    autosave_period: float = _setting(
        60.0, "Seconds between saves; 0 saves only on request.", 0, 86_400, node_only=True
    )
    autostart: bool = _setting(
        True, "Configure and activate without a lifecycle manager.", fixed=True, node_only=True
    )
    reliability: str = _setting(
        "auto",
        "Of the subscription; auto matches the publishers.",
        choices=("auto", "reliable", "best_effort"),
        node_only=True,
    )
    max_wait: float = _setting(
        0.1, "When a frame has waited this long (s), only the newest is kept.", 0, 3600, node_only=True
    )

    def __post_init__(self) -> None:
        for name, entry in FIELDS.items():
            object.__setattr__(self, name, _checked(entry, getattr(self, name)))
        for template in self.templates:
            if "{}" not in template:
                raise SettingError(f"templates: '{template}' has no {{}} for the class name")

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with these changes. None leaves a setting as it is."""
        for name in changes:
            if name not in FIELDS:
                guesses = difflib.get_close_matches(name, FIELDS, 1)
                hint = f": did you mean '{guesses[0]}'?" if guesses else ""
                raise SettingError(f"there is no setting '{name}'{hint}")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


FIELDS: dict[str, Field[Any]] = {entry.name: entry for entry in fields(Settings)}
RULES: dict[str, Rule] = {name: entry.metadata["rule"] for name, entry in FIELDS.items()}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def allowed(name: str) -> str:
    """The values a setting takes, in words."""
    rule, kind = RULES[name], FIELDS[name].type
    if rule.choices:
        return "one of " + ", ".join(rule.choices)
    if kind in (int, float):
        return f"{_KINDS[kind]} from {rule.low:,} to {rule.high:,}"
    return _KINDS.get(kind, "a list of whole numbers" if kind == tuple[int, ...] else "a list of text")  # type: ignore[arg-type]


def split_list(text: str) -> list[str]:
    """The items of `a, b` or `[a, b]`. Double quotes keep a comma inside an item."""
    text = " ".join(text.splitlines()).strip()
    if text.startswith("[") and text.endswith("]"):
        import yaml

        try:
            return list(yaml.load(text, yaml.BaseLoader))
        except yaml.YAMLError as error:
            raise SettingError(f"cannot read the list {text}: quote its items") from error
    items = next(csv.reader([text], skipinitialspace=True), [])
    return [item.strip() for item in items if item.strip()]


def _checked(entry: Field[Any], value: Any) -> Any:
    rule: Rule = entry.metadata["rule"]
    try:
        result = _converted(entry.type, value)
        if rule.choices:
            result = result.casefold()
        in_range = entry.type not in (int, float) or rule.low <= result <= rule.high
        if in_range and (not rule.choices or result in rule.choices):
            return result
    except (TypeError, ValueError):
        pass
    raise SettingError(f"{entry.name} must be {allowed(entry.name)}, not {value!r}")


def _converted(kind: Any, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind not in _KINDS:
        items = split_list(value) if isinstance(value, str) else value
        return tuple(
            _converted(kind.__args__[0], x) for x in (items if isinstance(items, Iterable) else [items])
        )
    if isinstance(value, str):  # as from a command line
        return ["false", "true"].index(value.casefold()) == 1 if kind is bool else kind(value)
    accepted = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise TypeError(value)
    return kind(value)
