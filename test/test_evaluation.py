import shutil
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from rosbags import rosbag2
from support import class_folders, command, failure, row_of, shape

from uniadapter_ros.encoders.builtin import BuiltinEncoder
from uniadapter_ros.evaluation.corruptions import CORRUPTIONS, corrupt
from uniadapter_ros.evaluation.datasets import open_datasets
from uniadapter_ros.evaluation.detail import Detail
from uniadapter_ros.evaluation.metrics import interval
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.evaluation.truth import NumberedTruth
from uniadapter_ros.evaluation.truth_table import TableTruth
from uniadapter_ros.geometry.boxes import upright_box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.inputs.bags import CLOUD, Bag, Record, typestore
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.recording import cloud_message, serialized, truth_message, write_bag
from uniadapter_ros.objects.scene import find_objects
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.numerics import softmax
from uniadapter_ros.vocabulary.presets import PRESETS

EVALUATE = "evaluate", "--encoder", "builtin"
NAMES = ["chair", "table", "sofa"]
CHAIR = Cloud(to_unit_sphere(shape("chair", count=1024)))


def accuracy(results, method="none"):
    (row,) = [row for row in results["rows"] if row["method"] == method]
    return row["objects"], round(row["accuracy"])


def frames(count, truth=None, field="instance_id"):
    for n in range(1, count + 1):
        cloud = replace(row_of([shape(name, n, 600) for name in NAMES]), id_field=field)
        yield Record("/points", n * 10**8, cloud_message(cloud, n * 10**8, "map"))
        if truth:
            boxes = [upright_box(cloud.xyz[cloud.ids == k]) for k in range(3)]
            yield Record("/boxes", n * 10**8 + 10**7, truth_message(truth(boxes), n * 10**8, "map"))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_are_seeded_and_of_the_published_size(name):
    first, again, other = (corrupt(CHAIR, name, 5, np.random.default_rng(seed)).xyz for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(np.sort(first, 0), np.sort(other, 0))
    sizes = {"background": 1075, "upsampling": 2048, "lidar": 768, "density_inc": 512}
    least, most = {"cutout": (724, 724), "density": (649, 649), "occlusion": (200, 900)}.get(
        name, [sizes.get(name, 1024)] * 2
    )
    assert least <= len(first) <= most and np.abs(first).max() < 2


@pytest.mark.parametrize(
    "name", ["uniform", "gaussian", "rotation", "shear", "distortion", "distortion_rbf", "distortion_rbf_inv"]
)
def test_severity_moves_points_further(name):
    mild, harsh = (
        np.abs(CORRUPTIONS[name](CHAIR.xyz, s, np.random.default_rng(0))[0] - CHAIR.xyz).mean()
        for s in (1, 5)
    )
    assert 0 < 2 * mild < harsh < 0.3


def test_orders():
    labels = np.arange(800) % 40
    assert sorted(stream_order("shuffled", labels, 0)) == list(range(800))
    assert np.count_nonzero(np.diff(labels[stream_order("sorted", labels, 0)])) == 39
    assert [len(set(labels[stream_order(order, labels, 0)])) for order in ("six", "two")] == [6, 2]
    assert np.ptp(stream_order("dwell", labels, 0).reshape(160, 12), axis=1).max() == 0


def test_metrics_recover_a_known_temperature(make):
    rng, item = np.random.default_rng(0), make().classify([CHAIR.xyz])[0].observation
    logits = 2 * rng.normal(size=(4000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    detail = Detail(NAMES)
    score = detail.score
    for place, (row, k) in enumerate(zip(softmax(2 * logits), truth, strict=True)):
        detail.add(Prediction.of(item, "", Belief(NAMES, np.append(row, 0)), Settings()), NAMES[k], place)
    fitted, right = detail.fitting.fitted(0.9, score), logits.argmax(1) == truth
    assert fitted["temperature"] == pytest.approx(2, abs=0.15)
    assert right[
        softmax(2 * logits / fitted["temperature"]).max(1) >= fitted["min_confidence"]
    ].mean() == pytest.approx(0.9, abs=0.003)
    assert score.calibration_error == pytest.approx(
        softmax(2 * logits).max(1).mean() - right.mean(), abs=0.01
    )
    assert [detail.curve.answers.sum(), detail.curve.right.sum()] == [4000, right.sum()]
    assert interval([1, 2, 3]) == pytest.approx(2.484, abs=1e-3)


def test_a_folder_is_evaluated_resumably_and_text_stays_text(tmp_path, capsys, monkeypatch):
    folder, odd = class_folders(tmp_path / "data", [*NAMES, "lamp"], 6), "=<b>$x^$"
    (folder / "sofa").rename(folder / odd)
    shutil.copy(folder / "chair/0.npy", folder / odd / "mislabelled.npy")
    (folder / "table/broken.xyz").write_text("1 2 3\n4 x 6")
    (tmp_path / "p.yaml").write_text(
        f"uniadapter:\n  ros__parameters:\n    classes: [chair, table, '{odd} | sofa']\n"
    )
    arguments = *EVALUATE, folder, "-o", tmp_path, "--params-file", tmp_path / "p.yaml", "--methods", "all"
    first = command(capsys, *arguments)
    assert len(first["rows"]) == 7 and accuracy(first) == (19, 95)
    assert first["methods"]["none"]["outside_vocabulary"]["count"] == 3 * 6 and "broken.xyz" in str(
        first["problems"]
    )
    page = (tmp_path / "report.html").read_text()
    assert (
        odd not in page
        and "=&lt;b&gt;" in page
        and page.count("data:image/png") >= 3
        and "http" not in page.split("<img")[0]
    )
    features, batches = BuiltinEncoder._embed, []
    monkeypatch.setattr(
        BuiltinEncoder,
        "_embed",
        lambda self, clouds, *rest: batches.append(len(clouds)) or features(self, clouds, *rest),
    )
    assert command(capsys, *arguments)["rows"] == first["rows"] and max(batches) == 1  # only the warm-up


def test_published_layouts(tmp_path):
    up_z = shape("lamp", count=64).astype("f4")
    up_y = up_z[:, [0, 2, 1]] * np.float32([1, 1, -1])

    def check(path, labels, names=(), variant=None):
        datasets = open_datasets(path, Settings(), names)
        assert [list(dataset.labels) for dataset in datasets] == labels
        for dataset in datasets:
            dataset = dataset.corrupted(*variant, 0) if variant else dataset
            assert all(np.allclose(dataset.read(n).xyz, up_z, atol=1e-6) for n in range(len(dataset.labels)))

    def put(path):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        return tmp_path / path

    for preset, clean in ("modelnet40", "data_original"), ("scanobjectnn", "clean"), ("shapenet55", "clean"):
        names = PRESETS[preset]
        np.save(put(f"{preset}/label.npy"), [[0, len(names) - 1]])
        for stem, variant in (clean, ("clean", 5)), ("data_lidar_8", ("lidar", 8)):
            np.save(put(f"{preset}/{stem}.npy"), [up_y, up_y])
            check(tmp_path / preset, [[names[0], names[-1]]], variant=variant)
    for path, points in ("modelnet/lamp", up_z), ("shapenet/lamp", up_y), ("shapenet/plant", up_z):
        np.save(put(f"PointDA_data/{path}/test/a.npy"), points)
        np.save(put(f"PointDA_data/{path}/train/b.npy"), 2 * points)
    put("PointDA_data/scannet/test_files.txt").write_text("data/scannet/test_0.h5\n")
    with h5py.File(put("PointDA_data/scannet/test_0.h5"), "w") as file:
        file["data"], file["label"] = [np.c_[up_y, up_y]], [9]
    check(tmp_path / "PointDA_data", [["lamp"], ["lamp", "plant"], ["table"]])
    for path in ("kinect/0", "kinect/1", "realsense/0", "realsense/1"):
        np.savetxt(put(f"grasp/test/Real/{path}/a.xyz"), up_z)
    check(tmp_path / "grasp", [["box", "can"]] * 2, ["box", "can"])


@pytest.mark.parametrize(
    "truth",
    [
        lambda boxes: zip("012", NAMES, [replace(box, size=np.zeros(3)) for box in boxes], strict=True),
        lambda boxes: zip("abc", NAMES[::-1], boxes[::-1], strict=True),
        lambda boxes: zip("120", NAMES, boxes, strict=True),
    ],
    ids=["by id", "by box", "ids that mean something else"],
)
def test_truth_from_a_topic(tmp_path, capsys, truth):
    write_bag(tmp_path / "bag", frames(4, truth))
    assert accuracy(command(capsys, *EVALUATE, tmp_path / "bag", "--truth", "boxes", "-o", tmp_path)) == (
        12,
        100,
    )


@pytest.mark.parametrize(
    ("title", "ticks", "start"),
    [
        *(("stamp", 10**power, 1_700_000_000) for power in (0, 3, 6, 9)),
        ("stamp", 1, 5000),
        ("Time [ms]", 1000, 2),
    ],
)
def test_a_truth_tables_stamps_in_any_unit(tmp_path, title, ticks, start):
    (tmp_path / "t.csv").write_text(f"{title},id,label\n{start * ticks},0,0\n{(start + 1) * ticks},0,1\n")
    truth = NumberedTruth(TableTruth(tmp_path / "t.csv"), ["", "table"])
    stamps = [(start + n) * 10**9 + 10**6 for n in range(3)]
    scenes = [find_objects(Frame([row_of([CHAIR.xyz])], stamp), Settings()) for stamp in stamps]
    assert [truth.annotate(0, 0, scene)[0].name for scene in scenes] == [None, "table", None]


def test_class_numbers_without_a_name_are_left_out_of_a_data_set(tmp_path):
    for number in (0, 2, 3):
        (tmp_path / str(number)).mkdir()
        np.save(tmp_path / f"{number}/a.npy", CHAIR.xyz + number)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["label"] = [CHAIR.xyz + number for number in (0, 2, 3)], [0, 2, 3]
    for path in (tmp_path, tmp_path / "a.h5"):
        (dataset,) = open_datasets(path, Settings(), ["", "bed", "chair", "table"])
        assert dataset.labels == ["chair", "table"] and round(dataset.read(0).xyz[:, 0].mean()) == 2


def test_truth_from_a_field_and_from_corrected_predictions(tmp_path, capsys):
    write_bag(tmp_path / "bag", frames(4, field="label"))
    run = *EVALUATE, tmp_path / "bag", "-o", tmp_path
    assert accuracy(command(capsys, *run, "--truth-field", "label", "--label-names", "chair,table,bed")) == (
        12,
        67,
    )
    results, table = command(capsys, *run), tmp_path / "predictions.csv"
    assert not results["rows"] and results["methods"]["robust"]["label_changes_per_100"] == 0
    corrected = "My robot;;\n\n" + table.read_text("utf-8-sig").replace(",", ";").replace(".", ",").replace(
        "sofa", "BED", 3
    )
    table.write_text(corrected)
    assert accuracy(command(capsys, *run, "--truth", table)) == (12, 75)
    assert table.read_text() == corrected
    for text in (
        "id,class\n1,table",
        "Stamp\tID\tLabel\n" + "".join(f"0.{n}\t1\ttable\n" for n in range(1, 5)),
    ):
        table.write_text(text)
        assert accuracy(command(capsys, *run, "--truth", table)) == (4, 100)


@pytest.mark.parametrize("storage", list(rosbag2.StoragePlugin))
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_bag_forms(tmp_path, storage, compression):
    writer = rosbag2.Writer(tmp_path / "bag", version=8, storage_plugin=storage)
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/points", CLOUD, typestore=typestore())
        for record in frames(3):
            writer.write(connection, record.time, serialized(record.message))
    for path in (tmp_path / "bag", *(tmp_path / "bag").iterdir()):
        assert [len(moment.clouds) for moment in Bag(path).moments("/points", Settings())] == [1, 1, 1]


def test_a_split_bag_without_metadata_and_one_with_several_topics(tmp_path, capsys):
    records = list(frames(4))
    for name, part in ("a", records[:2]), ("b", [*records[2:], replace(records[3], topic="/other")]):
        write_bag(tmp_path / name, part)
        shutil.copy(next((tmp_path / name).glob("*.mcap")), tmp_path)
    assert "/other  sensor_msgs/msg/PointCloud2  (1 messages)" in failure(capsys, *EVALUATE, tmp_path)
    assert command(capsys, *EVALUATE, tmp_path, "--topic", "/points", "-o", tmp_path / "out")["frames"] == 4
    (tmp_path / "a.mcap").write_bytes(b"junk")
    assert "cannot read the bag" in failure(capsys, *EVALUATE, tmp_path / "a.mcap")


def test_real_bags(shared, tmp_path, capsys):
    files = shared / "data/sensor_files"
    assert "Its topics are" in failure(capsys, *EVALUATE, files / "nebula_no_pointcloud_rosbag2")
    results = command(
        capsys,
        *EVALUATE,
        files / "embag_luminar_ros1.bag",
        "--segment",
        "--segment-preset",
        "outdoor",
        "-o",
        tmp_path,
    )
    assert results["frames"] == 5 and results["methods"]["none"]["labels"]


@pytest.mark.full
def test_memory_does_not_grow_with_a_bags_length(tmp_path, capsys):
    peaks = []
    for count in (5, 240, 720):  # a warm-up, then enough to fill the object memory's bounded caches
        bag = tmp_path / f"bag{len(peaks)}"
        write_bag(bag, frames(count))
        tracemalloc.start()
        command(capsys, *EVALUATE, bag, "-o", tmp_path, "--methods", "none")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4e6  # the long bag is 14 MB longer


def test_exported_bags_carry_their_truth(tmp_path, capsys):
    command(
        capsys,
        "export",
        class_folders(tmp_path / "data", NAMES, 5),
        tmp_path / "bag",
        "--objects-per-frame",
        4,
    )
    assert accuracy(command(capsys, *EVALUATE, tmp_path / "bag", "-o", tmp_path)) == (15, 100)
    command(capsys, "export", "demo", tmp_path / "demo", "--limit", 2)
    objects, percent = accuracy(command(capsys, *EVALUATE, tmp_path / "demo", "-o", tmp_path))
    assert objects == 20 and percent >= 80
    assert "exists" in failure(capsys, "export", "demo", tmp_path / "demo")
