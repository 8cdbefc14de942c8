"""The public names for authors of adapters and tools, beyond those in `warmprefix` itself."""

from .adapter import Memo, Report
from .events import CacheFallback, CacheStorage, ModelRequest, NoteSent, PrefixBreak, TokenUsage
from .evidence import Location, Segment, compare, fingerprint, judge
from .plugins import find_adapter
from .sdk import Body, Collector, SdkAdapter

__all__ = [
    "Body",
    "CacheFallback",
    "CacheStorage",
    "Collector",
    "Location",
    "Memo",
    "ModelRequest",
    "NoteSent",
    "PrefixBreak",
    "Report",
    "SdkAdapter",
    "Segment",
    "TokenUsage",
    "compare",
    "find_adapter",
    "fingerprint",
    "judge",
]
