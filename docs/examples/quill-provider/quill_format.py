"""The shape of Quill, a made-up API. This is all that `watch`, `optimize` and `explain` know of it.

    POST /v1/compose
    {"engine": "q1",
     "gadgets": [{"label": "grep", "about": "Searches.", "takes": {...}}],
     "preamble": [{"words": "Be brief.", "keep_warm": true}],
     "turns": [{"by": "person", "pieces": [{"words": "Hello", "keep_warm": true}]}]}

    {"pieces": [{"words": "Hi."}], "ended": "done", "meter": {"fresh": 0, "recalled": 9, "kept": 4, "said": 2}}

The server caches a prompt only up to a piece with `keep_warm`, for ten minutes. It takes three such
markers in a request.
"""

from typing import Any

from warmprefix import Usage
from warmprefix.toolkit import Marking, ModelProfile, ReplyUsage, WireFormat, find_profile, latest_fields

Json = dict[str, Any]

MARKER = "keep_warm"
MOST_MARKERS = 3
ANY_ENGINE = ModelProfile(
    caching="marked",
    min_cache_tokens=256,
    read_price=0.1,
    lifetimes=[{"seconds": 600, "longest": 600, "write_price": 1.25}],
)


class KeepWarm(Marking):
    def takes_marker(self, part: Json, message: Json | None) -> bool:
        return message is not None

    def marked(self, part: Json, seconds: int) -> list[Json]:
        return [part | {MARKER: True}]


class QuillFormat(WireFormat):
    name = "quill"
    paths = (r"/v1/compose$",)
    model_field = "engine"
    tools_field = "gadgets"
    system_fields = ("preamble",)
    history_field = "turns"
    parts_field = "pieces"
    text_fields = ("words", "pieces")
    marker_fields = (MARKER,)
    refusals = {"markers": MARKER}

    def find_profile(self) -> ModelProfile:
        return find_profile(self.model, self.config, default=ANY_ENGINE)

    def tool_name(self, tool: Json) -> str | None:
        return tool.get("label")

    def is_reply(self, message: Json) -> bool:
        return message["by"] == "engine"

    def marking(self, body: Json, refused: frozenset[str]) -> Marking | None:
        return None if "markers" in refused else KeepWarm(lifetimes=(600,), budget=MOST_MARKERS)

    def read_usage(self, events: list[Json]) -> ReplyUsage:
        meter = latest_fields(events, "meter")
        if not meter:
            return ReplyUsage(Usage())
        usage = Usage(
            input_tokens=meter["fresh"] + meter.get("recalled", 0) + meter.get("kept", 0),
            output_tokens=meter["said"],
            cached_input_tokens=meter.get("recalled"),  # None where there is no figure: unknown is not zero.
            cache_creation_input_tokens=meter.get("kept"),
        )
        return ReplyUsage(usage)
