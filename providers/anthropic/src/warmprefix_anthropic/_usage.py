"""What anybody's response reports of its tokens."""

from warmprefix.toolkit import ParameterNames, ReplyUsage, latest_fields

from ._blocks import Json
from ._decoding import decode


def usage_in(events: list[Json]) -> ReplyUsage:
    snapshots = [part for event in events for part in (event, event.get("message"), event.get("delta"))]
    report = {name: latest_fields(snapshots, name) for name in ("usage", "diagnostics")}
    reply = decode(report, binds_thinking=False, names=ParameterNames())
    ids = [snapshot["id"] for snapshot in snapshots if isinstance(snapshot, dict) and snapshot.get("id")]
    return ReplyUsage(reply.usage, reply.diagnosis, ids[0] if ids else "", reply.prompt_usage)
