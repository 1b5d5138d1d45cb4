"""Model files from the Hugging Face hub."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support import torch_version

OPEN_CLIP_CONFIG = "open_clip_config.json"
OPEN_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")

_TRANSFORMERS_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_TOKENIZERS = ("tokenizer.json", "spiece.model", "vocab.json")
_SMALL_FILES = ["*.json", "*.txt", "*.model"]
_MARKER = "tokenizer_config.json"  # a small file that either layout has
_PATIENCE = 10.0  # seconds, after which a hub that does not answer counts as out of reach
_STEPS = 10  # reports on a download's progress

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubFile:
    """A published file, pinned as far as its revision and checksum are known."""

    repository: str
    name: str
    revision: str | None = None
    sha256: str | None = None
    kind: str = "model"

    @property
    def url(self) -> str:
        section = "datasets/" if self.kind == "dataset" else ""
        revision = self.revision or "main"
        return f"https://huggingface.co/{section}{self.repository}/resolve/{revision}/{self.name}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the line that installs the missing part."""
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"{error}: in the uniadapter_ros source folder, run: pip install '.[{extra}]'"
        ) from error


def download(file: HubFile, advice: str) -> Path:
    """The local copy of `file`. The network is used only when there is none yet."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(file.repository, file.name, revision=file.revision, repo_type=file.kind)
    if not isinstance(found, str):
        with _explained(f"cannot download {file.url}", advice):
            found = _fetch(file)
    if file.sha256 and file_digest(Path(found)) != file.sha256:
        raise ModelError(
            f"{found} does not have the expected SHA-256 {file.sha256}: delete it and the file it "
            "links to, and try again; or, if you trust it, give its path as `checkpoint`"
        )
    return Path(found)


def open_clip_weights(repository: str, advice: str) -> Path:
    """The local copy of an open_clip repository's weights, in whichever of the two formats it has."""
    from huggingface_hub import try_to_load_from_cache

    for name in OPEN_CLIP_WEIGHTS:
        if isinstance(found := try_to_load_from_cache(repository, name), str):
            return Path(found)
    with _explained(f"cannot download the weights of {repository}", advice):
        return Path(_fetch_first(repository, OPEN_CLIP_WEIGHTS))


def model_folder(source: str, advice: str, weights: bool = True) -> Path:
    """The folder that `source` is, or else the local copy of the repository that it names.

    A whole copy is used as it is, so that a robot starts at once with no network. Without
    `weights`, the tokenizer is enough.
    """
    from huggingface_hub import snapshot_download

    if Path(source).is_dir():
        return Path(source)
    with _explained(f"cannot download {source}", advice):
        folder = _cached_folder(source)
        if folder and _holds(folder, _TOKENIZERS) and (not weights or _holds(folder, _weight_files(folder))):
            return folder
        _size_of(HubFile(source, _MARKER), _PATIENCE)  # fails at once, where a download would retry
        folder = Path(snapshot_download(source, allow_patterns=_SMALL_FILES, tqdm_class=_progress(source)))
        if weights:
            _fetch_first(source, _weight_files(folder))
        return folder


def is_open_clip(folder: Path) -> bool:
    """Whether a model's folder has open_clip's layout, and not that of `transformers` beside it."""
    config = folder / "config.json"
    if not (folder / OPEN_CLIP_CONFIG).is_file():
        return False
    return not (config.is_file() and "model_type" in config.read_text())


def file_digest(path: Path) -> str:
    """SHA-256 of a file."""
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total.update(block)
    return total.hexdigest()


def quiet_transformers() -> Any:
    """The transformers module, without its reports on the half of a model that we leave out."""
    import transformers

    torch_version.check_transformers()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def pretrained(loader: Any, folder: Path, advice: str, **options: Any) -> Any:
    """`loader.from_pretrained` on a model's folder."""
    torch_version.check_model_folder(folder)
    try:
        return loader.from_pretrained(str(folder), local_files_only=True, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot load {folder}: {cause} {advice}") from error


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client raises its HTTP library's errors too
        raise ModelError(f"{failure} ({type(error).__name__}). {advice}") from error


def _cached_folder(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    marker = try_to_load_from_cache(repository, _MARKER)
    return Path(marker).parent if isinstance(marker, str) else None


def _holds(folder: Path, names: Sequence[str]) -> bool:
    return any((folder / name).is_file() for name in names)


def _weight_files(folder: Path) -> Sequence[str]:
    return OPEN_CLIP_WEIGHTS if is_open_clip(folder) else _TRANSFORMERS_WEIGHTS


def _fetch_first(repository: str, names: Sequence[str]) -> str:
    """Download the first of these files that the repository has, and return its path."""
    from huggingface_hub.errors import EntryNotFoundError

    for name in names[:-1]:
        with suppress(EntryNotFoundError):
            return _fetch(HubFile(repository, name))
    return _fetch(HubFile(repository, names[-1]))


def _size_of(file: HubFile, patience: float) -> int:
    """The file's size in bytes, from one request with no retry."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(file.repository, file.name, revision=file.revision, repo_type=file.kind)
    return get_hf_file_metadata(url, timeout=patience).size or 0


def _fetch(file: HubFile) -> str:
    from huggingface_hub import constants, hf_hub_download

    size = _size_of(file, constants.HF_HUB_ETAG_TIMEOUT)
    _log.warning("downloading %s of %s, once: %.0f MB", file.name, file.repository, size / 1e6)
    where: dict[str, Any] = {"revision": file.revision, "repo_type": file.kind}
    return hf_hub_download(file.repository, file.name, tqdm_class=_progress(file.repository, size), **where)


def _progress(repository: str, size: int = 0) -> Any:
    """A progress bar that draws nothing, and logs each tenth of `size` bytes. A node has no terminal."""
    from tqdm import tqdm

    class Progress(tqdm):
        def __init__(self, *values: Any, initial: int = 0, **options: Any) -> None:
            super().__init__(*values, total=options.get("total"), disable=True)
            self._bytes = initial

        def update(self, n: int = 1) -> None:
            before = self._bytes
            self._bytes += n
            if size and _STEPS * self._bytes // size > _STEPS * before // size:
                _log.warning("downloading %s: %d%%", repository, 100 * self._bytes // size)

    return Progress
