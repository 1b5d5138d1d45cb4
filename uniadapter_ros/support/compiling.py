"""Compiling loops with numba: where the code is kept, and telling the user about the wait."""

import gc
import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_KEPT = "compiling the inner loops for this computer. That takes a few seconds, and only this once"
_NOT_KEPT = (
    "compiling the inner loops for this computer. That takes a few seconds at every start, "
    "because no folder can keep them: set NUMBA_CACHE_DIR to a writable one"
)

_log = logging.getLogger(__name__)


class _Watch(event.Listener):
    """Hears of all that numba compiles, under its one lock, and of nothing that it reads from disk."""

    def __init__(self) -> None:
        self.notices: dict[Any, str] = {}  # for each of our loops
        self._told = False
        self._paused_for = None  # the loop for which garbage collection is paused

    def on_start(self, started: Any) -> None:
        loop = started.data["dispatcher"]
        if loop not in self.notices:
            return
        if not self._told:
            self._told = True
            # A program that has not set up logging sees only warnings.
            _log.log(logging.INFO if _log.hasHandlers() else logging.WARNING, self.notices[loop])
        if gc.isenabled():  # the compiler's many objects would have torch's modules scanned again and again
            gc.disable()
            self._paused_for = loop

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self._paused_for:
            self._paused_for = None
            gc.enable()


_watch = _Watch()
event.register("numba:compile", _watch)


def on_first_use(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, compiled when it is first called, and kept on disk if any folder allows it."""
    loop = numba.njit(**_OPTIONS)(function)
    try:
        loop.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's is writable
        _watch.notices[loop] = _NOT_KEPT
    else:
        _watch.notices[loop] = _KEPT
    return loop
