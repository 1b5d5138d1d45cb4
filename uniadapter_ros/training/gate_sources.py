"""More embeddings for fitting the gate: python -m uniadapter_ros.training.gate_sources DATA OUTPUT

`builtin` on shapes and scans from outside every test set: as a strong encoder on ModelNet40's training
split, as a weak one under names that it mostly does not know, and on three real sensors.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros import Classifier, Cloud
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, one_sided
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.augment import augment, random_view
from uniadapter_ros.training.corpus import HELD_OUT_CLASSES
from uniadapter_ros.training.streams import OUTSIDE, Stream
from uniadapter_ros.vocabulary.classes import class_key
from uniadapter_ros.vocabulary.presets import PRESETS

_SHAPES = 2400  # of each CAD set
_SCANS = ("gso_scans", "ocrtoc_scans", "bigbird_scans", "pacman_scans", "nocs_redwood_scans")
_VIEWS = 16  # of an object
_FEWEST_POINTS = 60  # of an object
_MOST_POINTS = 2048
_OUTDOOR = ("bench", "car", "cone", "door", "lamp", "person", "plant", "stairs", "tent")
_NO_OBJECTS = ("other", "unlabelled", "wall", "floor", "ceiling")
_STREET_NAMES = {"two-wheeler with rider": "cyclist", "van": "car", "bus": "truck"}

# Users do not type the names that an encoder was trained on. These are model-written.
_OTHER_WORDS = """
    airplane: jet; bathtub: tub; bed: mattress; bench: pew; bookshelf: shelving unit; bottle: flask;
    bowl: dish; box: parcel; can: tin; car: vehicle; chair: seat; cone: traffic pylon; cup: beaker;
    curtain: drapes; cyclist: bike rider; desk: workstation; door: gate; dresser: chest of drawers;
    flower pot: planter; glass box: display case; guitar: banjo; keyboard: keypad; lamp: light;
    laptop: notebook computer; mantel: fireplace; monitor: screen; mug: coffee cup;
    night stand: bedside cabinet; person: pedestrian; piano: organ; plant: shrub; plate: saucer;
    radio: receiver; range hood: extractor fan; sink: washbasin; sofa: couch; stairs: steps;
    stool: bar seat; table: worktop; tent: shelter; toilet: lavatory; truck: lorry;
    tv stand: media console; vase: urn; wardrobe: closet; xbox: game console"""
_SYNONYMS = dict(pair.strip().split(": ") for pair in _OTHER_WORDS.split(";"))


@dataclass(frozen=True)
class Objects:
    """Clouds, their names, which physical object each shows, and the vocabulary."""

    clouds: Sequence[np.ndarray]
    names: Sequence[str]
    instances: np.ndarray
    classes: Sequence[str]

    @classmethod
    def read(cls, path: Path) -> "Objects":
        clouds, labels, arrays = read_archive(path)
        names = [class_key(re.sub("(?<=[a-z])([A-Z])", r" \1", label)) for label in labels]
        instances = np.unique(arrays.get("instance", np.arange(len(names))), return_inverse=True)[1]
        return cls([cloud.xyz.astype(np.float32) for cloud in clouds], names, instances, sorted(set(names)))

    def select(self, rows: Sequence[int]) -> "Objects":
        names = [self.names[n] for n in rows]
        return Objects([self.clouds[n] for n in rows], names, self.instances[rows], sorted(set(names)))

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Objects":
        return replace(self, clouds=[change(xyz) for xyz in self.clouds])

    def turned(self, rng: np.random.Generator) -> "Objects":
        """A few objects of each class from many sides, as a robot meets them."""
        names = np.array(self.names)
        few = [np.flatnonzero(names == name)[: rng.integers(1, 6)] for name in self.classes]
        return self.select(np.concatenate(few).repeat(_VIEWS).tolist()).changed(
            lambda xyz: random_view(xyz, rng)
        )

    def tilted(self, degrees: float) -> "Objects":
        """The objects as a sensor sees them whose pitch is unknown."""
        return self.changed(Rotation.from_euler("x", degrees, degrees=True).apply)

    def embedded(self, reworded: bool = False) -> Stream:
        """The objects' embeddings by `builtin`, perhaps with other words for the classes."""
        typed = [_SYNONYMS.get(name, name) if reworded else name for name in self.classes]
        observations = [lone_object(Cloud.from_array(xyz), Settings()) for xyz in self.clouds]
        stream = embedded("builtin", typed, observations, numbered(self.names, self.classes))
        return replace(stream, instances=self.instances)


