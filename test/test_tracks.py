import numpy as np
import pytest
from scenes import box, coloured, random_scene, teach_parts, with_leak
from scipy.spatial.transform import Rotation
from support import row_of, shape

from benchmarks.tracking import measure
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs.bags import CLOUD, Bag
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.transforms import TransformTree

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
    assert classifier.counters.counts["encoded"] <= 5  # sampling alone may look like a change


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
    classifier = make(remember=False)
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


@pytest.mark.full
def test_tracks_save_work_and_flicker_under_a_moving_camera():
    (calls, changes, _, accuracy), (all_calls, all_changes, _, plain) = measure(200).values()
    assert 5 * calls <= all_calls and 3 * changes <= all_changes and accuracy >= plain + 2


def test_the_budget_serves_new_objects_first(make):
    classifier = make(encode_budget=2, reuse=False)
    assert sorted(see(classifier, 0, trio(0))) == ["chair", "table", "unknown"]
    assert sorted(see(classifier, 1, trio(1))) == sorted(NAMES)
    assert classifier.counters.counts["encoded"] == 4


def test_time_running_back_restarts_tracks_and_keeps_the_cache(make):
    classifier = make(remember=False)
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


def watch(classifier, seconds, *clouds, frame="map", pose=None):
    clouds = [cloud if isinstance(cloud, Cloud) else Cloud(cloud) for cloud in clouds]
    return classifier.observe(Frame(clouds, round(seconds * 1e9), frame, pose))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.full) for n in range(4, 40))]
)
def test_tracking_is_never_worse_than_no_tracking(make, seed):
    """Wherever a frame alone is plain, its track agrees. Adapting would depend on what is encoded."""
    tracked, untracked = (teach_parts(make(tracking=on, adapter="none")) for on in (True, False))
    plain = 0
    for frame, names in random_scene(seed):
        predictions = tracked.observe(frame)
        assert len({p.id for p in predictions}) == len(names)
        for ours, alone, name in zip(predictions, untracked.observe(frame), names, strict=True):
            if alone.label == name and alone.confidence > 0.8:
                plain += 1
                assert ours.label == name
    assert plain > 60


@pytest.mark.full
def test_tracking_gains_over_random_scenes_under_the_default_adapter(make):
    right = {True: 0, False: 0}
    for seed in range(100, 120):
        for on in right:
            classifier = teach_parts(make(tracking=on))
            for frame, names in random_scene(seed):
                right[on] += sum(
                    p.label == name for p, name in zip(classifier.observe(frame), names, strict=True)
                )
    assert right[True] >= right[False]


@pytest.mark.parametrize(
    ("period", "apart", "ids"), [(100, 0, None), (0.1, 0, None), (0.1, 3, [7] * 20), (0.1, 0, range(20))]
)
@pytest.mark.parametrize("longer", [(0.22, 0.22, 0.22), (0.22, 0.2, 0.2)])
def test_taught_parts_of_nearly_one_size_are_told_apart(make, period, apart, ids, longer):
    classifier, sides = make(), {"small": (0.2, 0.2, 0.2), "large": longer}
    for name, own in sides.items():
        classifier.teach(box(own), name)
    alone = make(tracking=False)
    alone.restore(classifier.snapshot())
    for n, name in enumerate(list(sides) * 10):
        xyz = box(sides[name], n + 1) + np.array([apart * (n % 2), 0, 0])
        cloud = Cloud(xyz, None, None if ids is None else np.full(len(xyz), ids[n]))
        (ours,), (theirs,) = (watch(each, 1 + n * period, cloud) for each in (classifier, alone))
        assert ours.label == name or theirs.label != name


def test_colour_alone_shows_that_a_part_was_swapped(make):
    classifier = teach_parts(make())
    for n, (name, colour) in enumerate([("red case", (0.8, 0.1, 0.1)), ("blue case", (0.1, 0.1, 0.8))] * 3):
        assert (
            watch(classifier, 1 + n / 10, Cloud.from_array(coloured(box((0.3, 0.1, 0.2), n), colour)))[
                0
            ].label
            == name
        )


@pytest.mark.parametrize(("timeout", "same"), [(2, False), (60, True)])
def test_track_timeout(make, timeout, same):
    classifier = make(track_timeout=timeout, remember=False)
    (first,) = watch(classifier, 1, shape("chair"))
    watch(classifier, 2, shape("table", at=(9, 0, 0)))
    assert (watch(classifier, 11, shape("chair", 1))[0].id == first.id) == same


def test_after_a_pause_an_object_is_judged_afresh_and_keeps_its_id_if_it_is_the_same(make):
    classifier, chair = make(), shape("chair", count=4000)
    ids = [watch(classifier, 10 * n, shape("chair", n))[0].id for n in range(1, 4)]
    assert len(set(ids)) == 1 and classifier.counters.counts["encoded"] == 3
    for n in range(5):
        watch(classifier, 31 + n / 10, chair)
    lower_half = chair[chair[:, 2] < 0.5]
    (after,) = watch(classifier, 50, lower_half)
    assert after.id != ids[0] and after.label == make().classify([lower_half])[0].label != "chair"


