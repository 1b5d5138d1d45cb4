"""The verdict of `evaluate`, the statistics behind it, and its report."""

import csv
import re
from collections import Counter

import numpy as np
import pytest
from support import class_folders, command, shape
from tours import CLASSES, tour

from uniadapter_ros.cli import main
from uniadapter_ros.evaluation import noise
from uniadapter_ros.evaluation.advice import advice
from uniadapter_ros.evaluation.confusion import matrix, per_class
from uniadapter_ros.evaluation.noise import Groups
from uniadapter_ros.inputs.recording import write_bag
from uniadapter_ros.settings import Settings
from uniadapter_ros.settings.file import read_parameters

QUICK = "--encoder=builtin", "--methods=none"


def groups(right, sightings):
    """From each object's number of right answers, and of all."""
    tally = Groups()
    for number, (hits, count) in enumerate(np.broadcast(right, sightings)):
        for sighting in range(count):
            tally.add(number, sighting < hits)
    return tally


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    ("before", "after", "sightings", "finding"),
    [
        ([0] * 3, [500] * 3, 500, noise.TOO_FEW),
        ([0] * 30, [500] * 2 + [0] * 28, 500, noise.TOO_FEW),
        ([0] * 4 + [50] * 26, [50] * 4 + [0] * 3 + [50] * 23, 50, noise.WITHIN_NOISE),
        ([5] * 30, [5] * 30, 10, noise.UNCHANGED),
        ([5] * 30, [8] * 12 + [4] + [5] * 17, 10, noise.HELPED),
        ([8] * 12 + [4] + [5] * 17, [5] * 30, 10, noise.HURT),
    ],
)
def test_objects_are_the_samples_however_often_they_are_seen(before, after, sightings, finding):
    assert groups(after, sightings).change_over(groups(before, sightings))["finding"] == finding


def test_luck_is_seldom_called_a_change_and_intervals_cover_the_truth():
    rng = np.random.default_rng(0)
    claims = []
    covered = []
    for _ in range(200):
        sightings = rng.geometric(0.1, 25)
        one, other = (groups(sightings * (rng.random(25) < 0.7), sightings) for _ in range(2))
        claims.append(one.change_over(other)["finding"] in (noise.HELPED, noise.HURT))
        low, high = one.accuracy()["interval"]
        covered.append(low <= 70 <= high)
    assert np.mean(claims) <= 0.06 and np.mean(covered) >= 0.9
    assert groups([100] * 10, 100).accuracy()["interval"][0] < 80


def test_precision_counts_objects_outside_the_classes():
    confusion = Counter({("mug", "mug"): 3, ("mug", "unknown"): 1, (None, "mug"): 2, ("bowl", "mug"): 1})
    figures = [(each["class"], each["recall"], each["precision"]) for each in per_class(confusion)]
    assert figures == [("bowl", 0, None), ("mug", 75, 50)]
    assert matrix(confusion).labels == ["bowl", "mug", "unknown"]
    assert [row.counts for row in matrix(confusion).rows] == [[0, 1, 0], [0, 3, 1], [0, 2, 0]]


@pytest.mark.parametrize(("classes", "shown"), [(40, 40), (1000, 30)])
def test_a_matrix_keeps_the_commonest_mistakes_and_each_rows_total(classes, shown):
    confusion = Counter({(f"c{n}", f"c{(n + 7) % classes}"): n + 1 for n in range(classes)})
    found = matrix(confusion)
    assert len(found.rows) == shown and found.left_out == classes - shown
    assert {row.truth: sum(row.counts) for row in found.rows}[f"c{classes - 1}"] == classes
    assert all(sum(row.counts) == int(row.truth[1:]) + 1 for row in found.rows)


