"""Recently published detections, so that one can be taught by its stamp and id."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.prediction import Prediction

_BUDGET = 128 << 20  # bytes


def _size(item: Object) -> int:
    return 2 * item.xyz.nbytes + 8192


class Recent:
    """The oldest are dropped once their points fill the budget."""

    def __init__(self) -> None:
        self._items: OrderedDict[tuple[int, str], Object] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def add(self, stamp: int, predictions: Sequence[Prediction]) -> None:
        with self._lock:
            for prediction in predictions:
                if replaced := self._items.pop((stamp, prediction.id), None):
                    self._bytes -= _size(replaced)
                self._items[stamp, prediction.id] = prediction.item
                self._bytes += _size(prediction.item)
            while self._bytes > _BUDGET:
                self._bytes -= _size(self._items.popitem(last=False)[1])

    def find(self, stamp: int, id: str) -> Object:
        with self._lock:
            if (stamp, id) not in self._items:
                raise UniAdapterError(
                    f"no recent detection has id '{id}' and stamp {stamp // 10**9}.{stamp % 10**9:09}: "
                    "copy both from a message on ~/detections"
                )
            return self._items[stamp, id]
