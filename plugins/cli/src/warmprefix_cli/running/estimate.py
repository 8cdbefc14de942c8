"""What `--optimize` and `--pin-system` would have saved: noted in the program's processes, and priced afterwards."""

import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from warmprefix_optimize import Estimate, estimate_all

from ..explaining.saving import Saving

if TYPE_CHECKING:
    from warmprefix_prices import Prices

OPTIMIZE, PIN_SYSTEM = "--optimize", "--pin-system"


@cache
def _adapter() -> TypeAdapter[Estimate]:
    return TypeAdapter(Estimate)


def note_estimates(run_folder: str, flags: list[str]) -> None:
    """For the flags that this run does not have."""
    _adapter()  # Now, since the garbage collector may be what ends a request.
    for flag in flags:
        estimate_all(partial(_note, run_folder, flag), pin_system=flag == PIN_SYSTEM)


def _note(run_folder: str, flag: str, estimate: Estimate) -> None:
    path = Path(run_folder, f"estimate{flag}.{os.getpid()}")
    # A worker may outlive the run, and its folder.
    with suppress(OSError), path.open("ab", buffering=0) as file:
        file.write(_adapter().dump_json(estimate) + b"\n")


def read_saving(run_folder: str, flag: str, prices: "Prices") -> Saving:
    saving = Saving()
    for path in Path(run_folder).glob(f"estimate{flag}.*"):
        saving.processes += 1
        with path.open("rb") as file:
            for line in file:
                with suppress(ValidationError):  # The last line of a process that was killed.
                    saving.add(_adapter().validate_json(line), prices)
    return saving
