"""Settings, the parameter file, and class lists."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import Settings
from uniadapter_ros.settings import reference as settings_reference
from uniadapter_ros.settings.file import read_parameters
from uniadapter_ros.support.tables import find_table, read_text, write_table
from uniadapter_ros.vocabulary.class_lists import parse_classes
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.prompts import prompts_of

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"min_confidence": 2}, "from 0 to 1"),
        ({"min_confidence": float("nan")}, "from 0 to 1"),
        ({"top_k": 1.5}, "whole number"),
        ({"top_k": True}, "whole number"),
        ({"adapter": "best"}, "one of robust"),
        ({"segment": "maybe"}, "true or false"),
        ({"clases": ["a"]}, "did you mean 'classes'"),
        ({"templates": ["a thing"]}, "has no {}"),
        ({"classes": [1]}, "list of text"),
    ],
)
def test_invalid_settings_give_the_reason(changes, cause):
    with pytest.raises(SettingError, match=cause):
        Settings().updated(changes)


@pytest.mark.parametrize("text", ['no, "a, b",007', "[no, 'a, b', 007]"])
def test_lists_typed_on_a_command_line(text):
    assert Settings(classes=text).classes == ("no", "a, b", "007")


def test_generated_files_are_current(tmp_path):
    for path, content in settings_reference.files().items():
        assert (ROOT / path).read_text() == content, "run: python -m uniadapter_ros.settings.reference"
    lines = (ROOT / "config/adapter.yaml").read_text().split("\n\n")
    (tmp_path / "all.yaml").write_text(
        "\n".join([lines[0], *("    " + part.rpartition("    # ")[2] for part in lines[1:])])
    )
    given_ = read_parameters(tmp_path / "all.yaml")
    assert len(given_) > 30 and Settings().updated(given_) == Settings()


def test_the_nodes_own_section_wins(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "robot:\n  uniadapter:\n    ros__parameters: {top_k: 2, use_sim_time: true}\n"
        "/**:\n  ros__parameters: {top_k: 9, adapter: tda, wheel_base: 1}\n"
        "other:\n  ros__parameters: {top_k: 4}\n"
    )
    assert Settings().updated(read_parameters(tmp_path / "p.yaml")) == Settings(top_k=2, adapter="tda")


EXPECTED = [ClassSpec("sofa", ("couch", "settee"), "long, soft"), ClassSpec("tasse à café"), ClassSpec("no")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff# mine\r\nsofa | couch | settee :: long, soft\r\n\r\n  tasse à café \r\nno"),
        ("a.csv", 'name,synonyms,description\nsofa,couch; settee,"long, soft"\ntasse à café,,\nno\n'),
        (
            "a.CSV",
            "My classes;;\n;;\nDescription;Class Name;SYNONYMS\n"
            "long, soft;sofa;couch, settee\n;tasse à café;\n;;\n;no;\n",
        ),
        ("a.yaml", "sofa: {synonyms: [couch, settee], description: 'long, soft'}\ntasse à café:\nno:\n"),
        (
            "a.json",
            '[{"name": "sofa", "synonyms": ["couch", "settee"], "description": "long, soft"},'
            ' "tasse \\u00e0 caf\\u00e9", "no"]',
        ),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert parse_classes([str(tmp_path / name)]) == EXPECTED


def test_presets_repeats_and_prompts():
    assert len(parse_classes(["modelnet40", "Flower Pot", "mug"])) == 41
    assert parse_classes([str(spec) for spec in EXPECTED]) == EXPECTED
    assert prompts_of(EXPECTED[0], ["a {}."]) == ["a sofa.", "a couch.", "a settee.", "a sofa, long, soft."]


def test_unusable_class_lists(tmp_path):
    (tmp_path / "a.csv").write_text("1,chair\n2,table\n")
    for classes, cause in (
        ([f"name {n}" for n in range(5001)], "at most 5000"),
        (["Unknown"], "reserved"),
        ([str(tmp_path / "a.csv")], "add a header"),
    ):
        with pytest.raises(SettingError, match=cause):
            parse_classes(classes)


@given(st.text("=+-@',;\"aé <", min_size=1).map(str.strip).filter(bool))
def test_text_survives_a_table_and_is_never_a_formula(tmp_path, text):
    write_table(tmp_path / "t.csv", ["id", "label"], [[1, text]])
    written = read_text(tmp_path / "t.csv")
    assert written.splitlines()[1][2:].removeprefix('"')[0] not in "=+-@"
    assert find_table(written, {"id": ["id"], "label": ["label"]}, ["label"])[0][1]["label"] == text


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "from uniadapter_ros.cli.parser import build_parser; build_parser().format_help()",
            {"torch", "numpy"},
        ),
        (
            "import numpy, uniadapter_ros as u; u.Classifier('builtin').classify([numpy.random.rand(99, 3)])",
            {"rclpy", "open3d", "transformers", "matplotlib", "rosbags"},
        ),
    ],
)
@pytest.mark.full
def test_heavy_libraries_load_only_when_used(code, absent):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not absent & set(modules.split())
