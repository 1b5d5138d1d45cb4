"""The first start: what it compiles, and what it says."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.full

FIRST_LABELS = """
import gc, json
from numba.core import event
with event.install_recorder("numba:compile") as record:
    from uniadapter_ros import Classifier
    from uniadapter_ros.encoders.base import probe_clouds
    classifier = Classifier("builtin")
    classifier.warm_up()
    warm = len(record.buffer)
    classifier.classify(probe_clouds(4)[:, :, :3] / 2)
loops = [each.data["dispatcher"].py_func for _, each in record.buffer if each.is_start]
names = [f"{loop.__module__}.{loop.__qualname__}" for loop in loops]
print(json.dumps({"compiled": names, "late": len(record.buffer) - warm, "collects": gc.isenabled()}))
"""
ONE_LOOP = """
from uniadapter_ros.support.numerics import kernel

@kernel
def double(number):
    return 2 * number

print(double(21))
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    given = {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        [sys.executable, *arguments], env=inherited | given, capture_output=True, text=True, check=True
    )


def test_the_first_start_says_so_and_compiles_only_plain_loops_once_each(tmp_path):
    first, second = (python("-c", FIRST_LABELS, NUMBA_CACHE_DIR=tmp_path) for _ in range(2))
    report = json.loads(first.stdout)
    assert first.stderr.count("compiling") == 1
    assert report["compiled"] and report["collects"] and not report["late"]
    # Any other name is a part of NumPy that a kernel uses, which is what makes compiling slow.
    assert [name for name in report["compiled"] if not name.startswith("uniadapter_ros.")] == []
    assert len(set(report["compiled"])) == len(report["compiled"])
    assert json.loads(second.stdout)["compiled"] == [] and "compiling" not in second.stderr


def test_a_read_only_install_uses_the_home_folder_or_says_what_to_set(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(ONE_LOOP)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # no folder can be made there, even by root

    homeless = python(program, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert homeless.stdout == "42\n" and "set NUMBA_CACHE_DIR" in homeless.stderr

    first, second = (python(program, HOME=tmp_path, XDG_CACHE_HOME=tmp_path) for _ in range(2))
    assert "only this once" in first.stderr and (second.stdout, second.stderr) == ("42\n", "")
