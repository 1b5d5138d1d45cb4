"""Model files from the Hugging Face hub."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uniadapter_ros.errors import ModelError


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
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    where: dict[str, Any] = {"revision": file.revision, "repo_type": file.kind}
    found = try_to_load_from_cache(file.repository, file.name, **where)
    try:
        if not isinstance(found, str):
            found = hf_hub_download(file.repository, file.name, **where)
    except Exception as error:  # the hub client raises its HTTP library's errors too
        cause = type(error).__name__
        raise ModelError(f"cannot download {file.url} ({cause}). {advice}") from error
    if file.sha256 and file_digest(Path(found)) != file.sha256:
        raise ModelError(
            f"{found} does not have the expected SHA-256 {file.sha256}: delete it and the file it "
            "links to, and try again; or, if you trust it, give its path as `checkpoint`"
        )
    return Path(found)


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

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def pretrained(loader: Any, source: str, advice: str, **options: Any) -> Any:
    """`loader.from_pretrained`, from disk when possible, so that a robot starts with no network."""
    try:
        try:
            return loader.from_pretrained(source, local_files_only=True, **options)
        except Exception:  # not on disk, or only in part
            return loader.from_pretrained(source, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot load {source}: {cause} {advice}") from error
