"""The public names for authors of adapters, policies and tools, beyond those in `warmprefix` itself."""

from .._adapter import Memo, Report
from .._attempt import Attempt, current_attempt
from .._contracts import Overflow
from .._events import CacheFallback, CacheStorage, ModelError, ModelRequest, NoteSent, PrefixBreak, TokenUsage
from .._fingerprint import Location, Segment, compare, fingerprint
from .._memory import on_reset, reset_memory
from .._messages import is_text_type
from .._policy import Action, Policy, Step
from .._prompt.line_diff import line_diff
from .._prompt.notes import escape_notes, note_text
from .._runtime.plugins import check_plugin, find_adapter
from .._runtime.scheduler import arun_due_pings, run_due_pings
from .._runtime.twins import Twin
from .._verdict import judge
from ._collector import Collector, EventCollector
from ._media import file_as_text, media_type_of
from ._names import respell
from ._schemas import closed_schema, object_schema, rewrite_schema, trimmed_schema, upgraded_schema, visit_schema
from ._sdk import Body, SdkAdapter

__all__ = [
    "Action",
    "Attempt",
    "Body",
    "CacheFallback",
    "CacheStorage",
    "Collector",
    "EventCollector",
    "Location",
    "Memo",
    "ModelError",
    "ModelRequest",
    "NoteSent",
    "Overflow",
    "Policy",
    "PrefixBreak",
    "Report",
    "SdkAdapter",
    "Segment",
    "Step",
    "TokenUsage",
    "Twin",
    "arun_due_pings",
    "check_plugin",
    "closed_schema",
    "compare",
    "current_attempt",
    "escape_notes",
    "file_as_text",
    "find_adapter",
    "fingerprint",
    "is_text_type",
    "judge",
    "line_diff",
    "media_type_of",
    "note_text",
    "object_schema",
    "on_reset",
    "reset_memory",
    "respell",
    "rewrite_schema",
    "run_due_pings",
    "trimmed_schema",
    "upgraded_schema",
    "visit_schema",
]
