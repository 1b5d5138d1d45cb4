"""The object memory on two laps of each real room: python -m benchmarks.memory DATA [--encoder NAME]"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.walks import Room, Walk
from uniadapter_ros import Classifier
from uniadapter_ros.encoders import load_encoders
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.evaluation.census import Visit
from uniadapter_ros.evaluation.identity import Identities
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.vocabulary.classes import class_key
from uniadapter_ros.vocabulary.presets import PRESETS

INDOOR = [class_key(name) for name in PRESETS["indoor"]]
WALKS = {
    "objects only": Walk(),
    "with the background": Walk(background=True),
    "a third of the frames": Walk(steps=20),
    "poses 2 cm off": Walk(pose_error=0.02),
    "poses 4 cm off": Walk(pose_error=0.04),
}


def two_laps(room: Room, walk: Walk, classifier: Classifier) -> dict[str, Any]:
    identities = Identities(INDOOR)
    for lap in (0, 1):
        for frame, instances in room.lap(lap, walk):
            for prediction in classifier.observe(frame):
                instance = instances[(prediction.observation.id or "").partition("_")[0]]
                visit = Visit(later=lap == 1)
                identities.add(str(instance), room.names[instance], prediction.id, prediction.label, visit)
    return identities.summary({prediction.id: prediction.label for prediction in classifier.objects()})


def row(rooms: Sequence[Room], walk: Walk, encoders: Sequence[Encoder], **settings: Any) -> list[str]:
    """The rooms' figures, each weighted by its number of objects."""
    results = [two_laps(room, walk, Classifier(encoders, **settings)) for room in rooms]
    counts = [result["count"] for result in results]
    objects = [each for result in results for each in result["objects"]]

    def mean(key: str) -> float:
        return float(np.average([result[key] for result in results], weights=counts))

    sighted = np.average(
        [each["accuracy"] for each in objects], weights=[each["sightings"] for each in objects]
    )
    return [
        str(sum(counts)),
        f"{mean('later_ids_an_object'):.2f}",
        f"{mean('shared_ids'):.0f}",
        f"{sum(result['remembered'] for result in results) / sum(counts):.2f}",
        f"{sighted:.0f}",
        f"{mean('accuracy'):.0f}",
    ]


def main(data: Path, encoder: str) -> None:
    encoders, _ = load_encoders({"encoder": encoder})
    rooms = [Room(path, INDOOR) for path in sorted((data / "rooms").glob("*.npz"))]
    rows = [["walk", "objects", "ids, lap 2", "shared ids, %", "remembered", "detections, %", "objects, %"]]
    rows += [[title, *row(rooms, walk, encoders)] for title, walk in WALKS.items()]
    rows.append(["no memory", *row(rooms, Walk(), encoders, remember=False)])
    rows.append(["no tracks", *row(rooms, Walk(), encoders, tracking=False)])
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default="builtin")
    main(**vars(parser.parse_args()))
