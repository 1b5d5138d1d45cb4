"""Labelled objects, from class folders, .npz files and the published benchmarks' layouts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.evaluation.archives import check_array, read_archive
from uniadapter_ros.evaluation.corruptions import CLEAN, SEVERITIES, corrupt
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
    files: Sequence[str] = ()  # of each cloud, within the source, if each has its own
    indices: Sequence[int] = ()  # of each cloud in the source's arrays, if some were left out
    instances: Sequence[Hashable] = ()  # which physical object each cloud shows, if that is known

    @property
    def vocabulary(self) -> list[str]:
        return list(self.classes or dict.fromkeys(self.labels))

    def origin(self, number: int) -> tuple[str, int | None]:
        """Where a cloud is found in the source: its file, or else its index."""
        if self.files:
            return self.files[number], None
        return "", self.indices[number] if self.indices else number

    def physical_object(self, number: int) -> Hashable:
        """The same for all clouds that are known to show one object."""
        instance = self.instances[number] if self.instances else number
        return self.name, self.labels[number], instance

    def corrupted(self, corruption: str, severity: int, seed: int) -> "Dataset":
        if self.published:
            return self.published(corruption, severity)
        if corruption == CLEAN:
            return self
        if not 1 <= severity <= SEVERITIES:
            raise UniAdapterError(f"corruptions are generated at severities 1 to {SEVERITIES}")

        def read(number: int) -> Cloud:
            return corrupt(self.read(number), corruption, severity, np.random.default_rng([seed, number]))

        return replace(self, read=read)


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
        return _open_file(path, names)
    if (path / "label.npy").exists():
        return [_corruption_benchmark(path, names)]
    if (path / "test_files.txt").exists():
        lines = map(str.strip, read_text(path / "test_files.txt").splitlines())
        files = [path / Path(line).name for line in lines if line]
        return [_hdf5(path.name, files, names)]
    if domains := [path / name for name in ("modelnet", "shapenet", "scannet") if (path / name).is_dir()]:
        return [dataset for domain in domains for dataset in _open(domain, read_file, names)]
    if cameras := sorted(path.glob("test/Real/*/")):
        return [_class_folders(camera, read_file, names) for camera in cameras if camera.is_dir()]
    return [_class_folders(path, read_file, names)]


def _open_file(path: Path, names: Sequence[str]) -> list[Dataset]:
    suffix = path.suffix.casefold()
    if suffix == ".npz":
        return [_archive(path)]
    if suffix in (".h5", ".hdf5"):
        return [_hdf5(path.stem, [path], names)]
    return []


def _archive(path: Path) -> Dataset:
    clouds, labels, arrays = read_archive(path)
    classes = [str(name) for name in arrays["class_names"]]
    dataset = Dataset(path.stem, labels, lambda n: clouds[n].measured(), classes)
    if np.shape(arrays.get("instance", 0)) == (len(clouds),):  # one for each cloud, not for each point
        return replace(dataset, instances=arrays["instance"].tolist())
    return dataset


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
        indices=named,
    )


def _hdf5(name: str, files: Sequence[Path], names: Sequence[str]) -> Dataset:
    import h5py

    points = []
    labels = []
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
        wanted = [f"data_{corruption}_{severity}.npy"]
        if corruption == CLEAN:
            wanted = ["data_original.npy", "clean.npy"]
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
    folders = [file.relative_to(folder).parts[0] for file in files]
    first_spellings = {class_key(name): name for name in reversed(folders)}
    labels = [first_spellings[class_key(name)] for name in folders]
    if labels and all(label.isdecimal() for label in labels):
        labels = _folder_names(folder, [int(label) for label in labels], names)
        files = [file for file, label in zip(files, labels, strict=True) if label]
        labels = list(filter(None, labels))

    def read(n: int) -> Cloud:
        cloud = read_file(files[n])
        # PointDA-10's ShapeNet is Y-up, except for its plants.
        if tests and folder.name == "shapenet" and labels[n] != "plant":
            return _z_up(cloud)
        return cloud

    return Dataset(folder.resolve().name, labels, read, files=[str(f.relative_to(folder)) for f in files])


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
