"""Input past a stated limit is refused before it costs memory."""

import io
import json
import struct
import tracemalloc
import zipfile

import h5py
import laspy
import numpy as np
import pytest
from support import shape

from uniadapter_ros.cli import main
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.evaluation.datasets import open_datasets
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.inputs.formats import meshes  # noqa: F401 (loaded before memory is measured)
from uniadapter_ros.settings import Settings
from uniadapter_ros.settings.file import read_parameters
from uniadapter_ros.vocabulary.class_lists import parse_classes

HUGE = 150_000_000
PLY = "ply\nformat binary_little_endian 1.0\nelement vertex {}\nproperty float x\nelement face {}\n"
PLY += "property list uchar int vertex_indices\nend_header\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(10))


def npz(*shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("points.npy", header.getvalue())
    return content.getvalue()


def las():
    laspy.create(point_format=0, file_version="1.2").write(content := io.BytesIO())
    return content.getvalue()[:107] + struct.pack("<I", HUGE) + content.getvalue()[111:]


def refusal(path, content, read):
    """The message, once it is clear that it took little memory."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    tracemalloc.start()
    try:
        with pytest.raises(UniAdapterError) as raised:
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert path.name in str(raised.value)
    return str(raised.value)


CLOUDS = {
    "a.npz": npz(HUGE, 3),
    "organised.npz": npz(15_000, 10_000, 3),
    "a.pcd": f"FIELDS x y z\nWIDTH {HUGE}\nDATA binary\n",
    "vertices.ply": PLY.format(HUGE, 1),
    "faces.ply": PLY.format(0, HUGE),
    "vertices.off": f"OFF\n{HUGE} 1 0\n",
    "faces.off": f"OFF\n3 {HUGE} 0\n",
    "a.stl": bytes(80) + struct.pack("<I", HUGE),
    "a.gltf": json.dumps({"accessors": [{"type": "VEC3", "count": HUGE}]}),
    "a.las": las(),
    "a.xyz": "1 2 3\n" * 1_000_000,
    "a.obj": "v 1 2 3\n" * 1_000_000,
    "a.bin": bytes(16 * 100_001),
}
DOCUMENTS = {
    "deep.yaml": ("[" * 5000 + "]" * 5000, "deep"),
    "indented.yaml": ("".join(" " * n + "a:\n" for n in range(1500)), "deep"),
    "aliases.yaml": (ALIASES, "aliases"),
    "large.yaml": ("- name\n" * 1_000_000, "limit"),
}
CLASS_FILES = {
    "deep.json": ("[" * 5000 + "]" * 5000, "deep"),
    "long.json": (json.dumps(["a"] * 1_000_000), "at most 5000"),
    "long.txt": ("a\n" * 1_000_000, "at most 5000"),
    "wide.csv": ("a," * 1_000_000, "at most 5000"),
    "large.csv": ("a name\n" * 1_000_000, "limit"),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds(tmp_path, name):
    settings = Settings(max_points=100_000)
    assert "max_points" in refusal(tmp_path / name, CLOUDS[name], lambda path: read_cloud(path, settings))


def test_data_sets(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (HUGE // 1000, 1000, 3), "f4")
    for name, content in ("a.npz", npz(HUGE // 1000, 1000, 3)), ("a.h5", None):
        assert "limit" in refusal(tmp_path / name, content, lambda path: open_datasets(path, Settings()))


@pytest.mark.parametrize("name", DOCUMENTS | CLASS_FILES)
def test_class_files(tmp_path, name):
    content, cause = (DOCUMENTS | CLASS_FILES)[name]
    assert cause in refusal(tmp_path / name, content, lambda path: parse_classes([str(path)]))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_parameter_files(tmp_path, name):
    content, cause = DOCUMENTS[name]
    assert cause in refusal(tmp_path / name, content, read_parameters)


def test_a_file_past_a_limit_does_not_cost_the_others_their_results(tmp_path, capsys):
    (tmp_path / "a.npz").write_bytes(npz(HUGE, 3))
    np.save(tmp_path / "b.npy", shape("chair"))
    assert main(["classify", str(tmp_path), "--encoder", "builtin", "--json"]) == 1
    printed = capsys.readouterr()
    assert [result["label"] for result in json.loads(printed.out)] == ["chair"] and "a.npz" in printed.err
