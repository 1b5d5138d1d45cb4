"""The real validation sets, as a robot would be handed them: one object at a time, in metres."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.table_frames import back_projected, pose_above, table_frames
from uniadapter_ros import Cloud, Frame
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, visible
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import find_objects, lone_object
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.presets import PRESETS

Labelled = list[tuple[Observation, str]]

_ALSO_ON_TABLES = ("banana", "book", "sponge")  # typed, though never shown
_TABLEWARE = ("bottle", "bowl", "can", "cup", "jar", "mug", "plate")
_STREET = ("person", "car", "bush", "pole")
_CAMERA_DISTANCE = 1.0  # metres, for a simulated view of a whole scan
_YCB = {
    "apple": "apple",
    "ball": "baseball golf_ball mini_soccer_ball racquetball softball tennis_ball",
    "banana": "banana",
    "bottle": "bleach_cleanser mustard_bottle windex_bottle",
    "bowl": "bowl",
    "box": "cracker_box gelatin_box pudding_box sugar_box",
    "can": "master_chef_can potted_meat_can tomato_soup_can tuna_fish_can",
    "clamp": "extra_large_clamp large_clamp medium_clamp",
    "cup": "cups",
    "dice": "dice",
    "drill": "power_drill",
    "fork": "fork",
    "hammer": "hammer",
    "knife": "knife",
    "lego brick": "lego_duplo",
    "lemon": "lemon",
    "marker": "large_marker",
    "mug": "mug",
    "orange": "orange",
    "padlock": "padlock",
    "peach": "peach",
    "pear": "pear",
    "pitcher": "pitcher_base",
    "plate": "plate",
    "plum": "plum",
    "rubik's cube": "rubiks_cube",
    "scissors": "scissors",
    "screwdriver": "flat_screwdriver phillips_screwdriver",
    "spatula": "spatula",
    "sponge": "sponge",
    "spoon": "spoon",
    "strawberry": "strawberry",
    "wrench": "adjustable_wrench",
}


@dataclass(frozen=True)
class RealSet:
    """Objects in a fixed random order, and the classes that are typed. Other names are strangers."""

    title: str
    classes: Sequence[str]
    objects: Labelled


def real_sets(data: Path) -> list[RealSet]:
    """The sets to be named, then the sets of strangers."""
    table = _views(data / "vosch_kinect.npz") + _views(data / "washington_apple_ball.npz")[::3]
    renamed = {label: name for name, labels in _YCB.items() for label in labels.split()}
    ycb = _scans(data / "ycb.npz", renamed)
    products = [each for name in ("gso", "ocrtoc", "apc") for each in _scans(data / f"{name}_scans.npz")]
    grey = [each for name in ("bigbird", "pacman") for each in _scans(data / f"{name}_scans.npz")]
    indoor = [name.replace("_", " ") for name in PRESETS["indoor"]]
    rooms = list(room_objects(sorted((data / "rooms").glob("*.npz")), [*indoor, "wall", "floor"]))
    furniture = _only(rooms, indoor) + _views(data / "sunrgbd_objects.npz")
    photographed = list(_frames(data))
    tableware = _only(table, _TABLEWARE)
    sets = [
        RealSet("table top, Kinect", [*_names(table), *_ALSO_ON_TABLES], table),
        RealSet("table top, with photos", sorted({*_names(table), *_names(photographed)}), photographed),
        RealSet("household, YCB", list(_YCB), ycb),
        RealSet("household, other scans", _names(products), products),
        RealSet("household, no colour", _names(grey), grey),
        RealSet("room furniture", indoor, furniture),
        RealSet("ground LiDAR", _STREET, _only(_views(data / "street_lidar.npz"), _STREET)),
        RealSet("mugs under mug alone", ["mug"], _only(tableware + photographed + products + grey, ["mug"])),
        RealSet("walls and floors under furniture", ["furniture"], _only(rooms, ["wall", "floor"])),
        RealSet("furniture and tableware under warehouse", ["warehouse"], furniture + tableware),
        RealSet("other tableware under mug", ["mug"], _only(tableware, set(_TABLEWARE) - {"cup", "mug"})),
    ]
    return [replace(each, objects=_shuffled(each.objects)) for each in sets]


def _views(path: Path) -> Labelled:
    """Each object where its sensor saw it."""
    clouds, names, arrays = read_archive(path)
    return [
        (_observed(cloud.xyz - viewpoint.astype(np.float32), cloud.rgb), name)
        for cloud, viewpoint, name in zip(clouds, arrays["viewpoint"], names, strict=True)
    ]


def _scans(path: Path, renamed: Mapping[str, str] | None = None) -> Labelled:
    """One simulated view of each whole scan, from 25 to 50 degrees above."""
    rng = np.random.default_rng(0)
    clouds, names, _ = read_archive(path)
    objects = []
    for cloud, name in zip(clouds, names, strict=True):
        camera = direction(rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(25, 50)))
        if renamed is None or name in renamed:
            xyz = cloud.xyz.astype(np.float32)
            seen = visible(to_unit_sphere(xyz), camera, 2 / np.sqrt(len(xyz)))
            placed = xyz[seen] - xyz.mean(0) - _CAMERA_DISTANCE * camera
            colours = None if cloud.rgb is None else cloud.rgb[seen]
            objects.append((_observed(placed, colours), renamed[name] if renamed else name))
    return objects


def room_objects(scans: Sequence[Path], wanted: Collection[str]) -> Iterator[tuple[Observation, str]]:
    """The instances of these names in whole rooms, each about its centroid."""
    for path in scans:
        room = dict(np.load(path))
        for instance in np.unique(room["instance"])[1:]:
            rows = room["instance"] == instance
            name = str(room["class_names"][np.bincount(room["semantic"][rows]).argmax()])
            if name in wanted:
                xyz = room["xyz"][rows].astype(np.float32)
                yield _observed(xyz - xyz.mean(0), room["rgb"][rows]), name


def _frames(data: Path) -> Iterator[tuple[Observation, str]]:
    """Objects of organised clouds. Names that a set of table-top classes would not tell apart are joined."""
    for frame in table_frames(data):
        found = find_objects(Frame([frame.cloud], pose=frame.pose), Settings(segment=True)).objects
        for name, point in frame.marks:
            nearest = min(found, key=lambda each: np.linalg.norm(each.points - point, axis=1).min())
            yield nearest, name.removeprefix("soda ")
    folder = data / "frames/nocs_real"
    meta = json.loads((folder / "meta.json").read_text())
    for key, entry in meta["frames"].items():
        depth, colour, mask = (
            Image.open(folder / f"{key}_{kind}.png") for kind in ("depth", "color", "mask")
        )
        xyz = back_projected(np.asarray(depth) / 1000, meta["K"])
        cloud = Cloud(xyz, np.asarray(colour.convert("RGB")), np.asarray(mask.convert("RGB"))[..., 0])
        scene = find_objects(Frame([cloud], pose=pose_above(entry["table_plane_fitted"])), Settings())
        yield from ((each, entry["masks"][each.id]) for each in scene.objects if each.id in entry["masks"])


def _observed(xyz: np.ndarray, rgb: np.ndarray | None) -> Observation:
    return lone_object(Cloud(xyz, rgb), Settings())


def _only(objects: Labelled, names: Collection[str]) -> Labelled:
    return [(observation, name) for observation, name in objects if name in names]


def _names(objects: Labelled) -> list[str]:
    return sorted({name for _, name in objects})


def _shuffled(objects: Labelled) -> Labelled:
    return [objects[n] for n in np.random.default_rng(0).permutation(len(objects))]
