"""Runs the node: `adapter_node`, or `python -m uniadapter_ros.ros`."""

import gc
import logging
import os
import signal
import sys
import threading

import rclpy
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.ros.executor import InputFirstExecutor
from uniadapter_ros.ros.logs import RosHandler

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> int:
    for number in _SIGNALS:  # until the node is up, there is nothing to save
        signal.signal(number, lambda *_: os._exit(0))
    from uniadapter_ros.ros.node import AdapterNode

    gc.freeze()  # or each full collection would stall a frame to scan torch's modules

    # rclpy's own handlers would end the context before the markers are cleared.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = AdapterNode()
    except UniAdapterError as error:
        rclpy.logging.get_logger("uniadapter").fatal(f"cannot start: {error}")
        return 1
    log = logging.getLogger("uniadapter_ros")
    log.setLevel(logging.INFO)
    log.addHandler(RosHandler(node.get_logger()))
    autostart = node.get_parameter("autostart").value
    if autostart and node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
        return 1

    stop = threading.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    executor = InputFirstExecutor(node.inputs)
    executor.add_node(node)
    try:
        if autostart:
            node.trigger_activate()
        while not stop.is_set():
            executor.spin_once(0.1)
    finally:
        node.on_shutdown(None)
    if not executor.shutdown(1.0) or node.busy:
        os._exit(0)  # the cache is saved; a thread inside torch would abort an orderly exit
    node.destroy_node()
    rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
