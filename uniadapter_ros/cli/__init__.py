"""The `uniadapter` command: argument parsing and printing only."""

import io
import logging
import sys
from collections.abc import Sequence

from uniadapter_ros.cli.parser import build_parser
from uniadapter_ros.errors import UniAdapterError


def main(arguments: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    logging.basicConfig(format="uniadapter: %(message)s")
    logging.getLogger("uniadapter_ros").setLevel(logging.INFO)
    from uniadapter_ros.cli import commands

    try:
        return getattr(commands, args.command)(args) or 0
    except BrokenPipeError:  # as under `| head`
        sys.stderr.close()
        return 0
    except (UniAdapterError, OSError) as error:
        print(f"uniadapter: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
