import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import message, shape, xyz_columns

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.bags import CLOUD, typestore
from uniadapter_ros.inputs.decode import decode, holds_one_object
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.objects.scene import find_objects
from uniadapter_ros.settings import Settings

XYZ = shape("chair", count=120).astype("f4")
DEFAULTS = Settings()


@given(
    st.permutations(["x", "y", "z", "ring", "time"]),
    st.lists(st.integers(0, 7), min_size=6, max_size=6),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([1, 4]),
    st.integers(0, 9),
    st.booleans(),
)
def test_any_layout_gives_the_same_points(order, gaps, dtype, height, padding, big):
    columns = xyz_columns(XYZ, dtype) | {"ring": np.ones(120, "u2"), "time": np.ones(120, "f8")}
    ends = np.cumsum([columns[name].itemsize + gap for name, gap in zip(order, gaps, strict=False)])
    offsets = [int(ends[order.index(name)]) - columns[name].itemsize for name in columns]
    cloud = message(columns, offsets, int(ends[-1]) + gaps[-1], height, padding, big)
    before = bytes(cloud.data)
    assert np.array_equal(decode(cloud, DEFAULTS).xyz, XYZ)
    assert bytes(cloud.data) == before


@pytest.mark.parametrize("row_step", [0, 120 * 12])
def test_a_wrong_row_step_is_harmless_when_rows_are_packed(row_step):
    cloud = message(xyz_columns(XYZ), height=4)
    cloud.row_step = row_step
    assert np.array_equal(decode(cloud, DEFAULTS).xyz, XYZ)


@pytest.mark.parametrize("count", [0, 3])
def test_counts_other_than_one(count):
    cloud = message(xyz_columns(XYZ) | {"extra": np.ones(120, "f4")}, step=24)
    cloud.fields[3].count = count
    assert np.array_equal(decode(cloud, DEFAULTS).xyz, XYZ)


def test_unmeasured_points_are_dropped():
    junk = [[np.nan, 1, 1], [1, np.inf, 1], [1, 1, -np.inf], [0, 0, 0]]
    assert np.array_equal(decode(message(xyz_columns(np.r_[junk, XYZ])), DEFAULTS).xyz, XYZ)


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(
    "colour",
    [
        {"rgb": np.full(120, 0xC86432, "u4").view("f4")},
        {"rgb": np.full(120, 0xFFC86432, "u4").view("f4")},  # a NaN, as a float
        {"rgb": np.full(120, 0xC86432, "u4")},
        {"rgba": np.full(120, 0xFFC86432, "u4")},
        {name: np.full(120, value, "u1") for name, value in zip("rgb", (200, 100, 50), strict=True)},
        {name: np.full(120, value / 255, "f4") for name, value in zip("rgb", (200, 100, 50), strict=True)},
    ],
)
def test_colour_forms(colour, big):
    (item,) = objects(message(xyz_columns(XYZ) | colour, big=big))
    assert np.allclose(item.sample.encoder_input(99, "z", 0.4)[0][:, 3:] * 255, [200, 100, 50], atol=0.01)


def objects(cloud, **settings):
    return find_objects(
        Frame([decode(cloud, Settings(**settings))], frame_id="map"), Settings(**settings)
    ).objects


def test_no_colour_is_the_encoders_grey_and_colour_is_no_id():
    assert np.all(
        objects(message(xyz_columns(XYZ)))[0].sample.encoder_input(99, "z", 0.4)[0][:, 3:] == np.float32(0.4)
    )
    assert len(objects(message(xyz_columns(XYZ) | {"rgb": np.arange(120, dtype="u4") % 6}))) == 1


