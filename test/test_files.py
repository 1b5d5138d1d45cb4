"""Cloud files: each format's variety, and what is refused."""

import io
import struct

import laspy
import lzf
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from support import command, failure, shape

from uniadapter_ros.cli.parser import build_parser
from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.inputs.files import cloud_files, read_cloud
from uniadapter_ros.settings import Settings

BUILTIN = "--encoder", "builtin"
XYZ = shape("chair", count=50).round(4)
RGB = np.random.default_rng(0).integers(256, size=(50, 3))
NORMALS = np.tile([0, -0.6, 0.8], (50, 1))
IDS = np.arange(50) // 25 + 1
PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint32": "u4"}
PLY_TYPES |= {"float": "f4", "float64": "f8", "int64": "i8"}
PLY_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
# A square of area 4 at z = 1, and a triangle of area 1 at z = 2.
CORNERS = [[0, 0, 1], [2, 0, 1], [2, 2, 1], [0, 2, 1], [0, 0, 2], [2, 0, 2], [0, 1, 2]]
POLYGONS = [[0, 1, 2, 3], [4, 5, 6]]
TRIANGLES = [[0, 1, 2], [0, 2, 3], [4, 5, 6]]


@pytest.fixture
def read(tmp_path):
    def run(name, content, names=(), **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cloud(tmp_path / name, Settings(**settings), names)

    return run


def rows(table, separator=" ", prefix=""):
    return "".join(prefix + separator.join(f"{value:.10g}" for value in row) + "\n" for row in table)


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


def colours(cloud):
    return None if cloud.rgb is None else np.rint(unit_colours(cloud.rgb) * 255).tolist()


def pcd(fields, encoding, height=1):
    """From (name, [n, count] values) pairs."""
    points = len(fields[0][1])
    arrays = [values.reshape(points, -1) for _, values in fields]
    header = {
        "FIELDS": [name for name, _ in fields],
        "SIZE": [a.itemsize for a in arrays],
        "TYPE": [a.dtype.kind.upper() for a in arrays],
        "COUNT": [a.shape[1] for a in arrays],
        "WIDTH": [points // height],
        "HEIGHT": [height],
        "POINTS": [points],
        "DATA": [encoding],
    }
    text = "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in header.items()).encode()
    if encoding == "ascii":
        return text + rows(np.hstack(arrays, dtype=float)).encode()
    if encoding == "binary":
        return text + np.hstack([a.copy().view("u1") for a in arrays]).tobytes()
    data = b"".join(a.tobytes() for a in arrays)
    packed = lzf.compress(data, 2 * len(data) + 16)
    return text + struct.pack("<II", len(packed), len(data)) + packed


def ply(form, kind, xyz, labels, polygons=()):
    header = (
        f"ply\nformat {form} 1.0\ncomment caf\xe9\n\nelement camera 1\nproperty uchar lens\n"
        f"element vertex {len(xyz)}\nproperty float x\nproperty float y\nproperty float z\n"
        f"property {kind} label\nelement face {len(polygons)}\nproperty list uchar int vertex_indices\n"
        "end_header\n"
    ).encode("latin-1")
    if not (order := PLY_FORMATS[form]):
        return header + ("7\n" + rows(np.c_[xyz, labels]) + rows([len(p), *p] for p in polygons)).encode()
    vertices = np.zeros(len(xyz), [("xyz", order + "f4", 3), ("label", order + PLY_TYPES[kind])])
    vertices["xyz"] = xyz
    vertices["label"] = labels
    faces = b"".join(struct.pack(f"{order}B{len(p)}i", len(p), *p) for p in polygons)
    return header + b"\7" + vertices.tobytes() + faces + b"\n"


def axes(xyz):
    return list(zip("xyz", xyz.T.astype("f4"), strict=True))


@given(
    st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from([None, "x y z", "X Y Z", "//X Y Z", '"x" "y" "z"', "x[m] y[m] z[m]", "#x y z"]),
    st.sampled_from(["", "Scan of a chair", "# comment", "50"]),
    st.booleans(),
)
def test_text_as_people_save_it(read, separator, newline, header, title, decimal_comma):
    lines = rows(XYZ, separator).splitlines()
    if decimal_comma and "," not in separator:
        lines = [line.replace(".", ",") for line in lines]
    text = newline.join([title, *([header.replace(" ", separator)] if header else []), *lines, separator * 2])
    assert np.array_equal(read("a.txt", text).xyz, XYZ)


@pytest.mark.parametrize("suffix", [".txt", ".npy"])
@pytest.mark.parametrize(
    ("extra", "coloured"),
    [
        ([IDS * 0.37], False),
        ([RGB], True),
        ([RGB / 255], True),
        ([NORMALS], False),
        ([NORMALS, IDS], False),
        ([RGB, IDS], True),
        ([RGB, np.full(50, 255)], True),
        ([IDS * -900, RGB], True),
        ([IDS * 0.37, RGB], True),
        ([RGB, NORMALS], True),
        ([NORMALS, RGB, IDS], True),
    ],
)
def test_plain_layouts(read, suffix, extra, coloured):
    table = np.column_stack([XYZ, *extra])
    cloud = read("a" + suffix, rows(table) if suffix == ".txt" else saved(np.save, table))
    assert np.array_equal(cloud.xyz, XYZ) and cloud.ids is None
    assert colours(cloud) == (RGB.tolist() if coloured else None)


@pytest.mark.parametrize(
    ("header", "table", "names"),
    [
        ("", np.c_[XYZ, RGB[:, 0], RGB], "xyz_rgb"),
        ("", np.c_[np.arange(50), XYZ], "_xyz"),
        ("", np.c_[XYZ, 1000 * RGB], "xyz___"),
        ("range,azimuth,a,b,c\n", np.c_[IDS, IDS, XYZ], "__xyz"),
    ],
)
def test_other_layouts_are_refused_until_their_columns_are_named(read, header, table, names):
    with pytest.raises(CloudError, match="--columns"):
        read("a.csv", header + rows(table, ","))
    assert np.array_equal(read("a.csv", header + rows(table, ","), list(names)).xyz, XYZ)


@pytest.mark.parametrize(
    "text",
    [
        ",Z,note,y,x,label\n0,3,checked,2,1,7\n1,6,,5,4,8",
        'z,y,x,label\n"0",3,2,1,7\n"1",6,5,4,8',
        "x (mm);y (mm);z (mm);Label\n1000;2000;3000;7\n4000;5000;6000;8,0",
        "x,y,z,label\ncm,cm,cm,\n100,200,300,7\n,,,9\nx,y,z,label\n400,500,600,8",
        "# x y z scalar_label\n1,2,3,7\n4,5,6,8",
        "Points_0\tPoints_1\tPoints_2\tlabel\tmy note\n1\t2\t3\t7\ta b\n4\t5\t6\t8\t",
    ],
)
def test_titled_columns(read, text):
    cloud = read("a.csv", text)
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.ids.tolist() == [7, 8]


@pytest.mark.parametrize("scale", [1.001, 257])
def test_six_columns_in_numpy_are_colour_at_any_scale(read, scale):
    assert colours(read("a.npy", saved(np.save, np.c_[XYZ, RGB // 2 * scale]))) == (RGB // 2).tolist()


def test_words_as_ids(read):
    text = 'x,y,z,label\n1,2,3,"mug, red"\n1,2,4,\n1,2,5,7\n1,2,6,"mug, red"'
    assert read("a.csv", text).ids.tolist() == [0, -1, 2, 0]


@given(
    st.sampled_from(["ascii", "binary", "binary_compressed"]),
    st.sampled_from(["i1", "u2", "i4", "u4", "f4", "f8", "u8"]),
    st.lists(st.integers(1, 12), min_size=2, max_size=2),
    st.permutations(range(8)),
)
def test_pcd_fields_in_any_order_type_and_padding(read, encoding, kind, pads, order):
    fields = [
        *axes(XYZ),
        ("label", IDS.astype(kind)),
        ("rgb", (RGB @ [2**16, 2**8, 1]).astype("u4").view("f4")),
    ]
    fields += [("_", np.zeros((50, count), "u1")) for count in pads] + [("histogram", NORMALS)]
    cloud = read("a.pcd", pcd([fields[n] for n in order], encoding))
    assert np.allclose(cloud.xyz, XYZ) and np.array_equal(cloud.ids, IDS) and colours(cloud) == RGB.tolist()


@pytest.mark.parametrize("form", ["ascii", "binary", "binary_compressed", "npy", "fortran", "npz"])
def test_organised_clouds_keep_their_pixel_order_and_picture(read, form):
    xyz = XYZ.copy()
    xyz[[3, 17]] = np.nan
    grid = np.c_[xyz, RGB].reshape(5, 10, 6)
    if form == "npz":
        cloud = read("a.npz", saved(np.savez, xyz=grid[..., :3], rgb=grid[..., 3:], label=IDS.reshape(5, 10)))
        assert np.array_equal(cloud.ids, np.delete(IDS, [3, 17]))
    elif form in ("npy", "fortran"):
        cloud = read("a.npy", saved(np.save, np.asfortranarray(grid) if form == "fortran" else grid))
    else:
        cloud = read("a.pcd", pcd([*axes(xyz), ("rgb", (RGB @ [2**16, 2**8, 1]).astype("u4"))], form, 5))
    assert cloud.pixels.tolist() == [n for n in range(50) if n not in (3, 17)]
    assert np.allclose(cloud.xyz, XYZ[cloud.pixels])
    assert np.allclose(unit_colours(cloud.picture) * 255, RGB.reshape(5, 10, 3), atol=0.01)


@pytest.mark.parametrize("form", PLY_FORMATS)
@pytest.mark.parametrize("kind", PLY_TYPES)
def test_ply_labels_of_every_type(read, form, kind):
    cloud = read("a.ply", ply(form, kind, XYZ, IDS))
    assert np.allclose(cloud.xyz, XYZ) and np.array_equal(cloud.ids, IDS)


MESHES = {
    **{f"{form}.ply": ply(form, "uchar", CORNERS, [1, 1, 1, 1, 2, 2, 2], POLYGONS) for form in PLY_FORMATS},
    **{
        f"triangles_{form}.ply": ply(form, "int", CORNERS, [1, 1, 1, 1, 2, 2, 2], TRIANGLES)
        for form in PLY_FORMATS
    },
    "a.obj": rows(CORNERS, prefix="v ") + "f 1 2 3 4\nf -3 -2 -1\n",
    "tabs.obj": ("# caf\xe9\n" + rows(CORNERS, "\t", " v\t") + "f 1 2 3 4 # top\r\ng b\nf 5 6 7").encode(
        "latin-1"
    ),
    "a.off": "OFF\n# made by hand\n7 2 0\n" + rows(CORNERS) + "4 0 1 2 3\n3 4 5 6\n",
    "joined.off": "OFF7 2 0\n" + rows(CORNERS) + "4 0 1 2 3\n3 4 5 6\n",
    "normals.off": "NOFF 7 2 0\n" + rows([*c, 0, 0, 1] for c in CORNERS) + "4 0 1 2 3\n3 4 5 6\n",
    "a.stl": trimesh.Trimesh(CORNERS, TRIANGLES).export(file_type="stl") + b"\n",
    "text.stl": trimesh.Trimesh(CORNERS, TRIANGLES).export(file_type="stl_ascii"),
}


@pytest.mark.parametrize("name", MESHES)
def test_every_polygon_is_sampled_by_its_area(read, name):
    cloud = read(name, MESHES[name])
    on_square = cloud.xyz[:, 2] < 1.5
    assert on_square.mean() == pytest.approx(0.8, abs=0.02)
    assert cloud.xyz[on_square].mean(0) == pytest.approx([1, 1, 1], abs=0.03)
    assert np.array_equal(cloud.xyz, read(name, MESHES[name]).xyz)
    if name.endswith(".ply"):
        assert np.array_equal(cloud.ids, 2 - on_square)


def test_gltf_parts_are_placed_coloured_and_stood_upright(read):
    box = trimesh.creation.box([1, 1, 1])
    box.visual.vertex_colors = [255, 0, 51, 255]
    scene = trimesh.Scene()
    for height in (0, 4):
        scene.add_geometry(box, transform=trimesh.transformations.translation_matrix([0, height, 0]))
    cloud = read("a.glb", scene.export(file_type="glb"))
    assert np.ptp(cloud.xyz, axis=0) == pytest.approx([1, 1, 5]) and colours(cloud)[0] == [255, 0, 51]


def las(compress):
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("instance_id", "u2"))
    header.offsets = [500_000, 4_000_000, 0]
    header.scales = [1e-4] * 3
    data = laspy.LasData(header)
    data.x, data.y, data.z = (XYZ + header.offsets).T
    data.red, data.green, data.blue = RGB.T * 257
    data.instance_id = IDS
    return saved(lambda file: data.write(file, do_compress=compress))


@pytest.mark.parametrize("name", ["a.las", pytest.param("a.laz", marks=pytest.mark.full)])
def test_las_keeps_survey_coordinates_colour_and_extra_fields(read, name):
    cloud = read(name, las(compress=name == "a.laz"))
    assert np.abs(cloud.xyz - [500_000, 4_000_000, 0] - XYZ).max() < 1e-6
    assert colours(cloud) == RGB.tolist() and np.array_equal(cloud.ids, IDS)


@pytest.mark.full
def test_a_damaged_laz_chunk_table_does_not_end_the_process(read):
    content = bytearray(las(compress=True))
    (points,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, points)
    struct.pack_into("<I", content, table + 4, 2**32 - 1)
    with pytest.raises(CloudError, match="damaged"):
        read("a.laz", content)


def test_bare_scans(read, tmp_path):
    five = np.c_[XYZ, IDS, IDS][:48].astype("f4").tobytes()
    assert np.allclose(read("a.pcd.bin", five).xyz, XYZ[:48])
    assert np.allclose(read("a.bin", five, ["x", "y", "z", "_", "label"]).ids, IDS[:48])
    with pytest.raises(CloudError, match="--columns"):
        read("a.bin", five)
    (tmp_path / "model.gltf").touch()
    assert cloud_files(tmp_path) == [tmp_path / "model.gltf"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xyz", b"1 2 3\n4 five 6\n", "line 2: 'five'"),
        ("a.csv", b"x,y,z\n1,2,3\n4,5\n", "line 3 has 2 values"),
        ("a.csv", b"x,y,z\n1,one,3\n4,5,6\n", "line 2: 'one'"),
        ("a.csv", b"x;y;z\n1.5;2;3\n1,234;5;6\n", "line 3: '1,234'"),
        ("a.csv", b"x,y,z\n#DIV/0!,2,3\n4,5,6\n", "line 2: '#DIV/0!'"),
        ("a.csv", b"x,y,z,x\n1,2,3,4\n", "two columns"),
        ("a.txt", "1 2 3".encode("utf-16"), "not UTF-8"),
        ("a.pcd", b"hello", "no PCD header"),
        ("a.pcd", b"FIELDS x y z\nSIZE 4 4\nPOINTS 1\nDATA ascii\n1 2 3", "differ in length"),
        ("a.pcd", b"FIELDS a b c\nPOINTS 1\nDATA ascii\n1 2 3", "no numeric field 'x'"),
        *(
            ("a.pcd", pcd(axes(XYZ), form)[:-40], "cut short")
            for form in ("ascii", "binary", "binary_compressed")
        ),
        *(("a.ply", ply(form, "int", XYZ, IDS)[:-40], "cut short") for form in PLY_FORMATS),
        *(("a.ply", MESHES[f"{form}.ply"][:-4], "cut short") for form in PLY_FORMATS),
        ("a.ply", ply("ascii", "int", XYZ, IDS, [[0, 1, 50]]), "vertex that is not there"),
        ("a.off", MESHES["a.off"][:-8], "cut short"),
        ("a.stl", MESHES["a.stl"][:-8], "cut short"),
        ("a.las", las(compress=False)[:-40], "cut short"),
        pytest.param("a.laz", las(compress=True)[:-100], "cut short", marks=pytest.mark.full),
        ("a.obj", b"nothing", "damaged"),
        ("a.npy", b"junk", "not a NumPy file"),
        ("a.npy", saved(np.save, XYZ.T), "columns"),
        ("a.jpg", b"", "not a known kind"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_files_name_the_cause(read, name, content, cause):
    with pytest.raises(CloudError, match=cause):
        read(name, content)


WHOLE = {
    **{f"{form}.pcd": pcd(axes(XYZ), form) for form in ("ascii", "binary", "binary_compressed")},
    **{name: MESHES[name] for name in MESHES if name.endswith(".ply")},
    "a.csv": ("x,y,z\n" + rows(XYZ, ",")).encode(),
}


@pytest.mark.parametrize("name", WHOLE)
@given(place=st.integers(0, 400), junk=st.binary(max_size=3), removed=st.integers(0, 3))
def test_damage_gives_a_cloud_or_a_refusal_that_was_foreseen(read, name, place, junk, removed):
    try:
        cloud = read(name, WHOLE[name][:place] + junk + WHOLE[name][place + removed :])
    except CloudError as error:
        assert isinstance(error.__cause__, CloudError), error
    else:
        assert np.isfinite(cloud.xyz).all()


@pytest.mark.parametrize(
    ("words", "segment"),
    [("--segment a.pcd", "true"), ("--segment false a.pcd", "false"), ("a.pcd --segment", "true")],
)
def test_a_switch_does_not_take_a_file_as_its_value(words, segment):
    args = build_parser().parse_args(["classify", *words.split()])
    assert (args.segment, list(map(str, args.files))) == (segment, ["a.pcd"])


def test_a_scene_in_millimetres_is_pointed_out(tmp_path, capsys):
    np.save(tmp_path / "a.npy", 1000 * shape("table"))
    assert "must be in metres" in failure(capsys, "classify", "--segment", tmp_path / "a.npy", *BUILTIN)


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
    assert [
        r["label"] for r in command(capsys, "classify", tmp_path, "--classes", "chair, table", *BUILTIN)
    ] == [
        "chair",
        "table",
    ]
    assert "missing.pcd: there is no such file" in failure(
        capsys, "classify", tmp_path / "missing.pcd", tmp_path / "a.xyz", *BUILTIN
    )
