"""An error of ours never reaches the caller."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from warmprefix import ConfigError
from warmprefix.toolkit import Table

logger = logging.getLogger("warmprefix")

_warned = Table[bool](64)


@contextmanager
def failing_open() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Any other error's text may quote a prompt.
        cause = str(error) if isinstance(error, ConfigError) else type(error).__name__
        warn_once(f"A request was not optimized: {cause}. Calls are not affected.")


def warn_once(message: str) -> None:
    if not _warned.get(message):
        _warned.put(message, True)
        logger.warning(message)