@pytest.mark.parametrize(
    "field", ["instance_id", "instance", "cluster", "cluster_id", "object_id", "label", "intensity"]
)
@pytest.mark.parametrize(
    ("dtype", "noise"), [("i4", -1), ("f4", -1), ("f4", np.nan), ("u1", 255), ("u4", 2**32 - 1)]
)
def test_ids(field, dtype, noise):
    columns = xyz_columns(np.r_[XYZ, XYZ + 3, XYZ + 6, XYZ + 9]) | {
        field: np.repeat([7, noise, 0, 5], 120).astype(dtype)
    }
    chosen = {"id_field": field} if field == "intensity" else {}
    assert [item.id for item in objects(message(columns), ignore_ids=[5], **chosen)] == ["0", "7"]


def test_a_semantic_label_is_split_and_an_instance_id_is_not():
    xyz = np.concatenate(
        [shape("chair", n, at=(0.8 * n, 0, 0)) for n in range(3)] + [shape("table", at=(0, 3, 0))]
    )
    ids = np.repeat([4, 4, 4, 9], 1500).astype("u4")
    assert [item.id for item in objects(message(xyz_columns(xyz) | {"label": ids}))] == [
        "4",
        "4_1",
        "4_2",
        "9",
    ]
    assert len(objects(message(xyz_columns(xyz) | {"instance_id": ids}))) == 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: m.fields.pop(), "field 'z'"),
        (lambda m: m.data.pop(), "too short"),
        (lambda m: setattr(m.fields[1], "offset", 10), "past point_step"),
        (lambda m: setattr(m, "width", 5_000_001), "max_points"),
    ],
)
def test_malformed_messages_name_the_cause(damage, cause):
    cloud = message(xyz_columns(XYZ))
    damage(cloud)
    with pytest.raises(CloudError, match=cause):
        decode(cloud, DEFAULTS)


def test_limits_and_a_missing_id_field():
    cloud = message(xyz_columns(np.ones((1001, 3))) | {"cluster": np.arange(1001, dtype="i4")})
    with pytest.raises(CloudError, match="max_objects"):
        objects(cloud)
    with pytest.raises(CloudError, match="'segment'; it has: cluster, x, y, z"):
        objects(cloud, id_field="segment")


@given(st.data())
def test_fuzzed_messages_give_finite_objects_or_a_cloud_error(data):
    for _ in range(10):
        cloud = message(
            xyz_columns(XYZ) | {"rgb": np.ones(120, "u4"), "label": np.arange(120, dtype="i4") // 60}
        )
        number = st.one_of(st.integers(0, 24), st.sampled_from([60, 2**31, 2**32 - 1]))
        target = data.draw(st.sampled_from([cloud, *cloud.fields]))
        names = (
            ["width", "height", "point_step", "row_step", "is_bigendian"]
            if target is cloud
            else ["offset", "datatype", "count"]
        )
        setattr(target, data.draw(st.sampled_from(names)), data.draw(number))
        if data.draw(st.booleans()):
            cloud.data = np.random.default_rng(data.draw(number)).bytes(len(cloud.data))
        holds_one_object(cloud, DEFAULTS)
        with contextlib.suppress(CloudError):
            assert all(
                np.isfinite(item.sample.xyz).all() and np.isfinite(item.box.size).all()
                for item in objects(cloud)
            )


def test_a_real_unaligned_message(shared):
    cloud = typestore().deserialize_cdr(
        (shared / "data/sensor_files/cloudini_pointcloud2_cdr.bin").read_bytes(), CLOUD
    )
    expected = cloud.data.reshape(-1, 26)[:, :12].copy().view("<f4")
    assert np.array_equal(
        decode(cloud, DEFAULTS).xyz, expected[np.isfinite(expected).all(1) & expected.any(1)]
    )


def test_agrees_with_sensor_msgs_py():
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from probe import ros_cloud
    from std_msgs.msg import Header

    assert np.array_equal(decode(point_cloud2.create_cloud_xyz32(Header(), XYZ), DEFAULTS).xyz, XYZ)
    assert np.array_equal(point_cloud2.read_points_numpy(ros_cloud(XYZ)), XYZ)
