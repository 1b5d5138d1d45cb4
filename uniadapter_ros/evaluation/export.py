"""`uniadapter export`: a data set or the demo scene as a bag with truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uniadapter_ros.demo.scene import scene_records
from uniadapter_ros.errors import SettingError
from uniadapter_ros.evaluation.corruptions import CLEAN, CORRUPTIONS
from uniadapter_ros.evaluation.datasets import open_datasets
from uniadapter_ros.evaluation.orders import ORDERS, stream_order
from uniadapter_ros.inputs.recording import dataset_records, write_bag
from uniadapter_ros.settings import Settings


@dataclass(frozen=True)
class ExportOptions:
    corruption: str = CLEAN
    severity: int = 5
    order: str = "shuffled"
    seed: int = 0
    limit: int | None = None
    objects_per_frame: int = 10
    label_names: Sequence[str] = ()


def export(source: Path, bag: Path, options: ExportOptions) -> None:
    if source == Path("demo"):
        write_bag(bag, scene_records(range(options.limit or 50)))
        return
    for name, known in ((options.corruption, [CLEAN, *CORRUPTIONS]), (options.order, ORDERS)):
        if name not in known:
            raise SettingError(f"'{name}' is not one of {', '.join(known)}")
    dataset, *others = open_datasets(source, Settings(), options.label_names)
    if others:
        raise SettingError(f"{source} holds several data sets: give the folder of one")
    order = stream_order(options.order, np.unique(dataset.labels, return_inverse=True)[1], options.seed)
    dataset = dataset.corrupted(options.corruption, options.severity, options.seed)
    write_bag(bag, dataset_records(dataset, order[: options.limit].tolist(), options.objects_per_frame))
