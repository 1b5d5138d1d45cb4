"""Bags as robots leave them: cut short, split, compressed, and with topics that we do not know."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from support import shape

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.bags import CLOUD, Bag, Record, is_bag, typestore
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import cloud_message, serialized, transform_message, write_bag
from uniadapter_ros.inputs.storage.part import Run, Stored, in_recorded_order
from uniadapter_ros.objects.gravity import axes_hint
from uniadapter_ros.settings import Settings

TIMES = [n * 10**8 for n in range(1, 41)]
CLOUDS = {time: cloud_message(Cloud(shape("chair", n, 600)), time, "map") for n, time in enumerate(TIMES)}


def write_mcap(path, times=TIMES, **options):
    with path.open("wb") as file:
        writer = Writer(file, **{"chunk_size": 30_000, "compression": CompressionType.NONE} | options)
        writer.start()
        points = writer.register_channel("/points", "cdr", writer.register_schema(CLOUD, "ros2msg", b""))
        other = writer.register_channel("/other", "json", writer.register_schema("odd", "what", b"\xff{"))
        for time in times:
            writer.add_message(points, time, serialized(CLOUDS[time]), time)
            writer.add_message(other, time, b"{}", time)
        writer.finish()
    return path


def write_sqlite(folder):
    with rosbag2.Writer(folder, version=8) as writer:
        connection = writer.add_connection("/points", CLOUD, typestore=typestore())
        for time in TIMES:
            writer.write(connection, time, serialized(CLOUDS[time]))
    return next(folder.glob("*.db3"))


def write_ros1(path, compression=None):
    store = get_typestore(Stores.ROS1_NOETIC)
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 30_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection("/points", CLOUD, typestore=store)
        for time in TIMES:
            header = store.types["std_msgs/msg/Header"](0, CLOUDS[time].header.stamp, "map")
            writer.write(connection, time, store.serialize_ros1(replace(CLOUDS[time], header=header), CLOUD))
    return path


def read(path):
    """The times of the clouds, each of which is checked, and what the bag reports."""
    bag = Bag(path)
    records = list(bag.records(["/points"]))
    assert all(np.array_equal(record.message.data, CLOUDS[record.time].data) for record in records)
    return [record.time for record in records], " ".join(bag.problems)


FORMS = {
    "mcap": lambda folder: write_mcap(folder / "r_0.mcap"),
    "one chunk": lambda folder: write_mcap(folder / "r_0.mcap", chunk_size=10**7, enable_crcs=False),
    "no chunks": lambda folder: write_mcap(folder / "r_0.mcap", use_chunking=False),
    "zstd chunks": lambda folder: write_mcap(folder / "r_0.mcap", compression=CompressionType.ZSTD),
    "lz4 chunks": lambda folder: write_mcap(folder / "r_0.mcap", compression=CompressionType.LZ4),
    "sqlite": lambda folder: write_sqlite(folder / "r").rename(folder / "odd #name?.db3"),
    "ros1": lambda folder: write_ros1(folder / "r.bag"),
    "ros1 bz2": lambda folder: write_ros1(folder / "r.bag", "BZ2"),
}


@pytest.mark.parametrize("zeros", [0, 200_000], ids=["cut", "cut and zeroed"])
@pytest.mark.parametrize("form", FORMS)
def test_a_loss_of_power_costs_only_what_was_not_written(tmp_path, form, zeros):
    path = FORMS[form](tmp_path)
    assert read(path) == (TIMES, "")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 6 // 10] + bytes(zeros))
    times, problems = read(path)
    assert 18 <= len(times) <= 25 and times == TIMES[: len(times)] and path.name in problems


def test_a_damaged_chunk_costs_only_its_own_messages(tmp_path):
    content = bytearray(write_mcap(tmp_path / "r.mcap").read_bytes())
    content[len(content) // 2] ^= 255
    (tmp_path / "r.mcap").write_bytes(content)
    times, problems = read(tmp_path / "r.mcap")
    assert len(times) == 35 and times[-1] == TIMES[-1] and "5 of the 40 messages of /points" in problems


def test_a_damaged_message_and_a_count_that_disagrees_are_reported(tmp_path):
    with closing(sqlite3.connect(write_sqlite(tmp_path / "r"))) as database, database:
        database.execute("UPDATE messages SET data = x'00010000' WHERE id = 2")
        database.execute("DELETE FROM messages WHERE id > 30")
    times, problems = read(tmp_path / "r")
    assert len(times) == 29 and "1 of the 30 messages" in problems and "10 of /points" in problems


def test_messages_still_in_the_write_ahead_log(tmp_path):
    with closing(sqlite3.connect(write_sqlite(tmp_path / "r"))) as database:
        database.execute("DELETE FROM messages WHERE id > 1").connection.commit()
        database.execute("PRAGMA journal_mode = WAL")
        for time in TIMES[1:]:
            database.execute("INSERT INTO messages VALUES (NULL, 1, ?, ?)", (time, serialized(CLOUDS[time])))
        database.commit()
        shutil.copytree(tmp_path / "r", tmp_path / "crashed")
    assert read(tmp_path / "crashed") == (TIMES, "")


def test_parts_packed_unpacked_both_and_unreadable(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for n in range(20):
        part = write_mcap(tmp_path / f"r_{n}.mcap", TIMES[2 * n : 2 * n + 2])
        if n < 10:
            part.with_suffix(".mcap.zstd").write_bytes(zstandard.compress(part.read_bytes()))
        if n < 9:
            part.unlink()
    (tmp_path / "r_20.mcap").write_bytes(b"junk")
    (tmp_path / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  vers")
    times, problems = read(tmp_path)
    assert is_bag(tmp_path) and times == TIMES and "r_20.mcap cannot be read" in problems
    assert not list(scratch.iterdir())


def test_a_repaired_copy_beside_a_recording_is_not_read_twice(tmp_path):
    shutil.copy(write_sqlite(tmp_path / "r"), tmp_path / "r/repaired.db3")
    assert read(tmp_path / "r") == (TIMES, "")


def test_a_topic_that_we_cannot_read_stops_only_those_who_ask_for_it(tmp_path):
    bag = Bag(write_mcap(tmp_path / "r.mcap", TIMES[::-1]))
    assert [stamp_of(moment.clouds[0].message) for moment in bag.moments("/points", Settings())] == TIMES
    with pytest.raises(UniAdapterError, match="/other: it holds odd encoded as 'json'"):
        list(bag.records(["/other"]))


@pytest.mark.parametrize(
    ("namespaces", "chosen", "used"),
    [
        (["", "/robot1", "/robot", "/robot2"], [], "/robot1"),
        (["", "/robot2"], [], ""),
        (["/base"], [], "/base"),
        (["/robot1", "/robot2"], ["/robot2/tf", "/robot2/tf_static"], "/robot2"),
        (["/robot2", "/robot3"], [], None),
    ],
)
def test_transforms_under_a_namespace(tmp_path, namespaces, chosen, used):
    records = [
        Record(f"{namespace}/{name}", TIMES[0], transform_message(Pose(frame=namespace), TIMES[0], name))
        for namespace in namespaces
        for name in ("tf_static", "tf")
    ]
    write_bag(tmp_path / "r", [*records, Record("/robot1/camera/points", TIMES[0], CLOUDS[TIMES[0]])])
    bag = Bag(tmp_path / "r", chosen)
    (moment,) = bag.moments("/robot1/camera/points", Settings())
    found = [(record.topic, record.message.transforms[0].header.frame_id) for record in moment.transforms]
    assert found == ([] if used is None else [("/tf_static", used), ("/tf", used)])
    assert ("--tf" in " ".join(bag.problems)) == (used is None)


@given(st.lists(st.lists(st.integers(0, 20), max_size=5).map(sorted), max_size=6))
def test_runs_merge_as_a_stable_sort_does(times):
    messages = [[Stored(time, str(n), "", b"") for time in run] for n, run in enumerate(times)]
    runs = [Run(run[0].time if run else 0, run.copy) for run in messages]
    everything = [message for run in messages for message in run]
    assert list(in_recorded_order(runs)) == sorted(everything, key=lambda message: message.time)


def test_only_an_optical_frame_with_points_along_x_is_pointed_out():
    ahead = shape("chair", at=(3, 0, 0.2))
    assert "+x" in axes_hint("camera_optical_frame", ahead) and not axes_hint("camera_link", ahead)
    assert not axes_hint("camera_optical_frame", shape("chair", at=(2, 0, 2)))


def test_an_error_with_no_text_is_still_named(tmp_path):
    empty_schema = b"\x03" + bytes(8)
    (tmp_path / "a.mcap").write_bytes(b"\x89MCAP0\r\n" + empty_schema + b"more")
    with pytest.raises(UniAdapterError, match=r"a\.mcap cannot be read: \w"):
        Bag(tmp_path / "a.mcap")
