"""Embeds the names of vocabulary/everyday.csv: python -m uniadapter_ros.training.everyday

Run it after adding or renaming a row. Names that were embedded before are read from the text store.
"""

import numpy as np
from tqdm import trange

from uniadapter_ros.encoders.catalog import MODELS
from uniadapter_ros.support import storage
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.everyday import VECTORS, everyday
from uniadapter_ros.vocabulary.store import embed_classes

_STEP = 100  # names between two checkpoints


def main() -> None:
    model = MODELS["siglip-views"]
    names = everyday().names
    vectors = []
    for start in trange(0, len(names), _STEP, disable=None):
        classes = [ClassSpec(name) for name in names[start : start + _STEP]]
        vectors += embed_classes(classes, model.text, model.templates)
    facts = {"names": names, "text_model": model.text.identity, "templates": model.templates}
    storage.write(VECTORS, "vocabulary", facts, {"embeddings": np.array(vectors, np.float16)})


if __name__ == "__main__":
    main()
