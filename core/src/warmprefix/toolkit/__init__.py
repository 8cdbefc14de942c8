"""The public names for authors of adapters, policies and tools, beyond those in `warmprefix` itself."""

from .._adapter import Abilities, CacheTerms
from .._attempt import MANAGED_HEADER, Attempt, current_attempt
from .._contracts import Overflow
from .._events import CacheFallback, CacheStorage, ModelError, ModelRequest, NoteSent, PrefixBreak, TokenUsage
from .._failures import LOST_ANSWER_STATUSES, error_text, http_status, may_have_been_served, read_overflow
from .._fingerprint import Location, Segment, compare, fingerprint
from .._formats import find_format, installed_formats, route_path, stored_cache_format
from .._hosts import session_header, session_id
from .._marking import Marking
from .._memo import Memo
from .._memory import Table, digest, on_fork, on_reset, reset_memory
from .._messages import is_text_type
from .._models import find_profile
from .._policy import Action, Outgoing, Past, Policy, Step
from .._profile import ModelProfile
from .._prompt.cutting import cut_results, result_content
from .._prompt.line_diff import line_diff
from .._prompt.notes import escape_joined_notes, escape_notes, note_text
from .._refusals import Refusals
from .._runtime.load_cache import forget_conversations
from .._runtime.plugins import check_plugin, find_adapter
from .._runtime.scheduler import arun_due_pings, run_due_pings
from .._runtime.twin_board import PrefixWrites, TwinBoard, share_twins
from .._runtime.twins import Twin
from .._state.journal import Journal, OpenJournal
from .._state.storage import journal_lines
from .._threads import outside_collector
from .._usage import BYTES_PER_TOKEN, reports_reads
from .._verdict import judge
from .._wire_format import CacheUse, ReplyUsage, StoredCache, System, WireFormat, latest_fields
from ._boundaries import Boundaries
from ._collector import EventCollector
from ._estimates import TOKENS_PER_FILE, tokens_of
from ._file_urls import document_from_url, image_from_url
from ._media import file_as_text, is_false_image, media_type_of
from ._names import respell
from ._parameters import ParameterNames
from ._schemas import (
    closed_schema,
    grammar_schema,
    grammar_tool_schema,
    object_schema,
    rewrite_schema,
    trimmed_schema,
    upgraded_schema,
    visit_schema,
)
from ._sdk import Body, SdkAdapter

__all__ = [
    "BYTES_PER_TOKEN",
    "LOST_ANSWER_STATUSES",
    "MANAGED_HEADER",
    "TOKENS_PER_FILE",
    "Abilities",
    "Action",
    "Attempt",
    "Body",
    "Boundaries",
    "CacheFallback",
    "CacheStorage",
    "CacheTerms",
    "CacheUse",
    "EventCollector",
    "Journal",
    "Location",
    "Marking",
    "Memo",
    "ModelError",
    "ModelProfile",
    "ModelRequest",
    "NoteSent",
    "OpenJournal",
    "Outgoing",
    "Overflow",
    "ParameterNames",
    "Past",
    "Policy",
    "PrefixBreak",
    "PrefixWrites",
    "Refusals",
    "ReplyUsage",
    "SdkAdapter",
    "Segment",
    "Step",
    "StoredCache",
    "System",
    "Table",
    "TokenUsage",
    "Twin",
    "TwinBoard",
    "WireFormat",
    "arun_due_pings",
    "check_plugin",
    "closed_schema",
    "compare",
    "current_attempt",
    "cut_results",
    "digest",
    "document_from_url",
    "error_text",
    "escape_joined_notes",
    "escape_notes",
    "file_as_text",
    "find_adapter",
    "find_format",
    "find_profile",
    "fingerprint",
    "forget_conversations",
    "grammar_schema",
    "grammar_tool_schema",
    "http_status",
    "image_from_url",
    "installed_formats",
    "is_false_image",
    "is_text_type",
    "journal_lines",
    "judge",
    "latest_fields",
    "line_diff",
    "may_have_been_served",
    "media_type_of",
    "note_text",
    "object_schema",
    "on_fork",
    "on_reset",
    "outside_collector",
    "read_overflow",
    "reports_reads",
    "reset_memory",
    "respell",
    "result_content",
    "rewrite_schema",
    "route_path",
    "run_due_pings",
    "session_header",
    "session_id",
    "share_twins",
    "stored_cache_format",
    "tokens_of",
    "trimmed_schema",
    "upgraded_schema",
    "visit_schema",
]
