"""The inputs in shared/cases, each of which was once read wrongly or refused."""

import hashlib

import numpy as np
import pytest
from support import command

from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.class_lists import parse_classes
from uniadapter_ros.vocabulary.classes import ClassSpec

BROWN = [200, 120, 40]
CHAIRS = {
    "cc_field_with_spaces.asc": BROWN,
    "cc_float_colours.asc": BROWN,
    "cc_header_count.asc": BROWN,
    "csv_pandas_default.csv": None,
    "csv_paraview_points_last.csv": None,
    "csv_veloview_first.csv": None,
    "glb_points.glb": None,
    "glb_y_up.glb": None,
    "kitti.bin": None,
    "npy_organised.npy": None,
    "obj_quads_and_triangles.obj": None,
    "obj_texture_missing.obj": None,
    "obj_vertices_only.obj": None,
    "off_counts_on_first_line.off": None,
    "pcd_no_points_line.pcd": None,
    "pcd_padding_xyzi_ring.pcd": None,
    "ply_diffuse.ply": BROWN,
    "ply_int16_mm.ply": None,
    "ply_ushort_colour.ply": BROWN,
    "pts_two_scans.pts": BROWN,
    "scan.las": None,
    "xyz_normals_colour.txt": BROWN,
}


@pytest.fixture
def cases(shared):
    return shared / "cases"


@pytest.fixture
def labels(cases, capsys):
    def run(name, *options):
        results = command(capsys, "classify", cases / "clouds" / name, "--encoder", "builtin", *options)
        return [result["label"] for result in results]

    return run


@pytest.fixture
def evaluate(cases, capsys, tmp_path):
    """The frames, the accuracy and the problems of a bag."""

    def run(name, *options):
        common = "--encoder", "builtin", "--methods", "none", "-o", tmp_path
        results = command(capsys, "evaluate", cases / "bags" / name, *common, *options)
        accuracy = results["rows"][0]["accuracy"] if results["rows"] else None
        return results["frames"], accuracy, " ".join(results["problems"])

    return run


def first_colour(path):
    rgb = read_cloud(path, Settings()).rgb
    return None if rgb is None else np.rint(unit_colours(rgb)[0] * 255).tolist()


@pytest.mark.parametrize(("name", "colour"), CHAIRS.items())
def test_a_chair_in_every_form(cases, labels, name, colour):
    assert labels(name) == ["chair"]
    assert first_colour(cases / "clouds" / name) == colour


@pytest.mark.parametrize(
    "arguments",
    [
        "control_ply_label_i4.ply",
        "ply_label_u4.ply",
        "ply_scalar_label.ply",
        "ply_scalar_label.ply --id-field scalar_label",
        "csv_text_label.csv",
        "ply_objidx_uint32.ply --id-field ObjIdx",
        "xyz_rgb_label.txt --columns x,y,z,r,g,b,label",
    ],
)
def test_two_objects_by_their_ids(labels, arguments):
    assert labels(*arguments.split()) == ["chair", "table"]


def test_an_untitled_label_is_no_colour_and_is_pointed_out(cases, caplog):
    assert first_colour(cases / "clouds/xyz_rgb_label.txt") == BROWN
    assert "column 7 has no title" in caplog.text


def test_a_row_of_units(cases):
    cloud = read_cloud(cases / "clouds/csv_units_row.csv", Settings())
    assert cloud.xyz[:, 0].tolist() == [1.25, 1.5, 2.125, 1234.5] and cloud.ids.tolist() == [1, 1, 2, 2]


def test_a_given_up_axis_is_in_the_files_own_axes(labels):
    assert labels("glb_y_up.glb", "--up=y") == ["chair"]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("yolo_data_list.yaml", 3),
        ("yolo_data.yaml", 3),
        ("numbered.txt", 3),
        ("coco_categories.json", 2),
        ("id_name_list.json", 2),
        ("null_details.json", 2),
    ],
)
def test_class_lists(cases, name, count):
    expected = [ClassSpec(word) for word in ("chair", "table", "sofa")[:count]]
    assert parse_classes([str(cases / "classes" / name)]) == expected


