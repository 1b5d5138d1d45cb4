"""Class lists as other programs and spreadsheets write them, with their numbers and sizes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uniadapter_ros.cli.parser import numbered_list
from uniadapter_ros.errors import SettingError
from uniadapter_ros.vocabulary.class_lists import parse_classes, parse_label_names
from uniadapter_ros.vocabulary.classes import ClassSpec, parse_class
from uniadapter_ros.vocabulary.dimensions import Dimensions

UNITS = {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "feet": 0.3048}


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return [str(tmp_path / name)]

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "path: here\nnc: 2\nnames:\n  3: table\n  1: chair\n"),
        ("a.yaml", "names: [__background__, chair, null, table]"),
        ("a.yaml", "classes: 4\nthing_classes: ['', chair, '', table]"),
        ("a.yaml", "1: chair\n3: table"),
        ("a.yaml", "chair: 1\ntable: 3"),
        (
            "a.json",
            '{"categories": [{"id": 1, "name": "chair", "isthing": 1}, {"id": 3, "name": "table"}]}',
        ),
        ("a.json", '{"model_type": "x", "id2label": {"0": "N/A", "1": "chair", "3": "table"}}'),
        ("a.json", '{"1": {"name": "chair"}, "3": {"name": "table", "description": null}}'),
        ("a.json", '[{"class_id": 1, "label": "chair"}, {"class_id": 3, "label": "table"}]'),
        ("a.txt", "1 chair\n3 table"),
        ("a.txt", "# mine\n\n1: chair\n\n3: table\n"),
        ("a.txt", "3\ttable\n1\tchair"),
        ("a.txt", "chair,1\ntable,3"),
        ("a.txt", "UNKNOWN\nchair\n\ntable\n\n"),
        ("a.names", "N/A\r\nchair\r\nN/A\r\ntable"),
        ("a.csv", "name\n-\nchair\n\ntable"),
        ("a.csv", "sep=;\nClass ID;Name;Colour\n3;table;red\n1,00;chair;blue\n2;;"),
        ("a.csv", "label,class\n1,chair\n3,table"),
    ],
)
def test_numbers_never_shift_and_never_become_names(file, name, text):
    assert parse_label_names(file(name, text)) == ["", "chair", "", "table"]
    assert set(parse_classes(file(name, text))) == {ClassSpec("chair"), ClassSpec("table")}


def test_typed_label_names_keep_gaps_and_repeats():
    assert parse_label_names(numbered_list(",chair,,unknown,chair")) == ["", "chair", "", "", "chair"]


@pytest.mark.parametrize(
    "text",
    [
        "2 seater sofa\n3 seater sofa",
        "box 1\nbin 2",
        "box\nlabel\nmug",
        "chair\n7 up",
        "3d printer\n4x4",
    ],
)
def test_names_that_only_look_like_numbers_or_titles(file, text):
    assert [spec.name for spec in parse_classes(file("a.txt", text))] == text.splitlines()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "5 chair\n7 table", "class number or part of the name"),
        ("a.txt", "1: chair\n1: table", "number 1 is both"),
        ("a.yaml", "nc: 3\nnames: [chair, table]", "nc is 3"),
        ("a.yaml", "train: a\nval: b", "no `names`"),
        ("a.yaml", "chair: {synonym_s: seat}", "a class has a name"),
        ("a.json", '[["chair", "table"]]', "expected text"),
        ("a.json", '["chair"', "not valid JSON"),
        ("a.yaml", "thing_classes: [chair]\nstuff_classes: [wall]", "several lists"),
        ("a.txt", "item {\n  id: 1\n  name: 'chair'\n}", "label map"),
        ("a.csv", "id,name,size\n", "no class names"),
        ("a.txt", "N/A\n", "no class names"),
    ],
)
def test_unusable_lists_name_the_cause(file, name, text, cause):
    with pytest.raises(SettingError, match=cause):
        parse_label_names(file(name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "box [size=0.3 x 0.2 x 0.1 max_size=50 cm]"),
        ("a.csv", "name,size,max_size\nbox,0.3 x 0.2 x 0.1,0.5"),
        (
            "a.csv",
            "Name,Size (cm),Max size [mm]\nbox,30\N{MULTIPLICATION SIGN}20\N{MULTIPLICATION SIGN}10,500",
        ),
        ("a.csv", "name,size_cm,max_size_m\nbox,300 x 200 x 100 mm,0.5"),
        ("a.csv", "name;Height;Length;Width;Maximum size\nbox;0,1;0,3;0,2;0,5"),
        ("a.csv", "name,length (cm),width in mm,height/m,max size (m),min size\nbox,30,200,0.1,0.5,-"),
        ("a.csv", "name,L,W,H,max_size,unit\nbox,30,20,10,50,cm"),
        ("a.tsv", "name\twidth\tdepth\theight\tmax size\nbox\t30 cm\t20 cm\t10 cm\t0.5 m"),
        ("a.csv", "name,Dimensions (L x W x H),max size,weight (kg)\nbox,3.0E-01 x .2 x .1,.5,7"),
        ("a.yaml", "box: {size: [0.3, 0.2, 0.1], max_size: 0.5, min_size: null}"),
        ("a.yaml", "box: {size: {length: 30, width: 20, height: 10, unit: cm}, max_size: 0.5 m}"),
        ("a.json", '[{"id": 1, "name": "box", "length": 0.3, "width": 0.2, "height": 0.1, "max_size": 0.5}]'),
    ],
)
def test_sizes_as_spreadsheets_hold_them(file, name, text):
    assert parse_classes(file(name, text)) == [ClassSpec("box", (), "", Dimensions((0.3, 0.2, 0.1), 0, 0.5))]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "name,length,width\nbox,0.3,0.2", "length, width and height"),
        ("a.csv", "name,length,width,height\nbox,0.3,,0.1", "length, width and height"),
        ("a.csv", "name,size,length,width,height\nbox,1,1,1,1", "twice"),
        ("a.csv", "name,size,size\nbox,1,2", "disagree"),
        ("a.csv", "name,size,dimensions\nbox,1,2", "twice"),
        ("a.csv", "name,diameter\nbox,0.3", "'diameter' is no size that is known"),
        ("a.csv", "name,Breite (cm)\nbox,30", "no size that is known"),
        ("a.csv", "name,size (px)\nbox,30", "'px' is not a unit"),
        ("a.csv", "name,size (cm),unit\nbox,30,mm", "disagrees"),
        ("a.csv", "name,length (cm),width,height\nbox,30,20,10", "others have none"),
        ("a.csv", "name,length,width,height\n,cm,cm,cm\nbox,30,20,10", "line 2"),
        ("a.csv", "name;size (mm)\nbox;1,200", "decimals or thousands"),
        ("a.csv", "name;size (mm)\nbox;1.200", "thousands"),
        ("a.csv", "name;size (mm)\nbox;1 200 x 800", "thousands"),
        ("a.csv", "name,size\nbox,0,3", "more cells"),
        ("a.csv", "name,size\nbox,large", "cannot read 'large'"),
        ("a.csv", "name,size\nbox,30 cm x 20 x 10", "needs a unit"),
        ("a.txt", "box [size=1 size=2]", "twice"),
        ("a.txt", "box [length=30 cm]", "size"),
        ("a.yaml", "box: 30 x 20 x 10 cm", "size"),
        ("a.yaml", "box: [0.3, 0.2, 0.1]", "size"),
        ("a.json", '[{"id": 1, "name": "box", "radius": 2}]', "no size that is known"),
    ],
)
def test_a_size_is_never_passed_over_or_guessed(file, name, text, cause):
    with pytest.raises(SettingError, match=cause):
        parse_classes(file(name, text))


@given(
    st.lists(st.integers(20, 99_999).map(lambda n: n / 100), min_size=3, max_size=3),
    st.sampled_from(list(UNITS)),
    st.sampled_from(
        ["x", " x ", " X ", "\N{MULTIPLICATION SIGN}", "*", "; ", ", ", " ", " by ", "\xa0x\xa0"]
    ),
    st.sampled_from([".", ","]),
    st.sampled_from(["", " "]),
    st.booleans(),
)
def test_typed_sizes_mean_what_they_say(sides, unit, between, point, gap, unit_on_each):
    numbers = [f"{side:.2f}".replace(".", point) + (gap + unit) * unit_on_each for side in sides]
    parsed = Dimensions.parse(between.join(numbers) + (gap + unit) * (not unit_on_each))
    assert parsed.size == pytest.approx([side * UNITS[unit] for side in sides])
    spec = ClassSpec("box", dimensions=parsed)
    assert parse_class(str(spec)) == spec


@given(
    st.lists(st.sampled_from([*'0159.,x e-"', "cm", "inf", "nan", "\N{ARABIC-INDIC DIGIT ONE}"])).map("".join)
)
def test_any_text_is_a_sound_size_or_is_refused(text):
    try:
        size = Dimensions.parse(text).size
    except SettingError as error:
        assert "size" in str(error)
    else:
        assert all(1e-4 <= side <= 1000 for side in size) and bool(size) == bool(text.strip(" ,"))
