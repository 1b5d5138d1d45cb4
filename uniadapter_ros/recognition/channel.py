"""A channel: one encoder, its class embeddings and its adapter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uniadapter_ros.adapters import make_adapter
from uniadapter_ros.adapters.base import Adapter, Query
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import ModelError, StorageError
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.known import knows, means_nothing
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.witness import Witness
from uniadapter_ros.support.numerics import softmax, unit
from uniadapter_ros.vocabulary.classes import ClassSpec

_PHOTO = 2  # the weight of a photograph, which may also show a neighbour, beside all renderings
_REHEARSALS = 3  # the last meets two prototypes, which makes a neighbourhood


@dataclass(frozen=True)
class Recipe:
    """All that a channel is built from, besides its encoder and what it has learned."""

    classes: tuple[ClassSpec, ...]
    templates: tuple[str, ...]
    adapter: str
    prototypes_per_class: int
    smoothing: bool
    use_size: bool
    reject_unknown: bool


def embed_samples(encoder: Encoder, samples: Sequence[Sample], parts: bool = False) -> list[Embedding]:
    """Each sample as the encoder sees it in its own frame. Slow and pure."""
    model = encoder.model
    inputs = [sample.encoder_input(model.points, model.up, model.grey) for sample in samples]
    embeddings = encoder.embed([cloud for cloud, _ in inputs], [viewpoint for _, viewpoint in inputs], parts)
    for embedding in embeddings:
        if not np.isfinite(embedding.views).all() or not embedding.views.any(-1).all():
            raise ModelError(f"{model.name} gave an embedding that is zero or not finite")
    return embeddings


def with_photos(
    encoder: Encoder, embeddings: Sequence[Embedding], photos: Sequence[np.ndarray | None]
) -> list[Embedding]:
    """The embeddings, each with that of its object's photograph if the encoder can read one."""
    shown = {n: photo for n, photo in enumerate(photos) if photo is not None and encoder.reads_photos}
    vectors = dict(zip(shown, encoder.embed_photos(list(shown.values())), strict=True)) if shown else {}
    return [replace(each, photo=vectors[n]) if n in vectors else each for n, each in enumerate(embeddings)]


class Channel:
    """Turns one encoder's embeddings into probabilities over the K classes of a recipe."""

    def __init__(
        self,
        encoder: Encoder,
        recipe: Recipe,
        vocabulary: np.ndarray,
        learned: Learned,
        witness: Witness | None,
    ) -> None:
        """`vocabulary` is what `embed_vocabulary` gives for the recipe."""
        self.encoder = encoder
        self.vocabulary = vocabulary
        self.witness = witness  # None if strangers are not rejected, or this encoder cannot tell them
        self.adapter: Adapter | None = None  # with no classes there is nothing to adapt
        self.familiar = np.array([knows(encoder, spec) for spec in recipe.classes], bool)
        self.meaningless = np.array([means_nothing(encoder, spec) for spec in recipe.classes], bool)
        self._method = recipe.adapter
        self._names = [spec.name for spec in recipe.classes]
        self._inherited = learned
        self._last: tuple[Embedding, Query] | None = None  # a look is examined, then scored or learned
        if recipe.classes:
            self.adapter = make_adapter(
                recipe.adapter, encoder.adjusted(vocabulary), recipe.prototypes_per_class, recipe.smoothing
            )
            try:
                self.adapter.restore(learned.state_for(recipe.adapter, self._names))
            except (KeyError, IndexError, ValueError, TypeError) as error:
                raise StorageError(f"the cache's state of {recipe.adapter} is damaged: {error!r}") from error

    @property
    def uses_parts(self) -> bool:
        return self.adapter is not None and self.adapter.uses_parts

    @property
    def fill(self) -> tuple[int, int]:
        """How many prototypes are held, and how many could be."""
        return self.adapter.fill if self.adapter else (0, 0)

    def unadapted(self, embedding: Embedding) -> np.ndarray:
        """[K] probabilities, as if nothing had been learned."""
        if self.adapter is None:
            return np.zeros(0)
        return softmax(self._query(embedding, self.adapter).cosines / self.encoder.temperature)

    def score(self, embedding: Embedding) -> np.ndarray:
        """[K] probabilities. Nothing changes."""
        if self.adapter is None:
            return np.zeros(0)
        query = self._query(embedding, self.adapter)
        scores = self.adapter.score(query, embedding.parts)
        return self.adapter.probabilities(scores, query.cosines, self.encoder.temperature)

    def learn(self, embedding: Embedding) -> tuple[np.ndarray, bool]:
        """Adapt to an embedding. Returns its [K] probabilities, and whether adapting changed its label."""
        if self.adapter is None:
            return np.zeros(0), False
        query = self._query(embedding, self.adapter)
        scores = self.adapter.step(query, embedding.parts)
        relabelled = bool(scores.argmax() != query.cosines.argmax())
        return self.adapter.probabilities(scores, query.cosines, self.encoder.temperature), relabelled

    def rehearse(self) -> None:
        """Have a scratch channel learn random vectors, so that its adapter compiles all its loops."""
        for views in np.random.default_rng(0).standard_normal((_REHEARSALS, 1, self.encoder.dimension)):
            vectors = unit(views).astype(np.float32)
            self.learn(Embedding(self.encoder.fingerprint, vectors, parts=vectors))

    def teach(self, embedding: Embedding, probabilities: np.ndarray) -> None:
        """Learn from better [K] probabilities for an embedding than this channel's own."""
        if self.adapter is not None:
            self.adapter.teach(self._query(embedding, self.adapter), probabilities)

    def support(self, embedding: Embedding) -> np.ndarray | None:
        """What the witness says, if there is one. No adapter has a part in it."""
        if self.witness is None:
            return None
        return self.witness.support(_with_photo(embedding.vector, embedding))

    def learned(self) -> Learned:
        """A copy that later learning does not touch."""
        if self.adapter is None:
            return self._inherited
        return self._inherited.with_state(self._method, self._names, self.adapter.state())

    def _query(self, embedding: Embedding, adapter: Adapter) -> Query:
        last = self._last
        if last is None or last[0] is not embedding:
            last = self._last = embedding, adapter.query(self._pooled(embedding, adapter))
        return last[1]

    def _pooled(self, embedding: Embedding, adapter: Adapter) -> np.ndarray:
        """The [d] mean of the views, weighted by how sure each is of its class, and of the photograph."""
        if embedding.fingerprint != self.encoder.fingerprint:
            raise ModelError(
                f"an embedding of the encoder {embedding.fingerprint} was given to {self._inherited}"
            )
        views = embedding.views
        if len(views) == 1:
            return _with_photo(views[0], embedding)
        sureness = softmax(views @ adapter.class_embeddings.T / self.encoder.temperature).max(1)
        return _with_photo(unit(sureness @ views).astype(np.float32), embedding)


def _with_photo(rendered: np.ndarray, embedding: Embedding) -> np.ndarray:
    return rendered if embedding.photo is None else unit(rendered + _PHOTO * embedding.photo)
