"""The README's lines, on the Python and the packages that each Ubuntu release gives a ROS user.

micromamba provides each Python, with a CPU build of torch, which the installation must keep.
"""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from support import class_folders, copy_source, shape

ROOT = Path(__file__).parents[1]
COLCON = "colcon-core colcon-ros colcon-python-setup-py colcon-recursive-crawl colcon-bash"
# What a shell inherits from the development environment and from a ROS installation.
INHERITED = ("PYTHON", "AMENT_", "COLCON_", "CMAKE_", "ROS_", "_ROS_", "VIRTUAL_ENV", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Ubuntu:
    python: str
    pip: str  # the one that a new virtual environment starts with
    preloaded: str


RELEASES = {
    "22.04": Ubuntu(
        python="3.10",
        pip="22.0.2",
        preloaded="numpy==1.21.5 scipy==1.8.0 matplotlib==3.5.1 pillow==9.0.1 packaging==21.3 "
        "setuptools==59.6.0 coverage==6.2 jinja2==3.0.3 pyparsing==2.4.7 pytest==6.2.5 pytest-cov==3.0.0",
    ),
    "24.04": Ubuntu(
        python="3.12",
        pip="24.0",
        # It has matplotlib 3.6.3, but 3.7.3 is the first with a wheel for this Python.
        preloaded="numpy==1.26.4 scipy==1.11.4 matplotlib==3.7.3 pillow==10.2.0 packaging==24.0 "
        "setuptools==68.1.2 coverage==7.4.4 jinja2==3.1.2 pyparsing==3.1.1 pytest==7.4.4 pytest-cov==4.1.0",
    ),
}


def robot_lines(page):
    """A page's commands for a robot, from making the environment to sourcing the workspace."""
    lines = [line.strip() for line in (ROOT / page).read_text().splitlines() if line.startswith("    ")]
    first = next(n for n, line in enumerate(lines) if "-m venv" in line)
    last = next(n for n, line in enumerate(lines) if "colcon build" in line)
    return lines[first : last + 1]


def test_the_readme_and_the_manual_install_alike():
    assert robot_lines("README.md") == robot_lines("docs/deployment.md")


@pytest.mark.parametrize(("python", "kept"), [("3.10", False), ("3.12", False), ("3.14", True)])
def test_numpy_is_held_back_only_for_distros_that_were_built_with_numpy_1(monkeypatch, python, kept):
    declared = {}
    monkeypatch.setattr("setuptools.setup", declared.update)
    exec((ROOT / "setup.py").read_text(), {})
    wanted = map(Requirement, [*declared["install_requires"], *declared["extras_require"]["ros"]])
    limits = [
        each.specifier
        for each in wanted
        if each.name == "numpy" and (not each.marker or each.marker.evaluate({"python_version": python}))
    ]
    assert all("2.3.0" in limit for limit in limits) == kept


@pytest.fixture
def computer(tmp_path):
    """A folder for a system and a workspace. They take gigabytes, so they go after the test."""
    if not shutil.which("micromamba"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs micromamba on the PATH")
    yield tmp_path / "computer"
    shutil.rmtree(tmp_path / "computer", ignore_errors=True)


@pytest.mark.full
@pytest.mark.parametrize("release", RELEASES)
def test_the_readme_installs_on_ubuntu(computer, siglip, release):
    ubuntu = RELEASES[release]
    system = computer / "usr"
    workspace = computer / "ws"
    copy_source(workspace / "src/uniadapter_ros")
    np.save(workspace / "table.npy", shape("table"))
    class_folders(workspace / "shapes", ["chair", "table"], 2)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(INHERITED)}
    environment |= {
        "PATH": f"{system}/bin:{os.defpath}",
        "PYTHONNOUSERSITE": "1",
        "XDG_CACHE_HOME": str(computer / "cache"),
        "PIP_COMPILE": "0",  # most of the modules are never imported
        "PIP_PREFER_BINARY": "1",
    }

    def run(*lines):
        script = "\n".join(f"{{ {line}; }} || exit" for line in lines)
        done = subprocess.run(
            ["bash", "-xc", script], cwd=workspace, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
        return done.stdout

    run(
        f"{shutil.which('micromamba')} create -y -q -p {system} -c conda-forge "
        f"python={ubuntu.python} 'pytorch=*=cpu_generic*' pip",
        f"pip install -q --only-binary numpy,scipy,matplotlib,pillow {ubuntu.preloaded} {COLCON}",
    )
    make_environment, *install = robot_lines("README.md")
    run(make_environment, f"pip install -q pip=={ubuntu.pip}", *install)

    sourced = "source venv/bin/activate && source install/setup.bash"
    names = ["refectory table", "wingback fauteuil"]  # only the text model knows them
    printed = run(
        sourced, f"uniadapter classify table.npy --encoder builtin --classes '{','.join(names)}' --json"
    )
    (found,) = json.loads(printed)
    assert [result["label"] for result in found["results"]][:2] == names

    # The executables that colcon wrote, and the libraries that load only when used.
    built = "install/uniadapter_ros/lib/uniadapter_ros/uniadapter"
    run(sourced, f"{built} evaluate shapes --encoder builtin --classes chair,table -o report")
    assert (workspace / "report/report.html").exists()
    imports = "import h5py, numpy, rosbags.highlevel, torch, uniadapter_ros as ours"
    facts = run(sourced, f"python -c '{imports}; print(numpy.__version__, torch.__file__, ours.__file__)'")
    numpy_version, torch_file, our_file = facts.split()[-3:]
    assert numpy_version.startswith("1.")
    assert Path(torch_file).is_relative_to(system)
    assert Path(our_file).is_relative_to(workspace / "install")
