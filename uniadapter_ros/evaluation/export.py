"""`uniadapter export`: a data set as a bag with truth."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import SettingError
from uniadapter_ros.evaluation.corruptions import CLEAN, CORRUPTIONS
from uniadapter_ros.evaluation.datasets import Dataset, open_datasets
from uniadapter_ros.evaluation.orders import ORDERS, stream_order
from uniadapter_ros.geometry.boxes import upright_box
from uniadapter_ros.geometry.cloud import Cloud, unit_colours
from uniadapter_ros.inputs.bags import Record
from uniadapter_ros.inputs.recording import START, cloud_message, truth_message, write_bag
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.class_lists import parse_label_names

_PITCH = 4  # between objects, in radii of the largest
_ROWS = 4  # that are used in turn, so that a place is empty for longer than a track lasts


@dataclass(frozen=True)
class ExportOptions:
    corruption: str = CLEAN
    severity: int = 5
    order: str = "shuffled"
    seed: int = 0
    limit: int | None = None
    objects_per_frame: int = 10
    label_names: Sequence[str] = ()
    columns: Sequence[str] = ()


def export(source: Path, bag: Path, options: ExportOptions) -> None:
    _check(options.corruption, [CLEAN, *CORRUPTIONS])
    _check(options.order, ORDERS)
    label_names = parse_label_names(options.label_names)
    dataset, *others = open_datasets(source, Settings(), label_names, options.columns)
    if others:
        raise SettingError(f"{source} holds several data sets: give the folder of one")
    _, class_numbers = np.unique(dataset.labels, return_inverse=True)
    order = stream_order(options.order, class_numbers, options.seed)
    dataset = dataset.corrupted(options.corruption, options.severity, options.seed)
    write_bag(bag, dataset_records(dataset, order[: options.limit].tolist(), options.objects_per_frame))


def _check(name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise SettingError(f"'{name}' is not one of {', '.join(known)}")


def _colours(clouds: Collection[Cloud]) -> np.ndarray | None:
    """Of all their points; None unless every cloud has them."""
    colours = [unit_colours(cloud.rgb) for cloud in clouds if cloud.rgb is not None]
    return np.concatenate(colours) if len(colours) == len(clouds) else None


def dataset_records(dataset: Dataset, order: Sequence[int], per_frame: int) -> Iterator[Record]:
    """`/objects` and `/truth`, a frame a second. Objects stand in a row, and no track can span two."""
    pitch = 0.0
    for frame, start in enumerate(range(0, len(order), per_frame)):
        clouds = {n: cloud for n in order[start : start + per_frame] if len(cloud := dataset.read(n))}
        if not clouds:
            continue
        centred = [cloud.xyz - cloud.xyz.mean(0, np.float64) for cloud in clouds.values()]
        pitch = max(pitch, *(_PITCH * np.linalg.norm(xyz, axis=1).max() for xyz in centred))
        placed = [xyz + pitch * np.array([frame % _ROWS + 1, slot, 0]) for slot, xyz in enumerate(centred)]
        ids = np.repeat(list(clouds), [len(xyz) for xyz in placed])
        joined = Cloud(np.concatenate(placed), _colours(clouds.values()), ids)
        stamp = START * (frame + 1)
        truth = [(str(n), dataset.labels[n], upright_box(xyz)) for n, xyz in zip(clouds, placed, strict=True)]
        yield Record("/objects", stamp, cloud_message(joined, stamp, "map"))
        yield Record("/truth", stamp, truth_message(truth, stamp, "map"))
