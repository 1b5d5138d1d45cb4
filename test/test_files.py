import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, failure, shape

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.inputs.text import read_columns
from uniadapter_ros.settings import Settings

XYZ = shape("chair", count=50).round(4)


@given(
    st.sampled_from([",", ", ", ";", "\t", " ", "   "]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([None, "x y z", "X Y Z", "//X Y Z", '"x" "y" "z"']),
    st.sampled_from(["", "Scan of a chair", "# comment", "50"]),
    st.booleans(),
)
def test_text_as_people_save_it(separator, newline, header, title, decimal_comma):
    rows = [separator.join(map(str, row)) for row in XYZ.tolist()]
    if decimal_comma and "," not in separator:
        rows = [row.replace(".", ",") for row in rows]
    text = newline.join([title, *([header.replace(" ", separator)] if header else []), *rows, separator * 2])
    columns = read_columns(text, Settings())
    assert np.array_equal(np.column_stack([columns[axis] for axis in "xyz"]), XYZ)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xyz", b"1 2 3\n4 five 6\n", "line 2: 'five'"),
        ("a.csv", b"x,y,z\n1,2,3\n4,5\n", "line 3 has 2 values"),
        ("a.txt", "1 2 3".encode("utf-16"), "not UTF-8"),
        ("a.pcd", b"hello", "no PCD header"),
        ("a.pcd", b"VERSION .7\nPOINTS 900000000\n", "max_points"),
        (
            "a.pcd",
            b"VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
            b"WIDTH 9\nHEIGHT 1\nPOINTS 9\nDATA ascii\n1 2 3\n",
            "cut short",
        ),
        (
            "a.ply",
            b"ply\nformat ascii 1.0\nelement vertex 9\nproperty float x\nproperty float y\n"
            b"property float z\nend_header\n1 2 3\n",
            "cut short",
        ),
        ("a.obj", b"nothing", "damaged"),
        ("a.npy", b"junk", "not a NumPy file"),
        ("a.jpg", b"", "not a known kind"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CloudError, match=cause):
        read_cloud(tmp_path / name, Settings())


def test_row_numbers_and_remarks_beside_the_points():
    columns = read_columns(",Z,note,y,x,label\n0,3,checked,2,1,7\n1,6,,5,4,8", Settings())
    assert [columns[name].tolist() for name in ("x", "y", "z", "label")] == [[1, 4], [2, 5], [3, 6], [7, 8]]


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(CloudError, match="pickled"):
        read_cloud(tmp_path / "a.npy", Settings())


def test_normals_are_not_taken_for_colour(tmp_path):
    np.save(tmp_path / "normals.npy", np.c_[XYZ, np.tile([0, 0.6, 0.8], (50, 1))])
    np.savetxt(tmp_path / "colours.xyz", np.c_[XYZ, np.tile([255, 0, 51], (50, 1))])
    assert read_cloud(tmp_path / "normals.npy", Settings()).rgb is None
    assert np.allclose(read_cloud(tmp_path / "colours.xyz", Settings()).rgb, [1, 0, 0.2])


@pytest.mark.parametrize(
    ("name", "points", "coloured"),
    [
        ("good_juice.ply", 10000, True),
        ("mosd_test47_labelled.pcd", 172207, True),
        ("pcl_car6.pcd", 10031, False),
        ("pcl_colored_cloud.pcd", 1000, True),
        ("pcl_cube.ply", 10000, False),
        ("pcl_lamppost.pcd", 1771, False),
        ("pcl_milk_color.pcd", 13704, True),
        ("pypcd4_ascii_with_underscore.pcd", 213, False),
        ("pypcd4_binary.pcd", 213, True),
    ],
)
def test_real_files(shared, name, points, coloured):
    cloud = read_cloud(shared / "data/sensor_files" / name, Settings())
    assert (len(cloud), cloud.rgb is not None) == (points, coloured)


def test_classify_goes_on_past_a_bad_file(tmp_path, capsys):
    np.savetxt(tmp_path / "a.xyz", shape("chair"))
    np.save(tmp_path / "b.npy", shape("table"))
    assert [r["label"] for r in command(capsys, "classify", tmp_path, "--classes", "chair, table")] == [
        "chair",
        "table",
    ]
    assert "missing.pcd: there is no such file" in failure(
        capsys, "classify", tmp_path / "missing.pcd", tmp_path / "a.xyz"
    )
