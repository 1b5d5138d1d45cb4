"""The table of everyday things, size as evidence, and input that is not in metres."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import box
from scipy.spatial.transform import Rotation
from support import command, row_of, shape

from uniadapter_ros import Classifier, Frame, Pose
from uniadapter_ros.encoders.catalog import AUTO_IMAGE, BUILTIN
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.recognition.size import Sizes, _Mixtures
from uniadapter_ros.support import storage
from uniadapter_ros.training.everyday import embed
from uniadapter_ros.vocabulary import prompts
from uniadapter_ros.vocabulary.class_lists import parse_classes
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key
from uniadapter_ros.vocabulary.everyday import TABLE, VECTORS, everyday
from uniadapter_ros.vocabulary.kin import kin_of
from uniadapter_ros.vocabulary.presets import PRESETS

ROOM = ["chair", "table", "sofa", "bottle", "bowl", "lamp"]


def fits(classes, sides):
    specs = parse_classes(classes)
    return Sizes(specs, kin_of(specs)).fits(np.array(sides, float))[-len(specs) :]


def labels(classifier, clouds):
    return [prediction.label for prediction in classifier.classify(clouds)]


def test_the_table_is_large_consistent_and_embedded(encoder):
    table, facts = everyday(), storage.read(VECTORS, "vocabulary")[0]
    assert len(table) >= 600 and "model-written" in TABLE.read_text().partition("\n")[0]
    assert facts["names"] == table.names, "run: python -m uniadapter_ros.training.everyday --install"
    assert facts["templates"] == {"pictures": list(prompts.PICTURE), "shapes": list(prompts.POINT_CLOUD)}
    assert [table.row(name) for name in table.names] == list(range(len(table)))
    assert (table.sides[:, 0] >= table.sides[:, 1]).all() and (table.sides > 0).all()
    for row, ancestors in enumerate(table.ancestors):
        assert row not in ancestors
        assert {further for each in ancestors for further in table.ancestors[each]} <= set(ancestors)
    presets = [name for key in ("indoor", "tabletop", "warehouse", "street") for name in PRESETS[key]]
    assert {*map(class_key, presets), *encoder.trained_on} <= set(table.names)


@pytest.mark.parametrize(
    ("typed", "row", "head"),
    [
        ("Couch", "sofa", "sofa"),
        ("night-stand", "night stand", "night stand"),
        ("boxes", "box", "box"),
        ("small blue bottle 2", None, "bottle"),
        ("bottle of glue", None, "bottle"),
        ("toy forklift", None, "toy"),
        ("part_7", None, None),
    ],
)
def test_names_are_found_as_people_type_them(typed, row, head):
    table, spec = everyday(), ClassSpec(typed)
    assert table.rows_of(spec) == ([table.names.index(row)] if row else [])
    assert table.head_of(spec) == (head and table.names.index(head))


def test_a_side_has_a_proper_density():
    errors = np.linspace(-60, 60, 40001)
    one_side = _Mixtures(errors[None, None], np.ones((1, 1)), np.full(len(errors), 0.2))
    assert one_side.densities(np.zeros(1)).sum() * 0.003 == pytest.approx(1, abs=0.01)


@given(st.lists(st.floats(0, 1e6), min_size=3, max_size=3))
def test_any_box_has_finite_fits_and_none_speaks_against_a_name_with_no_size(sides):
    result = fits(["mug", "qzx 12", "a [size=0.2 x 0.1 x 0.1]", "b [size=2]"], sides)
    assert np.isfinite(result).all() and result[1] >= 0


def test_partial_views_and_objects_on_their_side_still_fit():
    whole, half, oversize = (fits(["chair"], [0.55, 0.52, height])[0] for height in (0.87, 0.5, 1.5))
    assert whole > half > max(oversize, 0)
    assert fits(["wine bottle"], [0.3, 0.076, 0.076])[0] > 1 > fits(["wardrobe"], [2, 1.2, 0.6])[0]


def test_size_tells_like_shapes_apart(make):
    names = ["matchbox", "shoe box", "shipping crate"]
    boxes = [box(everyday().sides[everyday().row(name)]) for name in names]
    assert labels(make(classes=names), boxes) == names
    assert labels(make(classes=names, use_size=False, reject_unknown=False), boxes) != names


def test_a_class_file_gives_sizes_and_limits_and_a_bundle_keeps_them(make, tmp_path, capsys):
    file = tmp_path / "parts.yaml"
    file.write_text("box: {max_size: 10 cm}\ncarton: {size: [0.6, 0.4, 0.3], min_size: 0.5}\n")
    boxes = [box((0.08, 0.06, 0.04)), box((0.6, 0.4, 0.3)), box((0.4, 0.3, 0.6)), box((0.3, 0.2, 0.15))]
    expected = ["box", "carton", "carton", "unknown"]
    assert labels(make(classes=[file]), boxes) == expected
    command(capsys, "prepare", "--encoder", "builtin", "--classes", file, "-o", tmp_path / "a.bundle")
    file.unlink()
    assert labels(Classifier(tmp_path / "a.bundle"), boxes) == expected


@pytest.mark.parametrize("rescale", [lambda xyz: 1000 * xyz, lambda xyz: 100 * xyz, to_unit_sphere])
def test_a_stream_that_is_not_in_metres_goes_by_shape_and_says_so(make, caplog, rescale):
    clouds = [rescale(shape(name, seed)) for seed in range(2) for name in ROOM]
    classifier = make(classes=ROOM)
    assert labels(classifier, clouds) == 2 * ROOM
    assert "by shape alone" in classifier.warning and caplog.text.count("by shape alone") == 1
    classifier.reset_tracks()
    classifier.observe(Frame([row_of([shape(name) for name in ROOM])], pose=Pose()))
    assert not classifier.warning


def test_one_large_stranger_does_not_turn_size_off(make):
    classifier = make(classes=["bottle", "bowl"])
    wall = Rotation.from_euler("z", 0.3).apply(box((9, 0.1, 3)))
    assert labels(classifier, [wall, shape("bottle"), wall]) == ["unknown", "bottle", "unknown"]
    assert not classifier.warning


def test_a_name_with_no_size_is_taken_to_be_on_the_scale_of_the_others():
    mug, nameless = fits(["mug", "qzx"], [0.12, 0.085, 0.095])
    assert mug > nameless > 0.5


@pytest.mark.full
def test_the_shipped_embeddings_are_the_text_models(siglip):
    table, rows = everyday(), [0, 500, -1]
    names = [table.names[row] for row in rows]
    for shipped, model in (table.vectors, AUTO_IMAGE), (table.shape_vectors, BUILTIN):
        assert (shipped[rows] * embed(names, model)).sum(1) == pytest.approx(1, abs=1e-3)
