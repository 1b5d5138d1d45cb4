"""Trains the `builtin` encoder: python -m uniadapter_ros.training.builtin DATA

DATA holds the .npz sets that the model card names. A stopped run continues where it was.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniadapter_ros.encoders.builtin_network import BuiltinNetwork, describe
from uniadapter_ros.encoders.catalog import BUILTIN, BUILTIN_WEIGHTS
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import fit_temperature, unit
from uniadapter_ros.training.augment import MOST_POINTS, augment, random_view
from uniadapter_ros.training.corpus import Shape, load_corpus
from uniadapter_ros.training.output import parse_with_output
from uniadapter_ros.training.progress import Progress
from uniadapter_ros.training.teacher import teacher_embeddings
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.store import embed_classes

BATCH = 48
EPOCH = 10_000  # samples
HELD_OUT = 400  # training shapes kept back, to follow progress and to fit the temperature

_TEACHER_PULL = 0.6  # how far the teacher's view displaces a target from its class's text
_RARITY_POWER = 0.35  # rare classes are drawn more often: 0 would draw shapes evenly, 1 classes
_LOGIT_SCALE = 100
_TARGET_WEIGHT = 3  # of the distance from the target in the loss, beside cross-entropy


@torch.no_grad()
def _cosines(network: BuiltinNetwork, inputs: tuple[Tensor, Tensor], text: Tensor) -> np.ndarray:
    """[n, K] between described shapes and the [K, d] class embeddings."""
    embeddings = network.eval()(*(tensor.to(text.device) for tensor in inputs))
    return (functional.normalize(embeddings) @ text.T).cpu().numpy()


def train(
    shapes: list[Shape],
    teacher: np.ndarray,
    class_embeddings: dict[str, np.ndarray],
    work: Path,
    output: Path,
    epochs: int,
) -> None:
    """Fit the network to the shapes' names and the [n, d] teacher's view of them, and write it."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    names = list(class_embeddings)
    labels = np.array([names.index(shape.name) for shape in shapes])
    text = torch.from_numpy(np.stack(list(class_embeddings.values()))).to(device)
    # Cross-entropy fixes only differences of cosines. The target sets the rest: near the class's
    # text, displaced by what the teacher sees in this shape.
    targets = torch.from_numpy(unit(text.cpu().numpy()[labels] + _TEACHER_PULL * teacher)).to(device)
    rng = np.random.default_rng(0)
    held, used = np.split(rng.permutation(len(shapes)), [min(HELD_OUT, len(shapes) // 10)])
    whole = describe([shapes[i].xyz[:MOST_POINTS] for i in held])
    views = describe([to_unit_sphere(random_view(shapes[i].xyz[:MOST_POINTS], rng)) for i in held])
    chance = np.bincount(labels)[labels[used]] ** -_RARITY_POWER

    torch.manual_seed(0)
    network = BuiltinNetwork(text.shape[1]).to(device)
    network.get_parameter("head.2.bias").data.copy_(20 * text.mean(0))
    steps = max(1, min(len(used), EPOCH) // BATCH)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, epochs * steps, pct_start=0.1)
    progress = Progress(
        work / "builtin.pt", f"{len(shapes)} shapes, {epochs} epochs", network, optimizer, schedule
    )
    for epoch in range(progress.resume(), epochs):
        rng = np.random.default_rng([1, epoch])
        torch.manual_seed(epoch)
        network.train()
        for batch in rng.choice(used, (steps, BATCH), p=chance / chance.sum()):
            inputs = describe([augment(shapes[i].xyz, rng, shapes[i].partial) for i in batch])
            embeddings = functional.normalize(network(*(tensor.to(device) for tensor in inputs)))
            truth = torch.from_numpy(labels[batch]).to(device)
            logits = _LOGIT_SCALE * embeddings @ text.T
            naming_loss = functional.cross_entropy(logits, truth, label_smoothing=0.1)
            target_loss = (1 - (embeddings * targets[batch]).sum(1)).mean()
            optimizer.zero_grad()
            (naming_loss + _TARGET_WEIGHT * target_loss).backward()
            optimizer.step()
            schedule.step()
        progress.save(epoch + 1)
        right = [_cosines(network, x, text).argmax(1) == labels[held] for x in (whole, views)]
        print(f"epoch {epoch + 1}: whole {right[0].mean():.3f}, views {right[1].mean():.3f}", flush=True)

    both = np.concatenate([_cosines(network, x, text) for x in (whole, views)])
    arrays = {
        name: tensor.cpu().half().numpy() for name, tensor in network.state_dict().items() if tensor.ndim
    }
    facts = {"classes": names, "temperature": fit_temperature(both, np.tile(labels[held], 2))}
    storage.write(output, "encoder", facts, {**arrays, "class_embeddings": text.cpu().numpy()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("out/training"), help="for checkpoints")
    parser.add_argument("--epochs", type=int, default=64)
    args = parse_with_output(parser, BUILTIN_WEIGHTS)
    shapes = load_corpus(args.data)
    names = sorted({shape.name for shape in shapes})
    vectors = embed_classes([ClassSpec(name) for name in names], BUILTIN.text, BUILTIN.templates)
    teacher = teacher_embeddings(shapes, args.work / "teacher.safetensors")
    train(shapes, teacher, dict(zip(names, vectors, strict=True)), args.work, args.output, args.epochs)


if __name__ == "__main__":
    main()
