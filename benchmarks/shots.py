"""Real depth images with a mask of their objects, and the same as other cameras would have seen them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.table_frames import CAMERA, back_projected, pose_above, table_frames
from uniadapter_ros import Frame, Pose
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.settings import Settings

_ABOVE_TABLE = 0.008  # metres
_AROUND_MARK = {"cereal box": 0.2, "cap": 0.19, "bowl": 0.17, "mug": 0.1, "soda can": 0.07}  # metres


@dataclass(frozen=True)
class Shot:
    depth: np.ndarray  # [H, W] metres
    intrinsics: np.ndarray
    colour: np.ndarray
    mask: np.ndarray  # [H, W] ids, 0 for the background
    names: dict[int, str]
    up: np.ndarray  # in the optical frame

    @property
    def pose(self) -> Pose:
        return pose_above([*self.up, 0])

    def frame(self, **given: Any) -> Frame:
        return Frame.from_images(self.depth, self.intrinsics, self.colour, frame_id=CAMERA, **given)

    def grown(self, pixels: int) -> np.ndarray:
        """The mask with each object grown over the background, diagonally too."""
        return np.where(self.mask > 0, self.mask, ndimage.maximum_filter(self.mask, 2 * pixels + 1))

    def boxes(self, margin: int) -> np.ndarray:
        """[N, 4] around the objects, in the order of their ids."""
        windows = filter(None, ndimage.find_objects(self.mask))
        corners = [[across.start, down.start, across.stop, down.stop] for down, across in windows]
        return np.array(corners) + margin * np.array([-1, -1, 1, 1])

    def noisy(self, seed: int) -> "Shot":
        """Another frame of the same still scene: a Kinect's noise is about 1.5 mm at 1 m."""
        noise = np.random.default_rng(seed).normal(size=self.depth.shape)
        return replace(self, depth=self.depth + 0.0015 * self.depth**2 * noise)

    def mirrored(self) -> "Shot":
        intrinsics = self.intrinsics.copy()
        intrinsics[0, 2] = self.depth.shape[1] - 1 - intrinsics[0, 2]
        return self._with(np.fliplr, intrinsics, self.up * [-1, 1, 1])

    def thinned(self, step: int) -> "Shot":
        return self._with(
            lambda image: image[::step, ::step], self.intrinsics / [[step], [step], [1]], self.up
        )

    def cropped(self, top: int, bottom: int) -> "Shot":
        intrinsics = self.intrinsics.copy()
        intrinsics[1, 2] -= top
        return self._with(lambda image: image[top : len(image) - bottom], intrinsics, self.up)

    def rolled(self, degrees: float) -> "Shot":
        """About the optical axis, on a square picture that is large enough to lose nothing."""
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        side = int(np.hypot(*self.depth.shape))
        intrinsics = self.intrinsics.copy()
        intrinsics[:2, 2] = side / 2
        rays = back_projected(np.ones((side, side)), intrinsics.tolist())
        columns, rows, _ = np.moveaxis(np.rint(rays @ turn @ self.intrinsics.T).astype(int) + 1, 2, 0)

        def turned(image: np.ndarray) -> np.ndarray:
            framed = np.pad(image, [(1, 1), (1, 1), (0, 0)][: image.ndim])
            return framed[rows.clip(0, len(framed) - 1), columns.clip(0, framed.shape[1] - 1)]

        return self._with(turned, intrinsics, turn @ self.up)

    def _with(
        self, change: Callable[[np.ndarray], np.ndarray], intrinsics: np.ndarray, up: np.ndarray
    ) -> "Shot":
        return Shot(change(self.depth), intrinsics, change(self.colour), change(self.mask), self.names, up)


def washington(data: Path) -> Iterator[Shot]:
    """Lai, Bo and Fox, ICRA 2014. Each mask is what rises above the fitted table around a marked point."""
    intrinsics = np.array(json.loads((data / "frames/washington_table/meta.json").read_text())["K"])
    for frame in table_frames(data):
        colour = frame.cloud.picture
        assert colour is not None
        xyz = frame.cloud.xyz.reshape(colour.shape)
        placed = frame.pose.apply(xyz)
        raised = (placed[..., 2] > _ABOVE_TABLE) & (xyz[..., 2] > 0)
        mask = np.zeros(raised.shape, np.uint8)
        by_size = sorted(enumerate(frame.marks, 1), key=lambda each: -_AROUND_MARK[each[1][0]])
        for id, (name, mark) in by_size:
            distances = np.linalg.norm(placed[..., :2] - frame.pose.apply(mark)[:2], axis=2)
            patches = ndimage.label(raised & (distances < _AROUND_MARK[name]))[0]
            mask[patches == patches.flat[np.linalg.norm(xyz - mark, axis=2).argmin()]] = id
        names = {id: name.removeprefix("soda ") for id, (name, _) in enumerate(frame.marks, 1)}
        yield Shot(xyz[..., 2], intrinsics, colour, mask, names, frame.pose.rotation[2])


def nocs(data: Path) -> Iterator[Shot]:
    """Wang et al., CVPR 2019."""
    folder = data / "frames/nocs_real"
    meta = json.loads((folder / "meta.json").read_text())
    for key, entry in meta["frames"].items():
        depth, colour, mask = (
            Image.open(folder / f"{key}_{kind}.png") for kind in ("depth", "color", "mask")
        )
        ids = np.asarray(mask.convert("RGB"))[..., 0]
        yield Shot(
            np.asarray(depth) / 1000,
            np.array(meta["K"]),
            np.asarray(colour.convert("RGB")),
            np.where(ids == meta["background"], 0, ids),
            {int(id): name for id, name in entry["masks"].items()},
            pose_above(entry["table_plane_fitted"]).rotation[2],
        )


def shelf(data: Path) -> Iterator[Shot]:
    """Zeng et al., ICRA 2017."""
    folder = data / "frames/apc_shelf"
    meta = json.loads((folder / "meta.json").read_text())
    names = {int(id): name for id, (_, name) in meta["masks"].items()}
    for number, to_world in enumerate(meta["camera_to_world"]):
        depth, colour, mask = (
            np.asarray(Image.open(folder / f"frame-{number:06}.{kind}.png"))
            for kind in ("depth", "color", "segm")
        )
        bits = depth.astype(np.uint16)
        metres = (bits << 13 | bits >> 3) / 10_000
        yield Shot(metres, np.array(meta["K"]), colour[..., :3], mask, names, np.array(to_world)[2, :3])


def mosd(data: Path) -> Iterator[Shot]:
    """Richtsfeld and Alexandrov. Its six objects have no names, and two pairs of them touch."""
    cloud = read_cloud(data / "sensor_files/mosd_test47_labelled.pcd", Settings())
    assert cloud.grid and cloud.ids is not None and cloud.picture is not None
    depth = np.zeros(cloud.grid)
    mask = np.zeros(cloud.grid, np.uint8)
    cells = cloud.cells_of(np.arange(len(cloud)))
    depth.flat[cells] = cloud.xyz[:, 2]
    mask.flat[cells] = np.where(cloud.ids == 1, 0, cloud.ids)
    up = np.linalg.eigh(np.cov(cloud.xyz[cloud.ids == 1].T))[1][:, 0]
    intrinsics = np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]])
    names = dict.fromkeys(np.unique(mask)[1:].tolist(), "")
    yield Shot(depth, intrinsics, cloud.picture, mask, names, -np.sign(up[1]) * up)
