"""`uniadapter finetune`: CLIPoint3D, from labelled shapes and a sensor's unlabelled objects to a bundle."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from uniadapter_ros.encoders import bundle
from uniadapter_ros.encoders.base import Checkpoint
from uniadapter_ros.encoders.catalog import FINETUNED
from uniadapter_ros.encoders.clipoint import PromptedViews, stacked
from uniadapter_ros.encoders.devices import pick_device
from uniadapter_ros.encoders.sources import resolve
from uniadapter_ros.encoders.views import ImageTower
from uniadapter_ros.errors import ModelError, SettingError
from uniadapter_ros.evaluation.datasets import open_datasets
from uniadapter_ros.evaluation.evaluate import choose
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import hub, storage
from uniadapter_ros.training.clipoint import (
    LOSSES,
    Batch,
    PromptedText,
    alignment_losses,
    confidence,
    with_lora,
)
from uniadapter_ros.training.domains import source_shapes, target_shapes
from uniadapter_ros.training.progress import Progress
from uniadapter_ros.vocabulary.class_lists import parse_classes
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.towers import TransformersText

_DESCRIPTIONS = Path(__file__).with_name("descriptions.csv")
_SAVE_EVERY = 60.0  # seconds
_MAX_GRADIENT = 5.0  # its norm
_TEXT_VARIANTS = ("T", "B")  # those that tune the text tower
_IMAGE_VARIANTS = ("V", "B")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """The command's options; docs/finetuning.md describes them."""

    output: Path = Path("finetuned.bundle")
    topic: str | None = None
    descriptions: Path = _DESCRIPTIONS
    variant: str = "V"
    losses: Sequence[str] = ("all",)
    shots: int = 64
    epochs: int = 50
    pairs: int = 18
    optimizer: str = "adamw"
    learning_rate: float | None = None
    text_every: int = 1
    seed: int = 0


class Student(nn.Module):
    """Both towers with their prompts. Its state is only what training changes."""

    prototypes: Tensor  # [2, K, d]: last epoch's, and the sums of this one

    def __init__(
        self, checkpoint: Checkpoint, classes: Sequence[ClassSpec], variant: str, settings: Settings
    ) -> None:
        super().__init__()
        tower = ImageTower(checkpoint)
        self.image = PromptedViews(tower, settings.views, tower.size_near(settings.view_size))
        with hub.needs_extra("finetune"):
            text_model = TransformersText(*checkpoint.facts["text_model"])
            self.text = PromptedText(text_model, classes, lora=variant in _TEXT_VARIANTS)
            if variant in _IMAGE_VARIANTS:
                self.image.tower = with_lora(tower)
        self.scale: float = checkpoint.facts["logit_scale"]
        self.register_buffer("prototypes", torch.zeros(2, *self.text.knowledge.shape[1:]))

    def see(self, clouds: list[np.ndarray], class_embeddings: Tensor, rng: np.random.Generator) -> Batch:
        """What the model makes of these clouds, each randomly turned and jittered."""
        turns = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi, (len(clouds), 1))).as_matrix()
        varied = [
            xyz @ turn + rng.normal(0, 0.01, xyz.shape).clip(-0.05, 0.05)
            for xyz, turn in zip(clouds, turns, strict=True)
        ]
        views, transforms = self.image(stacked(varied).to(self.prototypes.device))
        return Batch.of(views, transforms, class_embeddings, self.scale)

    def gather_prototypes(self, seen: Batch, truth: Tensor) -> None:
        """Add labelled features to this epoch's sums, the surer ones with more weight (Eq. 7)."""
        weights = confidence(seen.logits.softmax(1))[:, None]
        self.prototypes[1].index_add_(0, truth, weights * seen.features.detach())

    def end_epoch(self) -> None:
        self.prototypes[0] = self.prototypes[1]
        self.prototypes[1] = 0


class _Learned:
    """The part of a student that a checkpoint must hold."""

    def __init__(self, student: Student) -> None:
        self._student = student

    def state_dict(self) -> dict[str, Tensor]:
        trained = {name: p.data for name, p in self._student.named_parameters() if p.requires_grad}
        return {**trained, "prototypes": self._student.prototypes}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._student.load_state_dict(state, strict=False)


def _optimizer(trained: list[nn.Parameter], options: Options) -> torch.optim.Optimizer:
    if options.optimizer == "sgd":
        return torch.optim.SGD(trained, options.learning_rate or 2e-3, momentum=0.9, weight_decay=5e-4)
    return torch.optim.AdamW(trained, options.learning_rate or 5e-4)


def _total_loss(terms: Mapping[str, Tensor], alignment_weight: float) -> Tensor:
    """Cross-entropy plus the weighted alignment terms (Eq. 13)."""
    total = torch.stack([x if name == "ce" else x * alignment_weight for name, x in terms.items()]).sum()
    if not total.isfinite():
        raise ModelError("the loss is no longer finite: lower --learning-rate")
    return total


