"""Random scenes for the tracker: swaps, pauses, leaks, occlusions, lost transforms and two cameras."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation
from support import shape

from uniadapter_ros import Cloud, Frame, Pose

SMALL, LARGE = ["bottle", "bowl", "mug", "vase"], ["chair", "table", "sofa", "stool", "bookshelf", "lamp"]
PARTS = {
    "short box": ((0.20, 0.15, 0.10), None),
    "long box": ((0.22, 0.165, 0.11), None),
    "red case": ((0.30, 0.10, 0.20), (0.8, 0.1, 0.1)),
    "blue case": ((0.30, 0.10, 0.20), (0.1, 0.1, 0.8)),
}
GREY = (0.5, 0.5, 0.5)


def box(sides, seed=0, count=1500):
    """Points on the whole surface of a box that stands on the floor."""
    rng, sides = np.random.default_rng(seed), np.array(sides)
    xyz = rng.uniform(-0.5, 0.5, (count, 3))
    areas = sides.prod() / sides
    xyz[np.arange(count), rng.choice(3, count, p=areas / areas.sum())] = rng.choice([-0.5, 0.5], count)
    return (xyz + np.array([0, 0, 0.5])) * sides


def coloured(xyz, colour):
    return np.c_[xyz, np.tile(colour, (len(xyz), 1))]


def teach_parts(classifier):
    for name, (sides, colour) in PARTS.items():
        classifier.teach(coloured(box(sides), colour or GREY), name)
    return classifier


@dataclass(frozen=True)
class Thing:
    name: str
    yaw: float
    id: int

    def points(self, rng):
        seed = rng.integers(2**31)
        sides, colour = PARTS.get(self.name, (None, None))
        xyz = box(sides, seed) if sides else shape(self.name, seed)
        return Rotation.from_euler("z", self.yaw).apply(xyz), colour or GREY


def with_leak(xyz, rng, attached):
    """With a patch of the floor that it stands on, or of a wall behind it."""
    side = np.ptp(xyz, axis=0).max()
    u, v = rng.uniform(-side, side, (2, 700))
    patch = (
        np.c_[u, v, np.zeros(700)] if attached else np.c_[0.6 * u, np.full(700, 2 * side), 0.4 * (v + side)]
    )
    return np.r_[xyz, patch]


def random_scene(seed, frames=40):
    """Yields frames, each with the names of its objects."""
    rng = np.random.default_rng(seed)
    kinds = [SMALL, LARGE, list(PARTS), SMALL + LARGE + list(PARTS)]
    numbering = rng.choice(["place", "object", "shuffled", "none"])
    cameras = [
        ("a", Pose(np.eye(3), [0, -9, 1], "odom"), 0),
        ("b", Pose(np.eye(3), [5, 9, 1], "odom"), -0.06),
    ]
    cameras = cameras[: rng.integers(1, 3)]
    made, time = iter(range(10**6)), 10.0

    def new_thing(place):
        return Thing(rng.choice(kinds[place]), rng.choice([0, rng.uniform(0, 6)]), next(made))

    things, trouble = [new_thing(place) for place in range(4)], {}
    for number in range(frames):
        time += rng.choice([0.1, 1.0, 100.0], p=[0.9, 0.05, 0.05])
        for place in range(4):
            event = rng.choice(
                ["", "swap", "turn", "wall", "floor", "hide", "gone"], p=[0.72, 0.12, *[0.032] * 5]
            )
            if event == "swap":
                things[place] = new_thing(place)
            elif event == "turn":
                things[place] = replace(things[place], yaw=rng.uniform(0, 6))
            elif event:
                trouble[place] = event, number + rng.integers(1, 4)
        frame_id, pose, offset = cameras[number % len(cameras)]
        clouds, names, shuffled = [], [], rng.permutation(4)
        for place, thing in enumerate(things):
            xyz, colour = thing.points(rng)
            event, until = trouble.get(place, ("", 0))
            event = event if number < until else ""
            if event == "gone":
                continue
            if event == "hide":
                xyz = xyz[xyz[:, 2] > 0.5 * xyz[:, 2].max()]
            elif event:
                xyz = with_leak(xyz, rng, attached=event == "floor")
            id = {"place": place, "object": thing.id, "shuffled": shuffled[place]}.get(numbering)
            xyz = xyz + np.array([8 * place, 0, 0]) - pose.translation
            clouds.append(
                Cloud(xyz, np.tile(colour, (len(xyz), 1)), None if id is None else np.full(len(xyz), id))
            )
            names.append(thing.name)
        yield (
            Frame(clouds, round((time + offset) * 1e9), frame_id, None if rng.random() < 0.03 else pose),
            names,
        )
