"""The object memory and its search, in Python."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import box
from scipy.spatial.transform import Rotation
from support import shape
from views import Camera, Item, bracket

from benchmarks.memory import INDOOR, two_laps
from benchmarks.walks import Room, Walk
from uniadapter_ros import Classifier, Cloud, Frame, Pose, UniAdapterError
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache import object_layout
from uniadapter_ros.cache.merge import merge
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.memory.query import Query
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import storage

RED, BLUE = (0.8, 0.1, 0.1), (0.1, 0.2, 0.8)
CHAIR = Item("chair", (3, -0.8, 0))
TABLE = Item("table", (3, 0.8, 0))
SOFA = Item("sofa", (-4, 0, 0))
ROOM = [CHAIR, TABLE, SOFA]


def places(classifier):
    return {p.label: p.box.centre[:2].round(1).tolist() for p in classifier.objects()}


def toured(classifier, **options):
    """A camera that has looked at the chair and the table, then for a while at the sofa behind it."""
    camera = Camera(classifier, **options)
    camera.ids = camera.look(ROOM, frames=2)
    camera.heading = np.pi
    camera.seconds += 5
    camera.ids |= camera.look(ROOM, frames=6, period=0.5)
    camera.seconds += 5
    return camera


def test_objects_out_of_view_are_listed_and_take_their_ids_back_from_another_side(make):
    classifier = make()
    camera = toured(classifier)
    assert {p.label: p.id for p in classifier.objects()} == camera.ids and len(camera.ids) == 3
    assert np.allclose([places(classifier)[item.name] for item in ROOM], [i.at[:2] for i in ROOM], atol=0.2)
    camera.place, camera.heading = (5.5, 2.5), np.radians(225)
    assert set(camera.look([CHAIR, TABLE]).values()) == {camera.ids["chair"], camera.ids["table"]}
    assert len(classifier.objects()) == 3


@pytest.mark.parametrize("place", [(0, 0), (0.5, 1.2)])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Item("chair", (3, 0, 0)), Item("table", (3, 0, 0))),
        (Item("bottle", (1.5, 0, 0.7)), Item("mug", (1.5, 0, 0.7))),
        (Item("mug", (1.5, 0, 0.7)), Item("bowl", (1.5, 0, 0.7))),
        (Item("mug", (1.5, 0, 0.7), RED), Item("mug", (1.5, 0, 0.7), BLUE)),
    ],
)
def test_another_object_in_the_same_place_is_a_new_one(make, old, new, place):
    classifier = make(classes=["chair", "table", "bottle", "mug", "bowl"])
    camera = Camera(classifier)
    (before,) = camera.look([old], frames=3).values()
    camera.seconds += 60
    camera.place = place
    camera.heading = np.arctan2(-place[1], new.at[0] - place[0])
    after = camera.look([new], frames=3)
    assert list(after) == [new.name] and after[new.name] != before
    assert [(p.id, p.label) for p in classifier.objects()] == [(after[new.name], new.name)]


@pytest.mark.parametrize("background", [False, True])
def test_an_object_that_is_seen_to_be_gone_is_dropped_and_may_come_back(make, background):
    classifier = make()
    camera = toured(classifier, background=background)
    camera.heading = 0
    camera.look([TABLE, SOFA], frames=12, period=0.25)
    assert sorted(places(classifier)) == ["sofa", "table"]
    assert camera.look(ROOM)["chair"] == camera.ids["chair"] and "chair" in places(classifier)


def test_an_object_that_is_hidden_or_behind_a_wall_that_is_not_sent_stays(make):
    classifier = make()
    camera = toured(classifier)
    camera.heading = 0
    screen = Item("screen", (1.5, 0, 0), points=box((0.05, 2.5, 2), count=6000))
    camera.look([screen, *ROOM], frames=12, period=0.5)
    camera.place = (-2, 0)
    camera.look([], frames=12, period=0.5)
    assert {"chair", "table"} <= places(classifier).keys()


def test_a_moved_object_is_updated_if_it_was_watched_and_replaced_if_not(make):
    classifier = make()
    camera = Camera(classifier)
    ids = {camera.look([replace(CHAIR, at=(3, y, 0))])["chair"] for y in np.arange(-0.8, 0.85, 0.1)}
    assert len(ids) == 1 and places(classifier)["chair"][1] == pytest.approx(0.8, abs=0.11)
    camera.seconds += 60
    camera.look([CHAIR], frames=12, period=0.25)
    (chair,) = classifier.objects()
    assert chair.box.centre[1] == pytest.approx(-0.8, abs=0.1)


@pytest.mark.parametrize("frame", ["odom", "map"])
def test_a_jump_of_the_frame_takes_the_objects_along(make, frame):
    classifier = make()
    camera = toured(classifier, frame=frame)
    camera.look(ROOM, frames=3)
    camera.offset = Pose(Rotation.from_euler("z", 0.4).as_matrix(), [1.6, 1.6, 0], frame)
    assert camera.look(ROOM, frames=3) == {"sofa": camera.ids["sofa"]}
    camera.seconds += 5
    camera.heading = 0
    assert camera.look(ROOM).items() <= camera.ids.items()
    expected = [camera.offset.apply(np.array(item.at))[:2] for item in ROOM]
    assert np.allclose([places(classifier)[item.name] for item in ROOM], expected, atol=0.2)
    assert len(classifier.objects()) == 3


def test_a_looping_bag_gives_the_same_ids_each_time(make):
    classifier = make()
    laps = [toured(classifier).ids for _ in range(3)]
    assert laps[0] == laps[1] == laps[2] and len(classifier.objects()) == 3


@pytest.mark.parametrize("frame", [None, "base_link"])
def test_frames_with_no_fixed_frame_leave_the_memory_alone(make, frame):
    classifier = make()
    camera = toured(classifier)
    before = places(classifier)
    camera.frame = frame
    ids = camera.look([Item("lamp", (-3, 0, 0))], frames=8, period=0.5)
    assert places(classifier) == before and not set(ids.values()) & set(camera.ids.values())


def test_a_pose_that_is_out_of_date_leaves_the_memory_alone(make):
    classifier = make()
    camera = toured(classifier)
    before = places(classifier)
    late = replace(camera.pose(), translation=np.array([1, 1, 1.2]), exact=False)
    classifier.observe(Frame([camera.cloud(ROOM)], round(camera.seconds * 1e9), "optical", late))
    assert places(classifier) == before and len(classifier.objects()) == 3


def test_what_was_seen_in_odom_moves_into_the_map_when_the_robot_is_localised(make):
    classifier = make()
    camera = toured(classifier, frame="odom")
    assert classifier.snapshot().objects == ()
    camera.into_map = Pose(np.eye(3), [10, 0, 0], "map")
    camera.look(ROOM)
    assert places(classifier)["chair"][0] == pytest.approx(13, abs=0.15) and classifier.memory.frame == "map"
    camera.into_map = None  # the localiser is silent for a while
    camera.heading = 0
    assert camera.look(ROOM).items() <= camera.ids.items() and len(classifier.snapshot().objects) == 3


@pytest.mark.parametrize(("frame", "kept"), [("map", 3), ("robot1/map", 3), ("odom", 0)])
def test_objects_of_a_lasting_frame_outlive_a_restart(make, tmp_path, frame, kept):
    first, second = make(), make()
    camera = toured(first, frame=frame)
    first.save(tmp_path / "a.cache")
    second.load(tmp_path / "a.cache")
    assert len(second.objects()) == kept
    if kept:
        assert places(second) == places(first)
        later = Camera(second, frame=frame).look([CHAIR, TABLE, Item("lamp", (4.5, 0, 0))])
        assert (later["chair"], later["table"]) == (camera.ids["chair"], camera.ids["table"])
        assert len({p.id for p in second.objects()}) == 4


def test_the_store_saves_objects_keeps_them_through_a_reset_and_copies_them_before_clearing(make, tmp_path):
    path = tmp_path / "a.cache"
    classifier = make(cache_path=str(path))
    store = CacheStore(classifier, "/node")
    toured(classifier)
    store.reset()
    store.undo_reset()
    with store.teaching():
        classifier.teach(shape("vase"), "urn")
    assert len(classifier.objects()) == len(cache_file.read(path).objects) == 3
    store.clear_objects()
    store.close()
    assert classifier.objects() == [] and cache_file.read(path).objects == ()
    (copy_,) = tmp_path.glob("*before-clear*")
    classifier.load(copy_)
    assert len(classifier.objects()) == 3


def test_merging_caches_keeps_each_object_once_under_an_id_of_its_own(make):
    ours, theirs = make(), make()
    Camera(ours).look([CHAIR, TABLE])
    Camera(theirs).look([TABLE, Item("lamp", (4.5, -1.8, 0))])
    merged = merge([ours.snapshot(), theirs.snapshot()], 30).objects
    assert len({each.id for each in merged}) == len(merged) == 3


@pytest.fixture(scope="module")
def stored(encoder, tmp_path_factory):
    classifier, path = Classifier(encoder), tmp_path_factory.mktemp("objects") / "a.cache"
    toured(classifier)
    classifier.save(path)
    return classifier.snapshot().objects, *storage.read(path, "cache")


def test_objects_are_read_as_they_were_written(stored):
    objects, header, arrays = stored
    again = object_layout.pack(object_layout.unpack(header["objects"], arrays))
    entries, written = object_layout.pack(objects)
    assert again[0] == entries and all(np.array_equal(again[1][name], written[name]) for name in written)


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, arrays: header["objects"][0].update(id=7),
        lambda header, arrays: header["objects"][0].update(surfaces=[]),
        lambda header, arrays: header["objects"][0]["surfaces"][0].update(points=10**6),
        lambda header, arrays: arrays.pop("objects/scales"),
        lambda header, arrays: arrays["objects/xyz"].fill(np.nan),
        lambda header, arrays: arrays["objects/scales"].fill(0),
    ],
)
def test_damaged_objects_are_refused(stored, tmp_path, damage):
    header, arrays = copy.deepcopy(stored[1:])
    damage(header, arrays)
    storage.write(tmp_path / "a.cache", "cache", header, arrays)
    with pytest.raises(UniAdapterError, match="damaged"):
        cache_file.read(tmp_path / "a.cache")


def test_beyond_the_limit_the_longest_unseen_are_forgotten(make):
    classifier = make(max_remembered=2)
    camera = Camera(classifier)
    for items in [CHAIR, TABLE], [TABLE]:
        camera.look(items)
    camera.heading = np.pi
    camera.look([SOFA])
    assert sorted(places(classifier)) == ["sofa", "table"]


def test_labels_follow_the_classes_and_what_is_taught(make):
    classifier = make()
    camera = toured(classifier)
    classifier.update(classes=["seat | chair", "table", "couch | sofa"])
    assert sorted(places(classifier)) == ["couch", "seat", "table"]
    classifier.teach_id(camera.ids["table"], "work bench")
    assert sorted(places(classifier)) == ["couch", "seat", "work bench"]
    assert classifier.search("work_bench")[0].id == camera.ids["table"]


def test_with_remember_off_nothing_is(make):
    classifier = make(remember=False)
    toured(classifier)
    assert classifier.objects() == classifier.search("chair") == []


def test_upstreams_ids_decide_if_the_user_says_so(make):
    classifier = make(track_ids="upstream")
    for seconds, id, x in (1, 7, 0), (20, 7, 5), (40, 8, 5):
        cloud = Cloud(shape("chair", at=(x, 0, 0)), None, np.full(1500, id))
        assert classifier.observe(Frame([cloud], seconds * 10**9, "map"))[0].id == str(id)
        ((remembered),) = classifier.objects()
        assert (remembered.id, round(remembered.box.centre[0])) == (str(id), x)


def test_search_by_name_kind_and_colour(make):
    classifier = make(classes=["mug", "bottle", "chair"])
    items = {
        "blue mug": Item("mug", (1.5, -0.3, 0.7), BLUE),
        "red mug": Item("mug", (1.5, 0, 0.7), RED),
        "red bottle": Item("bottle", (1.5, 0.3, 0.7), RED),
        "chair": Item("chair", (3.5, 1.5, 0)),
    }
    Camera(classifier).look(items.values())

    def found(text):
        centres = [p.box.centre for p in classifier.search(text)]
        return [min(items, key=lambda name: np.linalg.norm(items[name].at - centre)) for centre in centres]

    assert found("red mug")[0] == found("Where is my RED  mug?")[0] == "red mug"
    assert found("blue mug")[0] == "blue mug" and set(found("mugs")[:2]) == {"red mug", "blue mug"}
    assert set(found("something red")) == {"red mug", "red bottle"}
    assert found("furniture")[0] == "chair" and found("car") == []
    matches = [p.match for p in classifier.search("mug", limit=2)]
    assert matches == sorted(matches, reverse=True) and len(matches) == 2
    with pytest.raises(UniAdapterError, match="1 to 200 characters"):
        classifier.search(" ")


def test_search_for_a_name_that_is_not_listed(make):
    classifier = make(classes=["chair"])
    camera = Camera(classifier)
    camera.look([CHAIR, TABLE, Item("lamp", (4.5, 0, 0))])
    for item in TABLE, Item("lamp", (4.5, 0, 0)):
        best = classifier.search(item.name)[0]
        assert np.linalg.norm(best.box.centre[:2] - item.at[:2]) < 0.2
    assert classifier.classes == ["chair"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("orange", Query("orange")),
        ("the orange cup", Query("cup", ("orange",))),
        ("a green orange", Query("orange", ("green",))),
        ("black and white box", Query("box", ("black", "white"))),
        ("Red_Case", Query("red case")),
        ("anything", Query("")),
    ],
)
def test_words_are_taken_apart(text, query):
    assert Query.of(text, ["red case"]) == query


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.01, 30), st.floats(-1e6, 1e6), st.floats(0, 2))
def test_joined_surfaces_stay_within_their_limit_and_on_their_points(scale, far, apart):
    first = Surface.of(lone_object(Cloud(scale * shape("chair") + far), Settings()))
    second = first.shifted(np.array([apart * scale, 0, 0]))
    joined = first.joined(second, np.arange(len(second)))
    both = np.concatenate([first.points(), second.points()])
    misses = np.linalg.norm(joined.points(50)[:, None] - both, axis=2).min(1)
    assert 200 < len(joined) <= 1024 and misses.max() < 0.003 * joined.radius
    assert np.allclose(joined.bounds, [both.min(0), both.max(0)], rtol=0, atol=2 * joined.spacing)


def test_teaching_by_id_takes_the_views_of_a_turning_part(make):
    classifier = make(classes=[])
    camera = Camera(classifier)
    part = Item("part", (1.2, 0, 0.8), points=bracket())
    (id,) = camera.look([part]).values()
    assert len(classifier.teach_id(id, "bracket", collect=600)) == 1
    for yaw in np.radians(range(30, 360, 30)):
        camera.look([replace(part, yaw=yaw)])
    assert 5 <= len(classifier.teach_id(id, "bracket")) <= 8
    for yaw in np.radians([45, 105, 200, 285]):
        camera.seconds += 10
        assert list(camera.look([replace(part, yaw=yaw)])) == ["bracket"]
    with pytest.raises(UniAdapterError, match="no object has the id '99'"):
        classifier.teach_id("99", "bracket")


def test_a_part_that_stood_there_before_is_not_taught_with_it(make):
    classifier = make(classes=[])
    camera = Camera(classifier)
    for side in 0.2, 0.24:
        (id,) = camera.look([Item("cube", (1.5, 0, 0.7), points=box((side,) * 3))], frames=3).values()
    assert len(classifier.teach_id(id, "large cube")) == 1


@pytest.mark.full
def test_two_laps_of_real_rooms(make, shared):
    rooms = [Room(shared / f"data/rooms/scene{name}.npz", INDOOR) for name in ("0001_01", "0008_00")]
    results = [two_laps(room, Walk(steps=40), make()) for room in rooms]
    for result in results:
        assert result["later_ids_an_object"] <= 1.25 and result["shared_ids"] <= 15
        assert 0.8 <= result["remembered"] / result["count"] <= 1.3
    sightings = [two_laps(room, Walk(steps=40), make(tracking=False))["objects"] for room in rooms]
    single = np.mean([each["accuracy"] for objects in sightings for each in objects])
    assert np.mean([result["accuracy"] for result in results]) >= single + 10
