"""Changing what an open conversation works with: its model, its tools and its prefix."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .._prompt import edits
from .._state.records import Queued
from .._tools import ToolLike
from .session import Session


def switch_model(session: Session, model: str, client: Any, options: Mapping[str, Any] | None) -> None:
    with session.lock:
        session.check_idle()
        state, old = session.snapshot()
        route, setup = old.route_to(state.setup, model, client, options)
        route.check_client_fits(model)
        session.commit(edits.switch_model(state, setup), replace(old, route=route))
    session.cancel_ping()
    old.adapter.close()


def set_tools(session: Session, tools: Iterable[ToolLike]) -> None:
    with session.lock:
        state, old = session.snapshot()
        offers = old.offers.with_tools(tools)
        session.commit(offers.change(state), replace(old, offers=offers))


def rebuild(session: Session) -> None:
    with session.lock:
        state, old = session.snapshot()
        offers = old.offers.without_omitted()
        fields = {"queued": (Queued(kind="rebuild"),), "layers": dict.fromkeys(sorted(old.offers.omitted_layers))}
        session.commit(offers.change(state).model_copy(update=fields), replace(old, offers=offers))
