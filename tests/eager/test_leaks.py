import gc
import sys

import numpy as np

from gelite import ops
from gelite.core.data import memory


def test_100_000_calls_with_changing_shapes_leave_nothing_behind():
    data = np.zeros(1 << 20, np.float32)

    def call(first, stop):
        for i in range(first, stop):
            rows, width = divmod(i // 4, 200)  # each shape comes four times in a row, then never
            ops.Softmax(data[: (rows + 1) * (width + 1)].reshape(rows + 1, width + 1))
        gc.collect()
        return sys.getallocatedblocks()

    settled = call(0, 4096)
    # A leak of one object for each of the 25,000 shapes would show; the plan cache holds fewer.
    assert call(4096, 104_096) - settled < 10_000
    assert len(memory._pool) <= memory._POOL_BUFFERS
    assert sum(buffer.nbytes for buffer in memory._pool) <= memory._POOL_BYTES
