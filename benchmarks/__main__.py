"""Every timing in one table: python -m benchmarks [--shared FOLDER] [PART...]"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import adapters, commands, encoders, pipeline, starts
from benchmarks.timing import Row, show


def _encoders() -> Iterator[Row]:
    yield from encoders.rows()
    yield from encoders.rows(names=["uni3d-s"], points=[10_000])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shared", type=Path, help="a folder with embeddings/, for the adapters on real streams")
args: argparse.Namespace
parts = {
    "adapters": lambda: adapters.rows(args.shared),
    "encoders": _encoders,
    "pipeline": pipeline.in_process,
    "node": pipeline.through_the_node,
    "commands": commands.rows,
    "starts": starts.rows,
}
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
args = parser.parse_args()
show(row for part in args.parts or parts for row in parts[part]())