def train(
    student: Student,
    source: list[np.ndarray],
    labels: list[int],
    target: list[np.ndarray],
    options: Options,
    checkpoint: Path,
    recipe: str,
) -> None:
    """Train, continuing from `checkpoint` if it is there."""
    losses = [name for name in choose("loss", options.losses, [*LOSSES, "none"]) if name != "none"]
    per_epoch = math.ceil(len(source) / options.pairs)
    steps = options.epochs * per_epoch
    trained = [parameter for parameter in student.parameters() if parameter.requires_grad]
    optimizer = _optimizer(trained, options)
    warm_up = max(1, min(per_epoch, steps // 10))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: min(1, (n + 1) / warm_up) * (1 + math.cos(math.pi * n / steps)) / 2
    )
    progress = Progress(checkpoint, recipe, _Learned(student), optimizer, schedule)
    start = progress.resume()
    saved_at = time.monotonic()
    history = defaultdict(list)
    student.train()
    for step in tqdm(range(start, steps), "finetune", steps, initial=start, leave=False, disable=None):
        epoch, place = divmod(step, per_epoch)
        torch.manual_seed(options.seed * steps + step)
        rng = np.random.default_rng([options.seed, 1, step])
        if step % options.text_every == 0:
            # The text tower runs once for several steps, whose gradients gather on its output.
            text = student.text(student.image.query.clone())
            class_embeddings = text.detach().requires_grad_()
        order = np.random.default_rng([options.seed, 0, epoch]).permutation(len(source))
        chosen = order[place * options.pairs :][: options.pairs]
        truth = torch.tensor([labels[n] for n in chosen], device=text.device)
        seen = student.see([source[n] for n in chosen], class_embeddings, rng)
        terms = {"ce": functional.cross_entropy(seen.logits, truth)}
        if losses:
            unlabelled = student.see(
                [target[n] for n in rng.integers(len(target), size=options.pairs)], class_embeddings, rng
            )
            terms |= alignment_losses(seen, unlabelled, student.prototypes[0], student.scale, losses)
        # Alignment fades in, since sharpening guesses that are still wrong would fix them.
        total = _total_loss(terms, min(1, 2 * step / steps))
        optimizer.zero_grad()
        total.backward()
        text_done = (step + 1) % options.text_every == 0 or step + 1 == steps
        if text_done:
            text.backward(class_embeddings.grad)
        nn.utils.clip_grad_norm_(trained, _MAX_GRADIENT)
        optimizer.step()
        schedule.step()
        student.gather_prototypes(seen, truth)
        for name, loss in terms.items():
            history[name].append(loss.item())
        if place + 1 == per_epoch:
            student.end_epoch()
            means = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in history.items())
            _log.info("epoch %d: %s", epoch + 1, means)
            history.clear()
        if text_done and time.monotonic() - saved_at >= _SAVE_EVERY:
            progress.save(step + 1)
            saved_at = time.monotonic()


def _described(classes: Sequence[ClassSpec], file: Path) -> list[ClassSpec]:
    known = {word: spec.description for spec in parse_classes([str(file.resolve())]) for word in spec.words}
    classes = [replace(spec, description=spec.description or known.get(spec.key, "")) for spec in classes]
    if bare := [spec.name for spec in classes if not spec.description]:
        _log.warning("no description, so only the name is used, for: %s", ", ".join(bare))
    return classes


def finetune(source: Path, target: Path, given: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Train and write the bundle. Returns its path and what it was trained on."""
    bundle.check_target(options.output)
    given = {"encoder": "siglip-views", "views": 10, **given}
    if given["encoder"] not in ("siglip-views", "clip-views"):
        raise SettingError("finetune needs the encoder siglip-views or clip-views")
    settings = Settings().updated(given)
    dataset = open_datasets(source, settings)[0]
    typed = settings.classes if "classes" in given else dataset.vocabulary
    classes = _described(parse_classes(typed), options.descriptions)
    if len(classes) < 2:
        raise SettingError("finetune needs at least two classes")
    shapes, labels = source_shapes(dataset, classes, options.shots, Settings(), options.seed)
    unlabelled = target_shapes(target, options.topic, settings, options.seed)
    checkpoint = resolve(given)[0][0].checkpoint
    torch.manual_seed(options.seed)
    student = Student(checkpoint, classes, options.variant, settings).to(pick_device(settings.device))
    data = {
        "source": np.concatenate(shapes),
        "labels": np.array(labels),
        "target": np.concatenate(unlabelled),
    }
    recipe = storage.digest(
        data, f"{asdict(options)} {classes} {checkpoint.origin} {settings.views} {settings.view_size}"
    )
    progress = options.output.with_name(f"{options.output.name}.progress")
    train(student, shapes, labels, unlabelled, options, progress, recipe)

    with torch.no_grad():
        vectors = student.eval().text(student.image.query).cpu().numpy()
    if options.variant in _IMAGE_VARIANTS:
        student.image.tower = student.image.tower.merge_and_unload()  # type: ignore[operator]
    names = [spec.name for spec in classes]
    facts = {
        "classes": names,
        "temperature": 1 / student.scale,
        "views": settings.views,
        "size": student.image.size,
    }
    result = Checkpoint(
        "", student.image.cpu().state_dict(), checkpoint.facts | facts, dict(zip(names, vectors, strict=True))
    )
    bundle.write(options.output, [(FINETUNED.name, result)], {"classes": names})
    progress.unlink(missing_ok=True)
    return {"bundle": str(options.output), "classes": names, "source": len(shapes), "target": len(unlabelled)}
