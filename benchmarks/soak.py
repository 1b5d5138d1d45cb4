"""100,000 objects with bad messages and requests among them, then overload: python -m benchmarks.soak"""

import itertools
import sys
import time
from typing import Any

import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray

from benchmarks.pipeline import as_message, crowd, running_node, wait_for

OBJECTS, PER_FRAME = 100_000, 20


def main() -> int:
    frames, broken = [as_message(crowd(PER_FRAME, seed, 400)) for seed in range(200)], as_message(crowd(2))
    broken.data.pop()
    sent, delays, health, requests, calls = (
        dict[int, float](),
        list[float](),
        dict[str, str](),
        list[Any](),
        itertools.count(),
    )
    with running_node("encoder:=builtin", "reuse:=false", "autosave_period:=5") as (node, process):
        publisher = node.create_publisher(PointCloud2, "objects", 1000)
        node.create_subscription(
            Detection3DArray,
            "uniadapter/detections",
            lambda a: delays.append(time.monotonic() - sent[a.header.stamp.sec]),
            100,
        )
        node.create_subscription(
            DiagnosticArray,
            "/diagnostics",
            lambda a: health.update({p.key: p.value for p in a.status[0].values}),
            10,
        )
        clients = [
            node.create_client(Trigger, f"uniadapter/{name}")
            for name in ("save_cache", "reset_cache", "undo_reset", "load_cache")
        ]
        wait_for(node, lambda: health and publisher.get_subscription_count())

        def send(message: Any) -> None:
            message.header.stamp.sec = len(sent) + 1
            sent[len(sent) + 1] = time.monotonic()
            publisher.publish(message)
            if len(sent) % 50 == 0:
                requests.append(clients[next(calls) % 4].call_async(Trigger.Request()))

        def report(phase: str) -> None:
            memory, (median, high) = (
                psutil.Process(process.pid).memory_info().rss / 1e6,
                1e3 * np.percentile(delays, [50, 99]),
            )
            print(f"{phase}: {memory:.0f} MB, latency p50 {median:.0f} ms, p99 {high:.0f} ms", flush=True)

        began, total = time.monotonic(), OBJECTS // PER_FRAME
        for n in range(1, total + 1):
            if n % 9 == 0:
                send(broken)
            send(frames[n % len(frames)])
            wait_for(node, lambda n=n: len(delays) >= n)
            if n % (total // 5) == 0:
                report(f"{n * PER_FRAME:,} objects")
        period, began = (time.monotonic() - began) / total / 10, time.monotonic()
        delays.clear()
        for n in range(4000):
            send(frames[n % len(frames)])
            wait_for(node, lambda n=n: time.monotonic() > began + n * period)
        report(f"then {4000 / (time.monotonic() - began):.0f} frames a second against {0.1 / period:.0f}")
        fates = ("answered", "dropped", "refused", "failed")
        wait_for(
            node,
            lambda: (
                sum(int(health[f"messages {fate}"]) for fate in fates) == len(sent)
                and all(r.done() for r in requests)
            ),
        )
        print(f"{len(sent)} sent:", ", ".join(f"{health[f'messages {fate}']} {fate}" for fate in fates))
        print(
            f"{sum(request.result().success for request in requests)} of {len(requests)} requests succeeded"
        )
        return int(process.poll() is not None or health["messages failed"] != "0")


if __name__ == "__main__":
    sys.exit(main())
