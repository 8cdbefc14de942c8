"""What an error on a call about a cachedContent means."""

import re
from typing import Literal, NamedTuple

from warmprefix.toolkit import LOST_ANSWER_STATUSES, http_status

HOUR = 3600
DAY = 24 * HOUR

_OUTAGE_SECONDS = 30


class Pause(NamedTuple):
    """How widely and how long a failure to create or renew holds."""

    reason: str
    extent: Literal["prefix", "model", "account"]
    seconds: int


def pause_after(error: Exception) -> Pause:
    status = http_status(error)
    if status == 429:
        return Pause("over the quota", "account", HOUR)
    if status not in (400, 403, 404):
        return Pause("the service is unavailable", "account", _OUTAGE_SECONDS)
    if status == 400 and re.search(r"too small|minimum token count", str(error)):
        return Pause("the prefix is too small", "prefix", DAY)
    if status == 400 and "not support" not in str(error):
        return Pause("refused with 400", "prefix", HOUR)
    return Pause(f"refused with {status}", "model", HOUR)


def is_gone(error: Exception) -> bool:
    """Whether an error on a call that named a cache says that there is no such cache."""
    status = http_status(error)
    if status == 400:
        return bool(re.search(r"cached?.?content.*(expired|not found|not exist)", str(error), re.I))
    if status == 403:
        return bool(re.search(r"cached?.?content", str(error), re.I))
    return status == 404


def is_unanswered(error: Exception) -> bool:
    """Whether the server's own answer never came, so that it may have carried the call out."""
    return http_status(error) in (None, *LOST_ANSWER_STATUSES)


def is_timeout(error: Exception) -> bool:
    """By the name of its class, since the SDK may run on any of several HTTP libraries."""
    return "Timeout" in type(error).__name__


def describe(error: Exception) -> str:
    """For a log: the class and the status. The message may quote the prompt or a key."""
    status = http_status(error)
    name = type(error).__name__
    return f"{name}, status {status}" if status else name
