"""The emulator with warmprefix's keep-warm pings on its clock. The `_emulator` package imports nothing of ours."""

from warmprefix.toolkit import arun_due_pings, run_due_pings

from . import _emulator


class Emulator(_emulator.Emulator):
    __doc__ = _emulator.Emulator.__doc__

    def _run_timers(self) -> float | None:
        return run_due_pings()

    async def _arun_timers(self) -> float | None:
        return await arun_due_pings()