def numbered(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Each name's place among the classes."""
    numbers = {name: n for n, name in enumerate(classes)}
    return np.array([numbers.get(name, OUTSIDE) for name in names])


def embedded(
    encoder: str, classes: Sequence[str], observations: Sequence[Observation], labels: np.ndarray
) -> Stream:
    """What an adapter is given for these objects."""
    classifier = Classifier(encoder, classes=classes, adapter="none", use_size=False, reject_unknown=False)
    vectors = np.array([embedding.vector for (embedding,) in classifier.embed(observations)])
    lead = classifier.recognizer.lead
    return Stream(vectors, labels, unit(lead.encoder.adjusted(lead.vocabulary)))


def junk(like: Objects, count: int, rng: np.random.Generator) -> Objects:
    """Sheets, rods and blobs of random points, as a segmenter that has gone wrong gives them."""
    clouds = []
    for _ in range(count):
        draw = rng.normal if rng.random() < 0.5 else rng.uniform
        clouds.append(draw(size=(400, 3)) * rng.choice([0.02, 0.3, 1.0], 3) * rng.uniform(0.5, 1, 3))
    return Objects(clouds, [""] * count, np.arange(count), like.classes)


def room_objects(folder: Path) -> Objects:
    """Every instance of the scanned rooms. Walls and the like are outside the vocabulary."""
    clouds = []
    names = []
    for path in sorted(folder.glob("*.npz")):
        room = dict(np.load(path))
        for instance in np.setdiff1d(room["instance"], 0):
            inside = room["instance"] == instance
            if inside.sum() >= _FEWEST_POINTS:
                clouds.append(room["xyz"][inside].astype(np.float32))
                names.append(str(room["class_names"][np.bincount(room["semantic"][inside]).argmax()]))
    classes = sorted({name for name in names if not name.startswith(_NO_OBJECTS)})
    return Objects(clouds, names, np.arange(len(names)), classes)


def _shapes(path: Path, rng: np.random.Generator) -> Objects:
    labels = read_archive(path)[1]
    rows = [n for n in rng.permutation(len(labels)) if class_key(labels[n]) not in HELD_OUT_CLASSES]
    return Objects.read(path).select(rows[:_SHAPES])


def _scans(data: Path, files: Sequence[str]) -> Objects:
    sets = [Objects.read(data / f"{name}.npz") for name in files]
    clouds = [to_unit_sphere(xyz[:_MOST_POINTS]) for each in sets for xyz in each.clouds]
    names = [name for each in sets for name in each.names]
    return Objects(clouds, names, np.arange(len(names)), sorted(set(names)))


def _lidar(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A few scan lines of a level view."""
    seen = one_sided(xyz, direction(rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.2)))
    gap = np.ptp(seen[:, 2]) / rng.uniform(4, 25) + 1e-3
    seen = seen * [1, 1, 0] + np.outer((seen[:, 2] / gap).round() * gap, [0, 0, 1])
    kept = rng.permutation(len(seen))[: rng.integers(_FEWEST_POINTS, 400)]
    return seen[kept] + rng.normal(0, 0.012, (len(kept), 3))


def sources(data: Path) -> Iterator[tuple[str, Stream]]:
    """FAMILY_SHIFT, and its embeddings. A family's streams number their classes alike."""
    rng = np.random.default_rng(0)

    def viewed(xyz: np.ndarray) -> np.ndarray:
        return random_view(xyz, rng)

    def roughened(xyz: np.ndarray) -> np.ndarray:
        return augment(xyz, rng)

    strong = _shapes(data / "modelnet40_train_0.npz", rng)
    yield "strong_clean", strong.embedded()
    yield "strong_views", strong.changed(viewed).embedded()
    yield "strong_rough", strong.changed(roughened).tilted(15).embedded()
    yield "strong_tilted", strong.tilted(28).embedded()
    yield "strong_junk", junk(strong, 300, rng).embedded()
    yield "reworded_views", strong.changed(viewed).embedded(reworded=True)
    yield "reworded_rough", strong.changed(roughened).embedded(reworded=True)

    weak = _shapes(data / "infomr_shapes.npz", rng)
    yield "weak_clean", weak.embedded()
    yield "weak_views", weak.changed(viewed).embedded()

    scans = _scans(data, _SCANS)
    with_peers = [n for n, name in enumerate(scans.names) if scans.names.count(name) > 1]
    scans = scans.select(with_peers * (_VIEWS // 2))
    scans = scans.changed(viewed)
    yield "scans_views", scans.embedded()
    yield "scans_tilted", scans.tilted(20).embedded(reworded=True)
    yield "scans_junk", junk(scans, 300, rng).embedded()

    for family, objects in (
        ("models", strong),
        ("shapes", weak),
        ("kitchen", _scans(data, ["unscaled_shapes"])),
    ):
        views = objects.turned(rng)
        yield f"{family}_level", views.embedded(reworded=family == "models")
        yield f"{family}_tilted", views.tilted(25).embedded()

    shapes = Objects.read(data / "modelnet40_train_0.npz")
    outdoor = shapes.select([n for n, name in enumerate(shapes.names) if name in _OUTDOOR] * 3)
    outdoor = outdoor.select(rng.permutation(len(outdoor.names))[:_SHAPES].tolist())
    outdoor = outdoor.changed(lambda xyz: _lidar(xyz, rng))
    yield "outdoor_lidar", outdoor.embedded()
    yield "outdoor_reworded", outdoor.embedded(reworded=True)

    street = Objects.read(data / "street_lidar.npz")
    street = replace(
        street,
        names=[_STREET_NAMES.get(name, name) for name in street.names],
        classes=["car", "cyclist", "person", "truck"],
    )
    rooms = room_objects(data / "rooms")
    real = {
        "vosch": Objects.read(data / "vosch_kinect.npz"),
        "street": street,
        "rooms": rooms,
        "indoor": replace(rooms, classes=[class_key(name) for name in PRESETS["indoor"]]),
    }
    for family, objects in real.items():
        yield f"{family}_level", objects.embedded()
        yield f"{family}_reworded", objects.embedded(reworded=True)
        yield f"{family}_tilted", objects.tilted(20).embedded()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for title, stream in sources(args.data):
        stream.save(args.output / f"{title}.npz")


if __name__ == "__main__":
    main()