@pytest.mark.parametrize(
    "name",
    [
        "base",
        "mcap_no_message_index",
        "mcap_python_type_names",
        "metadata_qos_edited_tf_static",
        "other_topic_service_event",
        "reindexed_empty_storage_id",
        "tf_in_namespace",
        "truth_logged_at_stamp",
        "zstd_file_no_metadata",
        "zstd_split_crashed",
        "zstd_unpacked_by_hand",
        "zstd_unpacked_by_hand/r_0.mcap",
    ],
)
def test_whole_bags(evaluate, name):
    assert evaluate(name) == (6, 100, "")


def test_a_write_ahead_log_is_read_and_left_alone(cases, evaluate):
    def state():
        files = (cases / "bags/db3_wal_half").iterdir()
        return {file.name: hashlib.sha256(file.read_bytes()).digest() for file in files}

    before = state()
    assert evaluate("db3_wal_half") == (6, 100, "")
    assert state() == before


def test_a_later_part_alone_has_the_first_parts_static_transforms(evaluate):
    assert evaluate("split_second_file/r_1.mcap") == (4, 100, "")


@pytest.mark.parametrize(
    ("arguments", "frames", "warning"),
    [
        ("mcap_recorder_killed", 5, "r_0.mcap: it was cut short"),
        ("split_last_empty", 6, "r_1.mcap cannot be read: it is empty"),
        ("sensor_clock_moving_joint", 6, "clock"),
        ("gz_x_forward_in_optical_frame", 6, "lie along +x"),
        ("scene_in_millimetres --segment --segment-preset room", 1, "must be in metres"),
        ("truth_topic_class_numbers", 6, "--label-names"),
    ],
)
def test_warnings_name_the_cause(evaluate, caplog, arguments, frames, warning):
    read, _, problems = evaluate(*arguments.split())
    assert read == frames and warning in problems and warning in caplog.text


def test_truth_stamped_in_milliseconds(cases, evaluate):
    assert evaluate("base", "--truth", cases / "truth/truth_milliseconds.csv") == (6, 100, "")


@pytest.mark.parametrize(
    ("bag", "option", "names"),
    [
        ("class_numbers_2_3", "--label-names", "label_names_with_gaps.txt"),
        ("class_numbers_2_3", "--label-names", "label_names_blank_line.txt"),
        ("class_numbers_1_2", "--label-names", "label_names_unknown_first.txt"),
        ("class_numbers_1_2", "--classes", "coco_categories.json"),
    ],
)
def test_class_numbers_in_a_field_never_shift(cases, evaluate, bag, names, option):
    assert evaluate(bag, "--truth-field", "class_id", option, cases / "classes" / names) == (6, 100, "")


def test_class_numbers_in_a_topic(evaluate):
    assert evaluate("truth_topic_class_numbers", "--label-names", "chair,table") == (6, 100, "")


def test_chosen_transform_topics(evaluate):
    assert evaluate("tf_in_namespace", "--tf", "/robot1/tf,/robot1/tf_static") == (6, 100, "")
    assert "no transform" in evaluate("tf_in_namespace", "--tf", "/robot1/tf")[2]


def test_named_columns_in_class_folders(cases, tmp_path, capsys):
    (folder := tmp_path / "data/chair").mkdir(parents=True)
    xyz = read_cloud(cases / "clouds/kitti.bin", Settings()).xyz
    np.save(folder / "a.npy", np.c_[np.arange(len(xyz)), xyz])
    options = folder.parent, "--columns", "_,x,y,z"
    builtin = "--encoder", "builtin"
    assert len(command(capsys, "teach", *options, *builtin)["taught"]) == 1
    results = command(capsys, "evaluate", *options, *builtin, "--classes", "chair,table", "-o", tmp_path)
    assert results["rows"][0]["accuracy"] == 100
    command(capsys, "export", options[0], tmp_path / "bag", *options[1:])
