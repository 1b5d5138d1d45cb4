from glob import glob

from setuptools import find_packages, setup

NAME = "uniadapter_ros"
FINETUNE = ["peft", "POT"]
# A robot's environment sees the system's packages, and pip keeps any that is not said to be too old.
NEWER_THAN_UBUNTUS = [
    "coverage>=7.6.1",  # numba imports it if it is there, and fails on an older one
    "packaging>=24.2",  # for setuptools
    "pillow>=10.1",
]
ROS = [
    "numpy<2; python_version < '3.13'",  # messages were compiled with NumPy 1 up to Kilted
    "setuptools>=77,<80",  # what both torch and colcon accept
]

# What the benchmarks compare with.
BASELINES = [
    "open3d-cpu; platform_machine == 'x86_64' and sys_platform == 'linux'",
    "open3d; platform_machine != 'x86_64' or sys_platform != 'linux'",
]

setup(
    name=NAME,
    version="0.2.0",
    description="Names object point clouds from typed class names, and adapts as it goes.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["*/*.safetensors", "*/*.html", "*/*.csv", "inputs/interfaces/*/msg/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.py")),
        (f"share/{NAME}/config", glob("config/*")),
        (f"lib/{NAME}", glob("scripts/*")),
    ],
    install_requires=[
        *NEWER_THAN_UBUNTUS,
        "anyascii",
        "h5py",
        "huggingface_hub>=1.1",
        "jinja2",
        "laspy[lazrs]>=2.7",
        "lz4",
        "matplotlib",
        "mcap>=1.7",
        "numba",
        "numpy",
        "platformdirs",
        "protobuf",
        "python-neo-lzf",
        "pyyaml",
        "rosbags>=0.11",
        "safetensors",
        "scipy",
        "sentencepiece",
        "torch",  # no version, so that pip never replaces one that is there
        "tqdm",
        "transformers>=4.50",
        "trimesh>=5",
        "zstandard",
    ],
    extras_require={
        "finetune": FINETUNE,
        "ros": ROS,
        "test": ["pytest", "hypothesis"],
        "dev": [*FINETUNE, *BASELINES, "pytest", "hypothesis", "psutil", "ruff", "mypy", "import-linter"],
    },
    entry_points={
        "console_scripts": [
            f"adapter_node = {NAME}.ros.__main__:main",
            f"demo_scene = {NAME}.demo.publisher:main",
            f"uniadapter = {NAME}.cli:main",
        ]
    },
    zip_safe=False,
)
