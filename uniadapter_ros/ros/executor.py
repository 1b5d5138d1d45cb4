"""An executor that runs input at once, and everything else on other threads."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.exceptions import InvalidHandle
from rclpy.executors import Executor, TimeoutException

_THREADS = 2  # for requests, and for parameters with transitions
_TIME_TO_START = 0.005  # seconds that another thread is given to take up a callback

_log = logging.getLogger(__name__)


class InputFirstExecutor(Executor):
    """Runs the callbacks of `inputs` on the spinning thread, and hands the rest to others.

    rclpy's MultiThreadedExecutor spins on a ready message until a thread has taken it, and so starves
    that very thread of the GIL: clouds would wait for up to a second.
    """

    def __init__(self, inputs: CallbackGroup, **options: Any) -> None:
        super().__init__(**options)
        self._inputs = inputs
        self._others = ThreadPoolExecutor(_THREADS)

    def spin_once(self, timeout_sec: float | None = None) -> None:
        # A handle is invalid when a subscription was replaced while it was waited on.
        with suppress(TimeoutException, InvalidHandle):
            handler, entity, _ = self.wait_for_ready_callbacks(timeout_sec=timeout_sec)
            if getattr(entity, "callback_group", self._inputs) is self._inputs:
                _run(handler)
            else:
                wait([self._others.submit(_run, handler)], _TIME_TO_START)

    def _take_subscription(self, subscription: Any) -> Any:
        """If taking raises, rclpy never frees the callback group, and all of its input freezes."""
        try:
            return super()._take_subscription(subscription)
        except InvalidHandle:
            return None
        except Exception as error:
            _log.error("a message on %s cannot be read: %s", subscription.topic_name, error)
            return None


def waiting_messages(subscription: Any) -> Iterator[Any]:
    """Take up to one queue's worth of messages, as the executor would, without a wait for each."""
    for _ in range(subscription.qos_profile.depth):
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
        if taken is None:
            return
        yield taken[0]


def _run(handler: Any) -> None:
    handler()
    if (error := handler.exception()) and not isinstance(error, InvalidHandle):
        _log.error("a callback failed: %s", error, exc_info=error)
