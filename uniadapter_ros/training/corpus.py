"""The shapes that `builtin` is trained on, under the names that it ships."""

from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.geometry.sampling import random_order, to_unit_sphere
from uniadapter_ros.vocabulary.classes import class_key


def _names(table: str) -> dict[str, str]:
    """`ours: theirs theirs; ...` -> {theirs: ours}."""
    entries = (entry.split(":") for entry in table.split(";"))
    return {class_key(theirs): ours.strip() for ours, group in entries for theirs in group.split()}


# Which of the sets' own classes go under which name is model-labelled.
_NAMES = {
    "infomr_shapes": _names("""
        building: Apartment BuildingNonResidential House; fish: AquaticAnimal; bed: Bed;
        bicycle: Bicycle; airplane: Biplane Jet; book: Bookset; bottle: Bottle; bus: Bus; car: Car;
        phone: Cellphone; lamp: DeskLamp FloorLamp; telephone: DeskPhone; door: Door;
        glasses: Glasses; hand: Hand; head: HumanHead; person: Humanoid; insect: Insect;
        knife: Knife; mug: Mug; chair: NonWheelChair; plant: PlantIndoors PlantWildNonTree;
        animal: Quadruped; table: RectangleTable RoundTable; bookshelf: Shelf; sign: Sign;
        spoon: Spoon; tool: Tool; tree: Tree; truck: Truck; vase: Vase; wheel: Wheel;
        keyboard: ComputerKeyboard"""),
    "ycb": _names("""
        ball: baseball golf_ball mini_soccer_ball racquetball softball tennis_ball; banana: banana;
        bottle: bleach_cleanser mustard_bottle windex_bottle; bowl: bowl; cup: cups; mug: mug;
        box: cracker_box gelatin_box pudding_box sugar_box wood_block foam_brick; fork: fork;
        can: master_chef_can tomato_soup_can tuna_fish_can potted_meat_can; knife: knife;
        tool: adjustable_wrench flat_screwdriver phillips_screwdriver hammer; plate: plate;
        drill: power_drill; scissors: scissors; spoon: spoon"""),
    "restaurant_sim": _names("""
        bowl: bowl classicBowl soupbowl; can: cocacola fanta pepsi sprite; cup: cup; fork: fork;
        mug: fatmug flowermug highmug mixmug mug; box: juice milk; knife: knife; plate: plate;
        spoon: spoon"""),
}
# Never trained on, so that accuracy on new names can be measured.
HELD_OUT_CLASSES = _names("""
    balloon: AircraftBuoyant; bird: Bird; chess piece: Chess; gun: Gun; hat: Hat;
    helicopter: Helicopter; motorcycle: Motorcycle; ship: Ship; sword: Sword; train: Train""")
# These lie as they would on a table or a road, although the set does not call them upright.
_ANY_POSE = ("book", "bus", "phone", "telephone", "glasses", "spoon", "knife", "keyboard")
_RESTAURANT_STRIDE = 3  # its successive views are nearly alike
_STORED_POINTS = 2048

_COMPARED_POINTS = 1024
_CANDIDATES = 3  # protected shapes that each shape is compared with, point by point
_COPY_WITHIN = 1.3  # times the gap between neighbouring points
# [48, 3, 3]: every way to swap and mirror the axes.
_POSES = np.array(
    [np.eye(3)[list(axes)] * signs for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)


@dataclass(frozen=True)
class Shape:
    """A unit-sphere, +Z up [n, 3] cloud."""

    xyz: np.ndarray
    name: str
    source: str
    partial: bool = False  # already a single view


def load_corpus(data: Path) -> list[Shape]:
    """The training shapes of the .npz sets in `data`, without near-copies of ModelNet40 test shapes."""
    shapes = [s for part in (0, 1) for s in read_shapes(data / f"modelnet40_train_{part}.npz")]
    extra = [s for source, names in _NAMES.items() for s in read_shapes(data / f"{source}.npz", names)]
    copies = near_copies([s.xyz for s in extra], [s.xyz for s in read_shapes(data / "modelnet40_test.npz")])
    print(f"left out {sum(copies)} of {len(extra)} extra shapes as near-copies of test shapes")
    return shapes + [shape for shape, copy in zip(extra, copies, strict=True) if not copy]


def read_shapes(path: Path, names: dict[str, str] | None = None) -> list[Shape]:
    """The upright shapes of a set; with `names`, only those of its classes, renamed."""
    clouds, labels, columns = read_archive(path)
    upright = columns.get("mostly_upright", np.ones(len(labels), bool))
    partial = path.stem == "restaurant_sim"
    shapes = []
    stride = _RESTAURANT_STRIDE if partial else 1
    for n in range(0, len(labels), stride):
        name = labels[n] if names is None else names.get(class_key(labels[n]))
        if name and (upright[n] or name in _ANY_POSE):
            xyz = clouds[n].xyz[random_order(len(clouds[n]), _STORED_POINTS)]
            shapes.append(Shape(to_unit_sphere(xyz.astype(np.float32)), name, path.stem, partial))
    return shapes


def near_copies(shapes: list[np.ndarray], protected: list[np.ndarray]) -> list[bool]:
    """Whether each shape, in some axis-aligned pose, is as close to a protected one as a resampling."""
    shapes = [_at_unit_spread(xyz) for xyz in shapes]
    protected = [_at_unit_spread(xyz) for xyz in protected]
    distances = cdist([_profile(xyz) for xyz in shapes], [_profile(xyz) for xyz in protected])
    candidates = distances.argsort(1)[:, :_CANDIDATES]
    return [
        any(_is_copy(xyz, protected[n]) for n in near) for xyz, near in zip(shapes, candidates, strict=True)
    ]


def _at_unit_spread(xyz: np.ndarray) -> np.ndarray:
    spread = xyz.std(0)
    return xyz[:_COMPARED_POINTS] / spread.dot(spread) ** 0.5


def _profile(xyz: np.ndarray) -> np.ndarray:
    """[13] numbers that no pose changes: the principal spreads, and quantiles of the radius."""
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(xyz.T)).clip(0))
    return np.r_[spreads, np.quantile(np.linalg.norm(xyz, axis=1), np.linspace(0.05, 0.95, 10))]


def _is_copy(xyz: np.ndarray, other: np.ndarray) -> bool:
    """A few points choose the pose; more then measure the distance both ways."""
    tree = cKDTree(other)
    limit = _COPY_WITHIN * tree.query(other[:256], 2)[0][:, 1].mean()
    misfits, _ = tree.query(xyz[:24] @ _POSES, distance_upper_bound=4 * limit)  # [48, 24]
    pose = _POSES[misfits.clip(0, 4 * limit).mean(1).argmin()]
    forward = tree.query(xyz[:256] @ pose)[0].mean()
    backward = cKDTree(xyz @ pose).query(other[:256])[0].mean()
    return bool(max(forward, backward) < limit)