@pytest.mark.parametrize(
    ("finding", "count", "adapter", "temperature"),
    [(noise.HURT, 50, "none", 2.0), (noise.HELPED, 50, "robust", 3.0), (noise.TOO_FEW, 8, "robust", 1.0)],
)
@pytest.mark.parametrize("classes", [["no", "1e3", 'a "b": #c', "tasse à café | cup"], []])
def test_the_suggested_parameter_file_reads_back(tmp_path, finding, count, adapter, temperature, classes):
    def facts(temperature):
        return {
            "overall": {"groups": count, "groups_with_mistakes": 6},
            "over_none": {"finding": finding},
            "fitted": {"temperature": temperature, "min_confidence": 0.5, "precision": 0.9, "coverage": 0.5},
        }

    methods = {"none": facts(2.0), "robust": facts(3.0)}
    results = {"adapter": "robust", "frames": 1, "grouped_by": "track", "methods": methods}
    given = {"classes": classes, "segment": "true", "track_timeout": "5"}
    (tmp_path / "robot.yaml").write_text(advice(results, given)["parameter_file"], "utf-8")
    expected = Settings().updated({**given, "adapter": adapter, "temperature": temperature})
    assert Settings().updated(read_parameters(tmp_path / "robot.yaml")) == expected


def test_a_bags_mistakes_can_be_found_and_text_stays_text(tmp_path, capsys):
    odd = "=<i>$x^$"
    records = tour(names=["chair", odd, "\x1b[2J<script>"])
    write_bag(tmp_path / "bag", records)
    options = "--truth=/boxes", f"--classes=chair,table,{odd} | sofa", "-o", str(tmp_path)
    assert main(["evaluate", str(tmp_path / "bag"), *QUICK, *options]) == 0
    printed = capsys.readouterr().out
    page = (tmp_path / "report.html").read_text()
    mistakes = rows_of(tmp_path / "mistakes.csv")
    assert [(row["truth"], row["label"], row["true_id"]) for row in mistakes] == [
        (f"'{odd}", "table", "1")
    ] * 6
    predictions = rows_of(tmp_path / "predictions.csv")
    assert all({key: row[key] for key in predictions[0]} in predictions for row in mistakes)
    worst = max(mistakes, key=lambda row: float(row["confidence"]))
    stamp, id = re.search(r"stamp ([\d.]+).*?id (\d+) in the input", page, re.S).groups()
    assert (stamp, id, worst["confidence"]) in [
        (row["stamp"], row["id"], row["confidence"]) for row in mistakes
    ]
    for text in printed, page:
        assert "Poor on this data: 50.0% (6 of 12)" in text and "Too few to tell" in text
        assert "ros__parameters" in text
    assert "\x1b" not in printed and "<script>" not in page and "<i>" not in page
    assert page.index("Verdict") < page.index("The scene from above") < page.index("<table")
    words = re.sub(r"<img.*?>", "", page)
    assert not re.search(r"\b(stream|gate|worst cell|stranger)", words, re.I)


@pytest.mark.parametrize(("options", "grouping"), [((), "track"), (("--tracking=false",), "class")])
@pytest.mark.full
def test_without_true_objects_sightings_are_still_no_samples(tmp_path, capsys, options, grouping):
    write_bag(tmp_path / "bag", tour())
    run = "evaluate", tmp_path / "bag", *QUICK, f"--classes={CLASSES}", "-o", tmp_path
    results = command(capsys, *run, "--truth-field=kind", *options)
    overall = results["methods"]["robust"]["overall"]
    assert results["grouped_by"] == grouping and overall["answers"] == 18 and overall["groups"] <= 3


def test_a_data_sets_mistakes_name_their_file_or_index(tmp_path, capsys):
    folder = class_folders(tmp_path / "set", ["chair", "table"], 2)
    np.save(folder / "table/odd.npy", shape("chair"))
    points = [shape(name, count=500)[:400] for name in ("chair", "chair", "chair", "table")]
    arrays = {"labels": [0, 0, 1, 1], "class_names": ["chair", "table"], "instance": [0, 0, 1, 2]}
    np.savez(tmp_path / "set.npz", points=points, **arrays)
    for source, where, samples in (folder, ("table/odd.npy", ""), 5), (tmp_path / "set.npz", ("", "2"), 3):
        results = command(capsys, "evaluate", source, *QUICK, "--seeds=2", "-o", tmp_path / "out")
        assert [(row["file"], row["index"]) for row in rows_of(tmp_path / "out/mistakes.csv")] == [where] * 2
        assert results["methods"]["robust"]["overall"]["groups"] == samples
