"""Python's log, sent to the node's, with repeats held back."""

import logging
import re
import time
from typing import Any

_REPEAT_AFTER = {logging.WARNING: 60.0, logging.ERROR: 10.0}  # seconds
_MOST_MUTED = 100  # kinds of message; beyond it, new kinds are held back too


class RosHandler(logging.Handler):
    """Passes records to a ROS logger. Warnings and errors that differ only in their numbers are repeats."""

    def __init__(self, logger: Any) -> None:
        super().__init__(logging.INFO)
        self._logger = logger
        self._muted_until: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if record.levelno < logging.WARNING:
            self._logger.info(text)
            return
        now = time.monotonic()
        kind = re.sub(r"\d+", "", text)
        self._muted_until = {key: until for key, until in self._muted_until.items() if until > now}
        if kind in self._muted_until or len(self._muted_until) > _MOST_MUTED:
            return
        self._muted_until[kind] = now + _REPEAT_AFTER.get(record.levelno, 0)
        # rclpy ties a severity to each calling line.
        if record.levelno == logging.WARNING:
            self._logger.warning(text)
        else:
            self._logger.error(text)
