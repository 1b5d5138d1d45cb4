"""Reading a cache of format 1: one encoder, and arrays of its own for each example."""

from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.cache.layout import Header, checked_examples, read_learned
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.examples import Example
from uniadapter_ros.support.storage import Arrays


def unpack(header: Header, arrays: Arrays) -> Contents:
    learned = read_learned(header, arrays, "")
    examples = []
    for entry in header["examples"]:
        prefix = f"example/{entry['id']}/"
        sample = Sample(
            arrays[f"{prefix}xyz"],
            arrays.get(f"{prefix}rgb"),
            entry["radius"],
            arrays.get(f"{prefix}viewpoint"),
        )
        vectors = {}
        if f"{prefix}features" in arrays:
            vectors[learned.fingerprint] = arrays[f"{prefix}features"][0]
        examples.append(Example(entry["id"], entry["name"], sample, vectors))
    forgotten = tuple(map(str, header["forgotten"]))
    return Contents({learned.fingerprint: learned}, checked_examples(examples), forgotten)
