"""OpenTelemetry spans for warmprefix requests."""

from contextlib import AbstractContextManager

from warmprefix import Event, hookimpl

from ._telemetry import Telemetry

__all__ = ["Telemetry"]

_default = Telemetry()


@hookimpl(optionalhook=True)
def around_call(request: str, model: str, started: float) -> AbstractContextManager[object]:
    """What `plugins=["otel"]` runs while the SDK works."""
    return _default.around_call(request, model, started)


@hookimpl
def on_event(event: Event) -> None:
    """What `plugins=["otel"]` runs."""
    _default.on_event(event)
