"""Running what may block from async code."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


async def in_own_thread(function: Callable[[], Result]) -> Result:
    """Not on the loop's few shared threads, where one user's slow call would stall another's."""
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="warmprefix")
    try:
        return await asyncio.get_running_loop().run_in_executor(executor, contextvars.copy_context().run, function)
    finally:
        executor.shutdown(wait=False)
