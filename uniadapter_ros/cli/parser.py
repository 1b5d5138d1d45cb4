"""The command's options. Those that are settings derive from `settings/`."""

import argparse
import re
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from uniadapter_ros import __version__
from uniadapter_ros.settings import FIELDS, RULES, split_list
from uniadapter_ros.settings.stages import CameraSettings

_SWITCHES = {f"--{name.replace('_', '-')}" for name, entry in FIELDS.items() if entry.type is bool}
_ANSWERS = ("true", "false", "yes", "no", "on", "off", "0", "1")


class _Parser(argparse.ArgumentParser):
    """A switch takes the next word only if that is an answer: in `--segment FILE`, FILE stays a file."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        for n, word in enumerate(words[:-1]):
            if word in _SWITCHES and words[n + 1].casefold() not in _ANSWERS:
                words[n] = f"{word}=true"
        return super().parse_known_args(words, namespace)


def numbered_list(text: str) -> list[str]:
    """A list in which an empty item keeps its place."""
    return split_list(re.sub(r"(^\[?|,)\s*(?=,)", r"\1N/A", text))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _command(commands: Any, name: str, summary: str, settings: bool = True) -> Any:
    """Returns the `add_argument` of a new command, whose options are absent unless given."""
    parser = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", default=False, help="print the result as JSON")
    if settings:
        group = parser.add_argument_group("settings, as the node's parameters")
        group.add_argument(
            "--params-file", type=Path, metavar="FILE", help="the node's parameter file; options override it"
        )
        for setting, rule in RULES.items():
            if not rule.node_only:
                _setting_option(group.add_argument, setting)
    return parser.add_argument


def _setting_option(option: Any, setting: str) -> None:
    rule = RULES[setting]
    flag = f"--{setting.replace('_', '-')}"
    description = rule.description.replace("%", "%%")
    if FIELDS[setting].type is bool:
        option(flag, metavar="true|false", help=description, nargs="?", const="true")
    else:
        option(flag, metavar="|".join(rule.choices) or "VALUE", help=description)


def _columns_option(option: Any) -> None:
    option(
        "--columns",
        type=split_list,
        metavar="NAMES",
        help="of text, NumPy and .bin files, as in x,y,z,_,r,g,b,label; _ is not used",
    )


def _tf_option(option: Any) -> None:
    option("--tf", type=split_list, metavar="TOPICS", help="a bag's transforms, as in /r1/tf,/r1/tf_static")


def _node_options(option: Any) -> None:
    option("--node", default="/uniadapter", help="the node's full name")
    option("--timeout", type=positive, default=30, help="seconds to wait for the node, a click or an answer")


def _dataset_options(option: Any) -> None:
    _columns_option(option)
    option("--severity", type=int, choices=range(1, 9), metavar="1-5", help="of the corruptions (default 5)")
    option("--seed", type=natural, help="of the corruptions, and the first of the orders (default 0)")
    option("--limit", type=positive, help="use this many random objects, or a bag's first frames")
    option(
        "--label-names",
        type=numbered_list,
        metavar="NAMES",
        help="names of class numbers, in order: a list, preset or file",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("uniadapter", description="Names object point clouds, and adapts as it goes.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    option = _command(commands, "classify", "Name the objects in cloud files.")
    option("files", nargs="+", type=Path, metavar="FILE", help="a cloud or mesh file, or a folder of them")
    option("--cache", type=Path, help="start from this cache, which is not changed")
    _columns_option(option)

    option = _command(commands, "evaluate", "Compare methods on a bag or a data set, and write a report.")
    option("source", type=Path, metavar="SOURCE")
    option("--output", "-o", type=Path, help="folder for the results (default uniadapter-report)")
    option(
        "--methods",
        type=split_list,
        help="adapters, uni-adapter-no-smoothing, or all (default robust,uni-adapter)",
    )
    option("--corruptions", type=split_list, help="clean, ModelNet40-C's names, or all (default clean)")
    option(
        "--orders",
        type=split_list,
        help="shuffled (default), sorted, six, two, dwell, visitors, moved, all of these, or recorded",
    )
    option("--seeds", type=positive, help="runs of each order (default 3)")
    _dataset_options(option)
    option("--topic", help="a bag's cloud topic, if it has several")
    _tf_option(option)
    option("--truth", help="a bag's Detection3DArray topic, or a CSV file")
    option("--truth-field", help="the point field that holds class numbers")
    option("--instance-field", help="the point field that numbers the physical objects, alike in every frame")
    option("--cache", type=Path, help="start each run from this cache, which is not changed")
    option("--target-precision", type=float, help="for the fitted min_confidence (default 0.95)")

    option = _command(
        commands, "export", "Write a data set, or the demo scene, as a bag with truth.", settings=False
    )
    option("source", type=Path, metavar="SOURCE", help="a data set, or the word demo")
    option("bag", type=Path, metavar="BAG", help="a new folder")
    option("--corruption", default="clean")
    option("--order", default="shuffled")
    option("--objects-per-frame", type=positive, default=10)
    _dataset_options(option)

    option = _command(
        commands, "replay", "Play a bag into the running node, and record what comes back.", settings=False
    )
    option("bag", type=Path, metavar="BAG")
    option("--output", "-o", type=Path, default=Path("uniadapter-replay"), help="a new folder")
    option("--topic", default=None, help="the bag's cloud topic, if it has several")
    for entry in fields(CameraSettings):
        _setting_option(option, entry.name)
    _tf_option(option)
    option("--node", default="/uniadapter", help="the node's full name")
    option("--params-file", type=Path, help="the node's, if it sets how messages form frames")
    option(
        "--reset",
        action="store_true",
        default=False,
        help="reset the node's cache first, as `evaluate` starts empty",
    )
    option("--timeout", type=positive, default=60, help="seconds to wait for the node, and for each answer")

    option = _command(commands, "teach", "Teach an object that the running node sees, or teach from files.")
    option(
        "subject",
        nargs="?",
        default=None,
        metavar="NAME|FOLDER",
        help="with --id or --click, the object's name; otherwise a folder of class folders",
    )
    option("--id", help="of the object, as its marker shows it after the #")
    option(
        "--click",
        nargs="?",
        const="/clicked_point",
        metavar="TOPIC",
        help="wait for a click on the object with rviz's Publish Point",
    )
    option("--cache", type=Path, help="the cache file (default: that of the node named by --node)")
    _node_options(option)
    option("--name", help="the class of every file in FOLDER")
    option(
        "--from-cache", type=Path, metavar="FILE", help="take over the examples of another encoder's cache"
    )
    _columns_option(option)
    option("--forget", metavar="NAME_OR_ID")
    option("--list", action="store_true", help="only list the examples")

    option = _command(commands, "taught", "List what the running node has been taught.", settings=False)
    _node_options(option)

    option = _command(commands, "rename", "Rename a taught class in the running node.", settings=False)
    option("old", metavar="NAME_OR_ID")
    option("new", metavar="NEW_NAME")
    _node_options(option)

    option = _command(commands, "forget", "Have the running node forget a taught class.", settings=False)
    option("name", metavar="NAME_OR_ID")
    _node_options(option)

    option = _command(commands, "search", "Ask the running node where an object is.", settings=False)
    option("words", nargs="+", metavar="TEXT", help="as in: red mug")
    _node_options(option)

    option = _command(
        commands, "finetune", "Fit a views encoder to a sensor with CLIPoint3D, and write a bundle."
    )
    option("--source", type=Path, required=True, help="labelled shapes: any data set that `evaluate` reads")
    option("--target", type=Path, required=True, help="the sensor's objects: a bag, a folder or an .npz file")
    option("--output", "-o", type=Path, help="the bundle (default finetuned.bundle)")
    option("--topic", help="the target bag's cloud topic, if it has several")
    option("--descriptions", type=Path, help="a class file with descriptions (default: model-written ones)")
    option(
        "--variant",
        choices=["T", "V", "B"],
        help="LoRA in the text tower, the image tower (default), or both",
    )
    option(
        "--losses",
        type=split_list,
        help="besides cross-entropy: ortho, proto, ot, conf, all (default) or none",
    )
    option("--shots", type=positive, help="source shapes a class (default 64)")
    option("--epochs", type=positive, help="default 50")
    option("--pairs", type=positive, help="source and target objects a step (default 18 of each)")
    option("--optimizer", choices=["adamw", "sgd"], help="default adamw; sgd is the authors'")
    option("--learning-rate", type=float, help="default 0.0005, or 0.002 with sgd")
    option("--text-every", type=positive, help="steps between updates of the text side (default 1)")
    option("--seed", type=natural)

    option = _command(commands, "prepare", "Make a bundle from which a robot starts with no network.")
    option("--output", "-o", type=Path, default=Path("robot.bundle"))

    option = _command(
        commands, "cache", "Show what a cache holds; `cache merge A B -o C` joins several.", settings=False
    )
    option("files", nargs="+", type=Path, metavar="FILE")
    option("--output", "-o", type=Path, help="the merged cache")
    option("--prototypes-per-class", type=positive, default=FIELDS["prototypes_per_class"].default)
    return parser
