"""Finding objects in real frames and rooms: python -m benchmarks.scenes DATA [PART ...]

It prints the figures of docs/results.md. The parts are raw, masks, boxes, rooms and speed.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from benchmarks import shots
from benchmarks.shots import Shot
from benchmarks.table_frames import CAMERA, back_projected
from benchmarks.timing import Row, show, side_by_side
from uniadapter_ros import Classifier, Cloud, Frame, Pose, Prediction
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.frames import read_frame
from uniadapter_ros.inputs.recording import cloud_message
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.preparation import steadied
from uniadapter_ros.objects.scene import Scene, find_objects
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.printing import print_table

SETS = {
    "washington_table": shots.washington,
    "nocs_real": shots.nocs,
    "apc_shelf": shots.shelf,
    "mosd": shots.mosd,
}
VARIANTS: dict[str, Callable[[Shot], Shot]] = {
    "as recorded": lambda shot: shot,
    "mirrored": Shot.mirrored,
    "rolled by 25 degrees": lambda shot: shot.rolled(25),
    "rolled by 90 degrees": lambda shot: shot.rolled(90),
    "cropped": lambda shot: shot.cropped(60, 80),
    "320 x 240": lambda shot: shot.thinned(2),
    "with more noise": lambda shot: shot.noisy(0),
}
_STRUCTURE = ("wall", "floor", "ceiling")
_LEVEL = 3  # degrees
_CENTRE = 0.02  # metres
_LENGTH = 0.3
_OVERLAP = 0.25  # intersection over union of points, at which a room's object is found
_STILL_FRAMES = 8
_ROUNDS = 25


def tally_raw(shot: Shot) -> Counter[str]:
    """With no transform. A detection belongs to the object that has most of its pixels."""
    scene = find_objects(shot.frame(), Settings())
    owners = [int(np.bincount(shot.mask.take(rows)).argmax()) for _, rows in scene.members]
    tilt = np.degrees(np.arccos(min(scene.pose.rotation[2] @ shot.up, 1)))
    return Counter(
        frames=1,
        gravity=int(tilt < _LEVEL),
        objects=len(shot.names),
        once=sum(owners.count(id) == 1 for id in shot.names),
        extras=len(owners) - len(set(owners) - {0}),
    )


def agrees(box: Box | None, clean: Box | None) -> bool:
    """Whether a box has kept its centre and its length."""
    if box is None or clean is None:
        return False
    moved = np.linalg.norm(box.centre - clean.centre)
    return bool(moved <= _CENTRE and abs(box.size.max() / clean.size.max() - 1) <= _LENGTH)


def leaky_frames(shot: Shot) -> dict[str, Frame]:
    """The same objects, marked in each way. The first is the clean one."""
    organised = Cloud(
        back_projected(shot.depth, shot.intrinsics.tolist()), shot.colour, shot.grown(3), "instance"
    )
    return {
        "masks": shot.frame(mask=shot.mask, pose=shot.pose),
        "grown by 3": shot.frame(mask=shot.grown(3), pose=shot.pose),
        "as a labelled cloud": Frame([organised], pose=shot.pose),
        "grown by 6": shot.frame(mask=shot.grown(6), pose=shot.pose),
        "2D boxes": shot.frame(boxes=shot.boxes(3), pose=shot.pose),
    }


def tally_room(path: Path, named: Callable[[Scene], list[bool]]) -> Counter[str]:
    """A detection matches nothing if under half of its points are of objects; walls and floors are none."""
    room = dict(np.load(path))
    structure = np.isin(room["class_names"][room["semantic"]], _STRUCTURE)
    instances = np.where(structure, 0, room["instance"])
    sizes = np.bincount(instances)
    frame = Frame([Cloud(room["xyz"], room["rgb"])], pose=Pose())
    scene = find_objects(frame, Settings(segment=True, segment_preset="room"))
    tally = Counter(objects=int(np.count_nonzero(sizes[1:])), detections=len(scene.objects))
    for (_, rows), has_name in zip(scene.members, named(scene), strict=True):
        shared = np.bincount(instances[rows], minlength=len(sizes))
        overlaps = (shared / (sizes + len(rows) - shared))[1:]
        tally.update(found=int(overlaps.max() >= _OVERLAP))
        if has_name:
            tally.update(
                named=1, nothing=int(shared[0] > len(rows) / 2), loose=int(overlaps.max() < _OVERLAP)
            )
    return tally


def yaw_spread(boxes: Sequence[Box]) -> float:
    """The widest angle between their x axes, in degrees."""
    axes = np.array([box.rotation[:, 0] for box in boxes])
    return float(np.degrees(np.arccos((axes @ axes.T).min().clip(-1, 1))))


def raw(data: Path) -> None:
    columns = ["frames", "gravity", "objects", "once", "extras"]
    rows = [["raw scenes, no transform", *columns]]
    table = list(shots.washington(data))
    sets = {f"washington_table, {name}": list(map(change, table)) for name, change in VARIANTS.items()}
    for name, own in (sets | {name: list(read(data)) for name, read in list(SETS.items())[1:]}).items():
        tally = sum(map(tally_raw, own), Counter())
        rows.append([name, *(str(tally[column]) for column in columns)])
    print_table(rows)


def masks(data: Path) -> None:
    sets = {name: list(read(data)) for name, read in SETS.items()}
    classes = sorted({name for own in sets.values() for shot in own for name in shot.names.values()} - {""})
    classifier = Classifier("builtin", classes=classes, adapter="none", tracking=False)
    rows = []
    for title, own in sets.items():
        kept: Counter[str] = Counter()
        right: Counter[str] = Counter()
        for shot in own:
            names = [shot.names[id] for id in np.unique(shot.mask)[1:]]
            found = {way: classifier.observe(frame) for way, frame in leaky_frames(shot).items()}
            for way, predictions in found.items():
                kept[way] += sum(
                    agrees(p.box, q.box) for p, q in zip(predictions, found["masks"], strict=True)
                )
                right[way] += sum(p.label == name for p, name in zip(predictions, names, strict=True))
        rows.append([title, *(f"{kept[way]} ({right[way]})" for way in kept)])
    print_table([["boxes kept (named rightly)", *kept], *rows])


def boxes(data: Path) -> None:
    gaps, spreads, followed = [], [], []
    for shot in (*shots.washington(data), *shots.nocs(data)):
        frames = (shot.noisy(seed).frame(mask=shot.mask) for seed in range(_STILL_FRAMES))
        scenes = [find_objects(frame, Settings()) for frame in frames]
        support = scenes[0].support
        assert support
        for views in zip(*(scene.objects for scene in scenes), strict=True):
            own = [each.box for each in views if each.box]
            gaps.append(abs(support.plane.heights(own[0].centre) - own[0].size[2] / 2))
            spreads.append(yaw_spread(own))
            held = accumulate(views, lambda earlier, new: steadied(new, earlier))
            followed.append(yaw_spread([each.box for each in held if each.box]))
    print(f"{np.less(gaps, 0.002).sum()} of {len(gaps)} boxes stand within 2 mm of their support")
    for title, ranges in (("untracked", spreads), ("tracked", followed)):
        print(
            f"over {_STILL_FRAMES} noisy frames, {title}, {np.less(ranges, 10).sum()} yaws stay within "
            f"10 degrees; the median range is {np.median(ranges):.1f}, and the widest {max(ranges):.0f}"
        )


def rooms(data: Path) -> None:
    classifier = Classifier("builtin", adapter="none")

    def named(scene: Scene) -> list[bool]:
        return [each.label != "unknown" for each in classifier.classify(scene.objects)]

    tally = sum((tally_room(path, named) for path in sorted((data / "rooms").glob("*.npz"))), Counter())
    print(
        f"rooms: {tally['detections']} detections, of which {tally['named']} are named. Of these, "
        f"{tally['nothing']} are mostly not of any object, and {tally['loose']} overlap none by {_OVERLAP}. "
        f"{tally['found']} of {tally['objects']} objects are found"
    )


def speed(data: Path) -> None:
    show(_timings(next(shots.washington(data))))


def _timings(shot: Shot) -> Iterator[Row]:
    import open3d

    depth = np.rint(shot.depth * 1000).astype(np.uint16)
    mask = _halved(shot.grown(2))
    (fx, _, cx), (_, fy, cy), _ = shot.intrinsics
    pinhole = open3d.camera.PinholeCameraIntrinsic(*depth.shape[::-1], fx, fy, cx, cy)
    tree = TransformTree()
    settings = Settings()

    def ours(classifier: Classifier) -> list[Prediction]:
        return classifier.observe(
            Frame.from_images(depth, shot.intrinsics, shot.colour, mask, frame_id=CAMERA)
        )

    def bridged(classifier: Classifier) -> list[Prediction]:
        geometry = open3d.geometry
        images = geometry.RGBDImage.create_from_color_and_depth(
            geometry.Image(shot.colour.copy()), geometry.Image(depth), 1000, 100, False
        )
        made = geometry.PointCloud.create_from_rgbd_image(images, pinhole)
        ids = np.where(mask > 0, mask.astype(int), -1)[depth > 0]
        message = cloud_message(Cloud(np.asarray(made.points), np.asarray(made.colors), ids), 0, CAMERA)
        frame, _ = read_frame([message], tree, classifier.settings)
        assert frame
        return classifier.observe(frame)

    def found(**given: np.ndarray) -> Scene:
        return find_objects(Frame.from_images(depth, shot.intrinsics, shot.colour, **given), settings)  # type: ignore[arg-type]

    for title, reuse in (("still", True), ("all encoded", False)):
        first, second = (Classifier("builtin", reuse=reuse) for _ in range(2))
        direct, bridge = side_by_side(partial(ours, first), partial(bridged, second), rounds=_ROUNDS)
        yield Row(f"ten masks to predictions, {title}", direct, bridge, "Open3D and a PointCloud2, no DDS")
    for title, given in (
        ("ten masks", {"mask": mask}),
        ("five boxes", {"boxes": shot.boxes(3)}),
        ("raw", {}),
    ):
        (seconds,) = side_by_side(partial(found, **given), rounds=_ROUNDS)
        yield Row(f"images to observations, {title}", seconds)


def _halved(mask: np.ndarray) -> np.ndarray:
    """Twice the objects: the left and right half of each."""
    halves = mask.copy()
    for id in np.unique(mask)[1:]:
        middle = int(np.nonzero(mask == id)[1].mean())
        halves[:, middle:][mask[:, middle:] == id] += mask.max()
    return halves


if __name__ == "__main__":
    parts = {part.__name__: part for part in (raw, masks, boxes, rooms, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.data)
        print()
