"""`./dev demo`: runs the node on generated scenes, and shows what it does."""

import argparse
from pathlib import Path

from uniadapter_ros.demo import acts
from uniadapter_ros.demo.stage import running_node


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to the node, as in -p encoder:=auto."
    )
    parser.add_argument("--picture", type=Path, default=Path("out/demo.png"))
    args, for_the_node = parser.parse_known_args()
    with running_node(for_the_node) as stage:
        acts.name_the_room(stage)
        acts.teach_a_part(stage, args.picture)
        acts.search_in_words(stage)
        acts.adapt_to_a_sensor(stage)
    print(f"\nThese scenes are generated; docs/results.md has real ones. Picture: {args.picture.resolve()}")


if __name__ == "__main__":
    main()