@pytest.mark.parametrize("attached", [False, True])
@pytest.mark.parametrize("leaky", [{0}, {3}, {0, 1, 2}, {3, 4, 5, 6, 7}])
def test_a_label_is_right_again_as_soon_as_a_leak_ends(make, leaky, attached):
    classifier, rng = make(), np.random.default_rng(0)
    for n in range(12):
        xyz = with_leak(shape("chair", n), rng, attached) if n in leaky else shape("chair", n)
        assert watch(classifier, 1 + n / 10, xyz)[0].label == "chair" or n in leaky


def test_the_bag_with_one_leaky_frame(make, shared):
    classifier, bag, tree = make(), Bag(shared / "cases/bags/one_leaky_frame"), TransformTree()
    moments = bag.moments(bag.topic_of(CLOUD, None, ""), classifier.settings)
    named = [classifier.observe(moment.read(tree, classifier.settings)[0])[0] for moment in moments]
    del named[3]
    assert len(named) == 39 and {(p.label, p.id) for p in named} == {("chair", named[0].id)}


@pytest.mark.parametrize("change", ["teach", "reset", "load", "classes", "other classes", "adapter"])
def test_labels_stand_through_a_change_with_nothing_encoded_again(make, tmp_path, change):
    classifier, cloud = make(encode_budget=1), trio(0)
    for n in range(3):
        before = see(classifier, n, cloud)
    classifier.save(tmp_path / "a")
    {
        "teach": lambda: classifier.teach(shape("vase"), "urn"),
        "reset": classifier.reset,
        "load": lambda: classifier.load(tmp_path / "a"),
        "classes": lambda: classifier.update(classes="indoor"),
        "other classes": lambda: classifier.update(classes="furniture"),
        "adapter": lambda: classifier.update(adapter="uni-adapter"),
    }[change]()
    assert see(classifier, 3, cloud) == before and sorted(before) == sorted(NAMES)
    assert classifier.counters.counts["encoded"] == 3


@pytest.mark.parametrize("fixed", ["odom", None])
@pytest.mark.parametrize("lag", [0, 0.07, 500])
def test_two_cameras_on_one_topic_keep_their_ids(make, fixed, lag):
    classifier, seen = make(), {"a": set(), "b": set()}
    for n in range(10):
        for camera, position, late in ("a", [0, -5, 0], 0), ("b", [4, 5, 0], lag):
            cloud = (
                trio(n)
                if camera == "a"
                else row_of([shape("chair", n), shape("lamp", n, at=(0, 6, 0))], [1, 0])
            )
            pose = fixed and Pose(np.eye(3), position, fixed)
            moved = Cloud(cloud.xyz - position, None, cloud.ids)
            predictions = watch(classifier, 1000 + n / 10 - late, moved, frame=camera, pose=pose)
            seen[camera] |= {(p.label, p.id) for p in predictions}
    assert (len(seen["a"]), len(seen["b"])) == (3, 2)
    # In one fixed frame, the chair that both see is one object.
    assert len({id for _, id in seen["a"] | seen["b"]}) == (4 if fixed else 5)


@pytest.mark.parametrize("fallback", [None, "base_link"])
def test_ids_and_labels_outlast_a_stamp_that_steps_back_and_a_missing_transform(make, fallback):
    classifier, seen = make(), set()
    pose = Pose(Rotation.from_euler("xz", [-2.2, 1]).as_matrix(), [30, 20, 1], "odom")
    local = Pose(Rotation.from_euler("x", -2.2).as_matrix(), [0, 0, 1], "base_link")
    for n, seconds in enumerate([1.0, 1.1, 1.099, 1.2, 1.3, 1.4]):
        clouds = [
            (shape(name, n, at=(33 + 3 * k, 20, 0)) - pose.translation) @ pose.rotation
            for k, name in enumerate(NAMES)
        ]
        now = (fallback and local) if n == 3 else pose
        seen |= {(p.label, p.id) for p in watch(classifier, seconds, *clouds, frame="camera", pose=now)}
    assert sorted(label for label, _ in seen) == sorted(NAMES)


@pytest.mark.parametrize(
    ("mode", "ids"), [("upstream", ["2", "1"]), ("position", ["0", "1"]), ("auto", ["1", "2"])]
)
def test_track_ids(make, mode, ids):
    """Two like chairs whose upstream ids change places."""
    classifier, chairs = make(track_ids=mode), [shape("chair"), shape("chair", 1)]
    watch(classifier, 1, row_of(chairs, [1, 2]))
    after = sorted(watch(classifier, 1.1, row_of(chairs, [2, 1])), key=lambda p: p.box.centre[0])
    assert [p.id for p in after] == ids


def test_with_tracking_off_the_rest_of_a_burst_is_numbered_on(make):
    classifier = make(tracking=False)
    parts = [Frame([Cloud(shape(name))], 10**9, "map", None, n > 0) for n, name in enumerate(NAMES)]
    assert [classifier.observe(frame)[0].id for frame in [*parts, parts[0]]] == ["0", "1", "2", "0"]
