"""The image model of `encoder: auto`, which loads while the node already answers."""

import logging
import threading

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders import load_image_model, without_image_model
from uniadapter_ros.errors import UniAdapterError

LOADING = "loading"
JOINED = "joined"
UNAVAILABLE = "unavailable"

_FIRST_RETRY = 60.0  # seconds; a robot's network often comes up after its nodes
_LAST_RETRY = 3600.0

_log = logging.getLogger(__name__)


class Latecomer:
    """Tries, on a thread of its own, until the model has joined the classifier or `stop` is called."""

    def __init__(self, classifier: Classifier) -> None:
        self.state = LOADING
        self.problem = ""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(classifier,), name="latecomer", daemon=True)
        self._thread.start()

    def stop(self, patience: float) -> bool:
        """Returns whether the thread ended within `patience` seconds. A download cannot be interrupted."""
        self._stopped.set()
        self._thread.join(patience)
        return not self._thread.is_alive()

    def _run(self, classifier: Classifier) -> None:
        _log.info("builtin answers alone until SigLIP has loaded")
        pause = _FIRST_RETRY
        while not self._try(classifier) and not self._stopped.wait(pause):
            pause = min(2 * pause, _LAST_RETRY)

    def _try(self, classifier: Classifier) -> bool:
        try:
            encoder = load_image_model(classifier.settings)
            if not self._stopped.is_set():
                classifier.join(encoder)
                _log.info("%s has joined", encoder.description)
        except Exception as error:
            problem = without_image_model(error)
            if problem != self.problem:
                _log.warning("%s", problem, exc_info=not isinstance(error, UniAdapterError))
            self.problem = problem
            self.state = UNAVAILABLE
            return False
        self.problem = ""
        self.state = JOINED
        return True
