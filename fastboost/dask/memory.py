"""Keeps a worker well below its memory limit. Dask's own spilling comes too late for a large allocation."""

import asyncio
import sys
from typing import Any

import distributed

_FULL = 0.5  # of the limit


def make_room(n_bytes: int = 0) -> None:
    """Within a task: have Dask spill partitions to disk until there is room for so much more."""
    worker: Any = distributed.get_worker()
    limit = worker.memory_manager.memory_limit

    def is_full() -> bool:
        return worker.monitor.get_process_memory() + n_bytes > _FULL * limit

    async def spill() -> None:
        while is_full():
            if arrow := sys.modules.get("pyarrow"):  # it holds on to hundreds of megabytes that were freed
                arrow.default_memory_pool().release_unused()
            if not is_full() or not worker.data.fast or worker.data.evict() < 0:
                return

    if limit and hasattr(worker.data, "evict") and is_full():
        asyncio.run_coroutine_threadsafe(spill(), worker.loop.asyncio_loop).result()
