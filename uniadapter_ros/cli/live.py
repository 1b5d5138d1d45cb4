"""The commands that talk to a running node: teaching an object in view, and searching."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support.printing import print_json, print_table

if TYPE_CHECKING:
    from uniadapter_ros.ros.asking import Operator


def teach(args: Namespace) -> None:
    name = args.subject or getattr(args, "name", "")
    if not name or ("id" in args and "click" in args):
        raise UniAdapterError("usage: uniadapter teach NAME --id ID, or uniadapter teach NAME --click")
    with _operator(args) as operator:
        click = None
        if "click" in args:
            print("In rviz, choose Publish Point and click the object.", file=sys.stderr)
            click = operator.click(args.click)
        print("Turn the object now, to show its other sides.", file=sys.stderr)
        _say(args, operator.teach(name, getattr(args, "id", "").lstrip("#"), click))


def rename(args: Namespace) -> None:
    with _operator(args) as operator:
        _say(args, operator.rename(args.old, args.new))


def forget(args: Namespace) -> None:
    with _operator(args) as operator:
        _say(args, operator.forget(args.name))


def taught(args: Namespace) -> None:
    with _operator(args) as operator:
        examples = operator.taught()
    if args.json:
        print_json(examples)
    elif examples:
        counts = Counter(example["name"] for example in examples)
        print_table([["name", "examples"], *counts.items()])
    else:
        print("nothing has been taught")


def search(args: Namespace) -> int:
    """Exits with 1 if nothing matches, as grep does."""
    text = " ".join(args.words)
    with _operator(args) as operator:
        found = operator.search(text)
    if args.json:
        print_json(found)
    elif found:
        print_table([["id", "label", "match", "frame", "x", "y", "z"], *map(_found_row, found)])
    else:
        print(f"no remembered object matches '{text}'")
    return 0 if found else 1


def _found_row(found: dict[str, Any]) -> list[str]:
    place = [f"{metres:.2f}" for metres in found["box"]["centre"]]
    return [found["id"], found["label"], f"{found['match']:.0%}", found["frame"], *place]


@contextmanager
def _operator(args: Namespace) -> Iterator["Operator"]:
    try:
        from uniadapter_ros.ros.asking import Operator
        from uniadapter_ros.ros.client import connected
    except ImportError as error:
        raise UniAdapterError(
            f"this talks to the running node, which needs ROS ({error}): source it"
        ) from error
    with connected("uniadapter_operator", args.node, args.timeout) as client:
        yield Operator(client)


def _say(args: Namespace, outcome: str) -> None:
    if args.json:
        print_json({"message": outcome})
    else:
        print(outcome)
