"""Labelled objects, from class folders, .npz files and the published benchmarks' layouts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.evaluation.archives import check_array, read_archive
from uniadapter_ros.evaluation.corruptions import CLEAN, corrupt
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.tables import read_text
from uniadapter_ros.vocabulary.classes import class_key
from uniadapter_ros.vocabulary.presets import PRESETS

_BY_SIZE = {
    len(PRESETS[name]): PRESETS[name] for name in ("pointda10", "scanobjectnn", "modelnet40", "shapenet55")
}


@dataclass(frozen=True)
class Dataset:
    """Clouds are read on demand, and are +Z up."""

    name: str
    labels: Sequence[str]
    read: Callable[[int], Cloud]
    classes: Sequence[str] = ()  # the benchmark's vocabulary, if it has one
    published: Callable[[str, int], "Dataset"] | None = None  # its own corrupted files

    @property
    def vocabulary(self) -> list[str]:
        return list(self.classes or dict.fromkeys(self.labels))

    def corrupted(self, corruption: str, severity: int, seed: int) -> "Dataset":
        if self.published:
            return self.published(corruption, severity)
        if corruption == CLEAN:
            return self
        if not 1 <= severity <= 5:
            raise UniAdapterError("corruptions are generated at severities 1 to 5")
        return replace(
            self, read=lambda n: corrupt(self.read(n), corruption, severity, np.random.default_rng([seed, n]))
        )


def open_datasets(
    path: Path, settings: Settings, label_names: Sequence[str] = (), columns: Sequence[str] = ()
) -> list[Dataset]:
    """One data set, or one for each domain of PointDA-10 or GraspNetPC-10.

    `label_names` names the class numbers of a layout that has only numbers; one with an empty name is left
    out. `columns` names those of cloud files that have no titles.
    """
    try:
        datasets = _open(path, partial(_read_whole, settings, columns), label_names)
    except UniAdapterError:
        raise
    except (OSError, KeyError, ValueError, EOFError, MemoryError) as error:
        raise UniAdapterError(f"cannot read the data set at {path}: {error}") from error
    if not datasets or not all(dataset.labels for dataset in datasets):
        raise UniAdapterError(
            f"{path} holds no labelled clouds: give a bag, an .npz or .h5 file, or class folders"
        )
    return datasets


def _read_whole(settings: Settings, columns: Sequence[str], file: Path) -> Cloud:
    return read_cloud(file, replace(settings, id_field="none"), columns)


def _open(path: Path, read_file: Callable[[Path], Cloud], names: Sequence[str]) -> list[Dataset]:
    if not path.exists():
        raise UniAdapterError(f"there is nothing at {path}")
    if path.is_file():
        if path.suffix.casefold() == ".npz":
            clouds, labels, arrays = read_archive(path)
            return [
                Dataset(path.stem, labels, lambda n: clouds[n].measured(), [*map(str, arrays["class_names"])])
            ]
        return [_hdf5(path.stem, [path], names)] if path.suffix.casefold() in (".h5", ".hdf5") else []
    if (path / "label.npy").exists():
        return [_corruption_benchmark(path, names)]
    if (path / "test_files.txt").exists():
        files = [
            path / Path(line.strip()).name
            for line in read_text(path / "test_files.txt").splitlines()
            if line.strip()
        ]
        return [_hdf5(path.name, files, names)]
    if domains := [path / name for name in ("modelnet", "shapenet", "scannet") if (path / name).is_dir()]:
        return [dataset for domain in domains for dataset in _open(domain, read_file, names)]
    if cameras := sorted(path.glob("test/Real/*/")):
        return [_class_folders(camera, read_file, names) for camera in cameras if camera.is_dir()]
    return [_class_folders(path, read_file, names)]


def _z_up(cloud: Cloud) -> Cloud:
    return replace(cloud, xyz=cloud.xyz[:, [0, 2, 1]] * [1, -1, 1])


def _numbered(
    name: str, points: Sequence[np.ndarray] | np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> Dataset:
    """A benchmark's Y-up clouds and class numbers."""
    labels = labels.ravel().astype(int)
    names = names or _BY_SIZE.get(labels.max() + 1, ())
    if not 0 <= labels.min() <= labels.max() < len(names):
        raise UniAdapterError(
            f"{name} has class numbers up to {labels.max()}: name them, in order, with --label-names"
        )
    if len(points) != len(labels):
        raise UniAdapterError(f"{name} has {len(points)} clouds but {len(labels)} labels")
    named = [n for n, k in enumerate(labels) if names[k]]
    return Dataset(
        name,
        [names[labels[n]] for n in named],
        lambda n: _z_up(Cloud.from_array(points[named[n]][..., :3])),
        list(dict.fromkeys(filter(None, names))),
    )


def _hdf5(name: str, files: Sequence[Path], names: Sequence[str]) -> Dataset:
    import h5py

    points, labels = [], []
    for path in files:
        with h5py.File(path, "r") as file:
            check_array("clouds", (*file["data"].shape[:-1], 3), file["data"].dtype)
            check_array("labels", file["label"].shape, file["label"].dtype)
            points += list(file["data"][..., :3])
            labels.append(file["label"][:].ravel())
    return _numbered(name, points, np.concatenate(labels), names)


def _corruption_benchmark(folder: Path, names: Sequence[str]) -> Dataset:
    labels = np.load(folder / "label.npy", mmap_mode="r")

    def variant(corruption: str, severity: int) -> Dataset:
        wanted = (
            ["data_original.npy", "clean.npy"]
            if corruption == CLEAN
            else [f"data_{corruption}_{severity}.npy"]
        )
        file = next((folder / name for name in wanted if (folder / name).exists()), None)
        if file is None:
            raise UniAdapterError(
                f"{folder} has no {wanted[0]}: choose what it has with --corruptions and --severity"
            )
        return _numbered(folder.name, np.load(file, mmap_mode="r"), labels, names)

    outline = _numbered(folder.name, np.zeros((labels.size, 0, 3)), labels, names)
    return replace(outline, read=lambda n: variant(CLEAN, 0).read(n), published=variant)


def _class_folders(folder: Path, read_file: Callable[[Path], Cloud], names: Sequence[str]) -> Dataset:
    files = [file for file in cloud_files(folder) if file.parent != folder]
    # PointDA-10 and ModelNet keep a train and a test folder in each class.
    tests = [file for file in files if file.relative_to(folder).parts[1] == "test"]
    files = tests or files
    spelling: dict[str, str] = {}
    labels = [
        spelling.setdefault(class_key(name), name)
        for name in (file.relative_to(folder).parts[0] for file in files)
    ]
    if labels and all(label.isdecimal() for label in labels):
        labels = _folder_names(folder, [int(label) for label in labels], names)
        files = [file for file, label in zip(files, labels, strict=True) if label]
        labels = list(filter(None, labels))

    def read(n: int) -> Cloud:
        cloud = read_file(files[n])
        # PointDA-10's ShapeNet is Y-up, except for its plants.
        return _z_up(cloud) if tests and folder.name == "shapenet" and labels[n] != "plant" else cloud

    return Dataset(folder.resolve().name, labels, read)


def _folder_names(folder: Path, labels: Sequence[int], names: Sequence[str]) -> list[str]:
    """The numbers index the names. With just one name a folder, the names go to the folders in order."""
    numbers = sorted(set(labels))
    if numbers[-1] < len(names):
        return [names[label] for label in labels]
    if len(names) != len(numbers):
        raise UniAdapterError(
            f"{folder} has {len(numbers)} numbered class folders: name them, in order, with --label-names"
        )
    return [names[numbers.index(label)] for label in labels]
