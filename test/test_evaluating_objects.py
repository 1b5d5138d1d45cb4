"""What `evaluate` says about physical objects and the object memory."""

import csv
import pickle

import pytest
from support import command, failure
from tours import CLASSES, tour

from uniadapter_ros.cli import main
from uniadapter_ros.evaluation.census import Visit
from uniadapter_ros.evaluation.identity import Identities
from uniadapter_ros.inputs.recording import write_bag

BY_TOPIC = "--truth", "/boxes"
BY_FIELDS = "--truth-field", "kind", "--instance-field", "thing"


@pytest.fixture
def arguments(tmp_path):
    def with_bag(**how):
        write_bag(tmp_path / "bag", tour(**how))
        options = "--encoder=builtin", "--methods=none", f"--classes={CLASSES}"
        return "evaluate", str(tmp_path / "bag"), "-o", str(tmp_path), *options

    return with_bag


def figures(results, *keys):
    return [results["methods"]["robust"]["physical_objects"][key] for key in keys]


@pytest.mark.parametrize("truth", [BY_TOPIC, BY_FIELDS])
def test_objects_keep_their_ids_on_a_second_visit(arguments, capsys, truth):
    results = command(capsys, *arguments(), *truth)
    assert figures(results, "count", "remembered", "right", "returns", "returns_recognised") == [3] * 5
    assert figures(results, "ids_an_object", "later_ids_an_object", "shared_ids") == [1, 1, 0]
    assert [each["sightings"] for each in results["physical_objects"]] == [6, 6, 6]


@pytest.mark.full
def test_without_the_memory_a_second_visit_gives_new_ids(arguments, capsys):
    results = command(capsys, *arguments(), *BY_TOPIC, "--remember=false", "--track-ids=position")
    assert figures(results, "ids_an_object", "returns_recognised", "remembered") == [2, 0, None]


@pytest.mark.full
def test_each_object_is_listed_everywhere(arguments, capsys, tmp_path):
    assert main([*arguments(names=["chair", "sofa", "<piano>"]), *BY_TOPIC]) == 0
    for text in capsys.readouterr().out, (tmp_path / "report.html").read_text():
        assert "50.0% (1 of 2)" in text and "0.0% (0 of 6)" in text and "1.00 (3 for 3)" in text
    rows = csv.DictReader((tmp_path / "object_results.csv").read_text("utf-8-sig").splitlines())
    assert {(row["object"], row["label"], row["accuracy"]) for row in rows} == {
        ("0", "chair", "100.0"),
        ("1", "table", "0.0"),
        ("2", "chair", ""),
    }


@pytest.mark.parametrize(
    "true_id",
    [
        lambda item, frame, visit: (item + frame) % 3,
        lambda item, frame, visit: 2 - item if frame % 2 else item,
        lambda item, frame, visit: item + 3 * frame,
        lambda item, frame, visit: item + 3 * visit,
    ],
    ids=["shuffled", "swapped within a class", "new in every frame", "new on every visit"],
)
@pytest.mark.full
def test_truth_ids_that_do_not_hold_give_no_figures(arguments, capsys, true_id):
    results = command(capsys, *arguments(true_id=true_id), *BY_TOPIC)
    assert "may not stay with them" in str(results["problems"])
    assert results["methods"]["robust"]["physical_objects"] is None and not results["physical_objects"]
    assert results["rows"][0]["accuracy"] == 100


@pytest.mark.full
def test_the_clouds_own_shuffled_ids_are_no_instances(arguments, capsys):
    run = *arguments(), "--instance-field"
    assert "may not stay with" in str(command(capsys, *run, "instance_id")["problems"])
    assert figures(command(capsys, *run, "thing"), "count", "accuracy") == [3, None]
    assert "no numeric field 'nothing'" in failure(capsys, *run, "nothing")


@pytest.mark.full
def test_no_truth_and_then_a_table_with_instances(arguments, capsys, tmp_path):
    run = arguments()
    assert command(capsys, *run)["methods"]["robust"]["remembered"] == {"chair": 2, "table": 1}
    table = tmp_path / "predictions.csv"
    assert not command(capsys, *run, "--truth", table)["physical_objects"]  # its `id` is upstream's
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    for header, cells in (
        ("frame,object,Instance,label", "{frame},{object},at {side},{label}"),
        ("stamp,id,object,label", "{stamp},{id},at {side},{label}"),
    ):
        lines = [cells.format(side=round(float(row["y"])), **row) for row in rows]
        (tmp_path / "truth.csv").write_text("\n".join([header, *lines]))
        results = command(capsys, *run, "--truth", tmp_path / "truth.csv")
        assert {each["object"] for each in results["physical_objects"]} == {"at -1", "at 0", "at 1"}


def test_the_tally_counts_shared_ids_and_does_not_grow():
    identities = Identities(["mug", "bowl"])
    sizes = []
    for _ in range(2):
        for _ in range(500):
            identities.add("a", "mug", "1", "mug", Visit())
            identities.add("a", "mug", "2", "bowl", Visit(later=True))
            identities.add("b", "Bowl", "2", "bowl", Visit())
        sizes.append(len(pickle.dumps(identities)))
    summary = identities.summary({"2": "bowl", "9": "mug"})
    assert sizes[0] == sizes[1]
    keys = "ids_an_object", "later_ids_an_object", "shared_ids", "accuracy", "remembered_with_truth"
    assert [summary[key] for key in keys] == [1.5, 1, 50, 50, 1]
