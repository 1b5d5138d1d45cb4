"""Where a recipe writes: a file of the user's, or the package's own on request."""

import argparse
import os
from pathlib import Path


def parse_with_output(parser: argparse.ArgumentParser, installed: Path) -> argparse.Namespace:
    """A recipe's arguments, with `output`: the file to write. `installed` is the one that the package reads.

    An output that cannot be used is refused here, before hours of work.
    """
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(installed.name),
        help="the file to write (default: %(default)s in the working directory)",
    )
    choice.add_argument("--install", action="store_true", help="replace the package's own file")
    args = parser.parse_args()

    if args.install:
        args.output = installed
    elif args.output.resolve() == installed.resolve():
        parser.error(f"{args.output} is the package's own file: give --install, or another --output")
    if args.output.is_dir():
        parser.error(f"{args.output} is a folder: --output takes the name of a file")
    folder = next(parent for parent in args.output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        parser.error(f"cannot write {args.output}: {folder} is not a writable folder")
    print(f"the result goes to {args.output}", flush=True)
    return args
