"""One function a command. Each imports what it needs, so that none pays for another's libraries."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from uniadapter_ros.cli import live
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.settings import FIELDS, Settings
from uniadapter_ros.support.printing import print_json, print_table

_DEMO_FRAMES = 50


def _given(args: Namespace) -> dict[str, Any]:
    """The settings in the parameter file and, over them, on the command line."""
    given = {}
    if "params_file" in args:
        from uniadapter_ros.settings.file import read_parameters

        given = read_parameters(args.params_file)
    given |= {name: value for name, value in vars(args).items() if name in FIELDS}
    Settings().updated(given)  # a mistake is reported before any model is loaded
    return given


def _options(kind: Any, args: Namespace) -> Any:
    return kind(**{entry.name: getattr(args, entry.name) for entry in fields(kind) if entry.name in args})


def classify(args: Namespace) -> int:
    given = _given(args)
    from uniadapter_ros.classifier import Classifier
    from uniadapter_ros.cli.classify import classify_files
    from uniadapter_ros.encoders import load_encoders

    with Classifier.starting(*load_encoders(given)) as classifier:
        if "cache" in args:
            classifier.load(args.cache)
    results = []
    failed = False
    for path, outcome in classify_files(classifier, args.files, getattr(args, "columns", ())):
        if isinstance(outcome, UniAdapterError):
            print(f"uniadapter: error: {outcome}", file=sys.stderr)
            failed = True
        else:
            results.append({"file": str(path), **outcome.as_dict()})
    if args.json:
        print_json(results)
    elif results:
        print_table([["file", "id", "label", "confidence", "or else"], *map(_classified_row, results)])
    return 1 if failed else 0


def _classified_row(result: dict[str, Any]) -> list[str]:
    runners_up = ", ".join(each["label"] for each in result["results"][1:3])
    confidence = f"{result['confidence']:.0%}"
    return [result["file"], result["id"], result["label"], confidence, result["reason"] or runners_up]


def evaluate(args: Namespace) -> None:
    given = _given(args)
    from uniadapter_ros.evaluation.evaluate import evaluate
    from uniadapter_ros.evaluation.options import Options
    from uniadapter_ros.evaluation.terminal import print_evaluation

    results = evaluate(args.source, given, _options(Options, args))
    if args.json:
        print_json(results)
    else:
        print_evaluation(results)


def export(args: Namespace) -> None:
    from uniadapter_ros.demo.scene import scene_records
    from uniadapter_ros.evaluation.export import ExportOptions, export
    from uniadapter_ros.inputs.recording import write_bag

    options = _options(ExportOptions, args)
    if args.source == Path("demo"):
        write_bag(args.bag, scene_records(range(options.limit or _DEMO_FRAMES)))
    else:
        export(args.source, args.bag, options)
    if args.json:
        print_json({"bag": str(args.bag)})
    else:
        print(f"wrote {args.bag}")


def replay(args: Namespace) -> int:
    try:
        from uniadapter_ros.ros.replay import replay
    except ImportError as error:
        raise UniAdapterError(
            f"replay needs ROS ({error}): source it, or use `uniadapter evaluate`"
        ) from error
    counts = replay(
        args.bag,
        args.output,
        args.topic,
        args.node,
        args.reset,
        args.timeout,
        Settings().updated(_given(args)),
        getattr(args, "tf", ()),
    )
    if args.json:
        print_json({**counts, "bag": str(args.output)})
    else:
        print(", ".join(f"{count} {fate}" for fate, count in counts.items()) + f"; wrote {args.output}")
    return 1 if counts["dropped"] or counts["failed"] else 0


def teach(args: Namespace) -> None:
    if "id" in args or "click" in args:
        live.teach(args)
        return
    given = _given(args)
    changes = {name: getattr(args, name, None) for name in ("name", "from_cache", "forget")}
    changes["folder"] = args.subject and Path(args.subject)
    if not any(changes.values()) and "list" not in args:
        raise UniAdapterError("give a NAME with --id or --click, a FOLDER, --from-cache, --forget or --list")
    from uniadapter_ros.cli.teach import teach

    path, examples = teach(
        given, getattr(args, "cache", None), args.node, columns=getattr(args, "columns", ()), **changes
    )
    if args.json:
        print_json({"cache": str(path), "taught": examples})
    else:
        print(f"{path} holds {len(examples)} taught example(s)")
        print_table([list(example.values()) for example in examples])


taught = live.taught
rename = live.rename
forget = live.forget
search = live.search


def prepare(args: Namespace) -> None:
    given = _given(args)
    from uniadapter_ros.cli.prepare import prepare

    classes = prepare(given, args.output)
    if args.json:
        print_json({"bundle": str(args.output), "classes": classes, "bytes": args.output.stat().st_size})
    else:
        print(f"wrote {args.output}: {args.output.stat().st_size / 1e6:.1f} MB, {len(classes)} classes")


def finetune(args: Namespace) -> None:
    given = _given(args)
    from uniadapter_ros.training.finetune import Options, finetune

    result = finetune(args.source, args.target, given, _options(Options, args))
    if args.json:
        print_json(result)
    else:
        print(f"wrote {result['bundle']}: give it as `encoder`")


def cache(args: Namespace) -> None:
    from uniadapter_ros.cache import file as cache_file
    from uniadapter_ros.cache.merge import merge_files

    if args.files[0] == Path("merge"):
        if "output" not in args or len(args.files) < 3:
            raise UniAdapterError("usage: uniadapter cache merge FILE FILE... --output FILE")
        content = merge_files(args.files[1:], args.output, args.prototypes_per_class)
    elif len(args.files) > 1:
        raise UniAdapterError("give one FILE, or `merge` and several")
    else:
        content = cache_file.read(args.files[0])
    summary = content.summary()
    if args.json:
        print_json(summary)
        return
    for channel in summary["channels"]:
        print(f"encoder {channel['encoder']}, fingerprint {channel['fingerprint']}\n")
        for adapter, counts in channel["prototypes"].items():
            print(f"{adapter}: {sum(counts.values())} prototypes")
            print_table(list(counts.items()))
            print()
    print(f"{summary['remembered']} remembered object(s)")
    print(f"{len(summary['taught'])} taught example(s)")
    print_table([list(example.values()) for example in summary["taught"]])
