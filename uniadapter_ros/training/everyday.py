"""Embeds the names of vocabulary/everyday.csv: python -m uniadapter_ros.training.everyday

Run it with --install after adding or renaming a row. Names embedded before are read from the text store.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from tqdm import trange

from uniadapter_ros.encoders.catalog import AUTO_IMAGE, BUILTIN, Model
from uniadapter_ros.support import storage
from uniadapter_ros.training.output import parse_with_output
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.everyday import VECTORS, everyday
from uniadapter_ros.vocabulary.store import embed_classes

_STEP = 100  # names between two checkpoints


def embed(names: Sequence[str], model: Model) -> np.ndarray:
    """[T, d] class embeddings of the names, under the model's own prompts."""
    vectors = []
    for start in trange(0, len(names), _STEP, desc=model.name, disable=None):
        classes = [ClassSpec(name) for name in names[start : start + _STEP]]
        vectors += embed_classes(classes, model.text, model.templates)
    return np.array(vectors, np.float16)


def main() -> None:
    args = parse_with_output(argparse.ArgumentParser(description=__doc__), VECTORS)
    names = everyday().names
    prompts = {"pictures": AUTO_IMAGE.templates, "shapes": BUILTIN.templates}
    arrays = {"pictures": embed(names, AUTO_IMAGE), "shapes": embed(names, BUILTIN)}
    facts = {"names": names, "text_model": AUTO_IMAGE.text.identity, "templates": prompts}
    storage.write(args.output, "vocabulary", facts, arrays)


if __name__ == "__main__":
    main()
