import numpy as np
import pytest
from support import row_of, shape

from benchmarks.tracking import measure
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.frames import Frame

NAMES = ["chair", "table", "sofa"]


def see(classifier, n, cloud, pose=None):
    predictions = classifier.observe(Frame([cloud], 10**9 + n * 10**8, "map", pose))
    return {p.label: p.id for p in predictions}


def trio(seed, ids=None):
    return row_of([shape(name, seed) for name in NAMES], ids)


def test_stable_upstream_ids_are_kept_and_unchanged_objects_not_encoded_again(make):
    classifier = make()
    for n in range(10):
        assert see(classifier, n, trio(n, [30, 10, 20])) == {"chair": "30", "table": "10", "sofa": "20"}
    assert classifier.counters.counts["encoded"] == 3


def test_ids_stay_with_objects_when_upstream_renumbers_and_the_camera_moves(make):
    classifier, rng, seen = make(), np.random.default_rng(0), []
    for n in range(10):
        cloud, position = trio(n, rng.permutation(3)), np.array([1.5 * n, 0, 0])
        seen.append(
            see(
                classifier, n, Cloud(cloud.xyz - position, None, cloud.ids), Pose(np.eye(3), position, "odom")
            )
        )
    assert all(ids == seen[0] for ids in seen) and sorted(seen[0]) == sorted(NAMES)


def test_new_ids_mean_new_objects_unless_nothing_else_changed(make):
    classifier = make()
    see(classifier, 0, trio(0))
    assert see(classifier, 1, row_of([shape(name) for name in ("stool", "table", "bowl")], [3, 4, 5])) == {
        "stool": "3",
        "table": "4",
        "bowl": "5",
    }
    counting = make()
    assert len({tuple(see(counting, n, trio(n, range(3 * n, 3 * n + 3))).items()) for n in range(4)}) == 1


def test_a_stable_id_carries_a_fast_object(make):
    classifier = make()
    for n in range(5):
        assert see(classifier, n, row_of([shape("chair", n, at=(5 * n, 0, 0))], [7])) == {"chair": "7"}
    assert classifier.counters.counts["encoded"] == 1


@pytest.mark.parametrize("upstream", [False, True])
def test_a_new_object_in_an_old_place_does_not_inherit_the_label(make, upstream):
    classifier, wrap = make(reuse=False), (lambda xyz: row_of([xyz], [4])) if upstream else Cloud
    for n in range(20):
        before = see(classifier, n, wrap(shape("chair", n)))
    after = see(classifier, 20, wrap(shape("table") * 0.7))
    assert list(after) == ["table"] and (after["table"] == before["chair"]) == upstream


def test_a_passing_occlusion_changes_neither_label_nor_id(make):
    classifier, chair = make(reuse=False), shape("chair", count=4000)
    seen = [see(classifier, n, Cloud(chair[chair[:, 2] < 0.5] if n == 8 else chair)) for n in range(11)]
    assert all(ids == {"chair": "0"} for ids in seen)


def test_a_fragment_keeps_its_objects_id_and_label(make):
    classifier, chair = make(), shape("chair", count=9000)
    seen = [see(classifier, n, Cloud(chair[chair[:, 2] > 0.8] if 2 < n < 9 else chair)) for n in range(11)]
    assert all(ids == {"chair": "0"} for ids in seen)


def test_tracks_save_work_and_flicker_under_a_moving_camera():
    (calls, changes, _, accuracy), (all_calls, all_changes, _, plain) = measure(60).values()
    assert 5 * calls <= all_calls and 3 * changes <= all_changes and accuracy >= plain - 1


def test_the_budget_serves_new_objects_first(make):
    classifier = make(encode_budget=2, reuse=False)
    assert sorted(see(classifier, 0, trio(0))) == ["chair", "table", "unknown"]
    assert sorted(see(classifier, 1, trio(1))) == sorted(NAMES)
    assert classifier.counters.counts["encoded"] == 4


def test_time_running_back_restarts_tracks_and_keeps_the_cache(make):
    classifier = make()
    first = see(classifier, 50, Cloud(shape("chair")))
    assert see(classifier, 0, Cloud(shape("chair"))) != first
    assert classifier.recognizer.lead.learned().states["robust"].rows["counts"].sum() == 2
    assert (
        len({classifier.observe(Frame([Cloud(shape("chair", n))], 0, "map"))[0].id for n in range(30)}) == 1
    )


def test_teaching_and_new_classes_hold_from_the_next_frame(make):
    classifier = make()
    see(classifier, 0, trio(0))
    classifier.teach(shape("chair", 9), "throne")
    classifier.update(classes=["table", "couch | sofa"])
    assert see(classifier, 1, trio(1)) == {"throne": "0", "table": "1", "couch": "2"}
