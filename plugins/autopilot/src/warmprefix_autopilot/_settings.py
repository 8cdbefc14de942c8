"""Which parts of the autopilot are on."""

from typing import Annotated

from pydantic import BaseModel, Field, StrictBool


class Settings(BaseModel):
    keep_warm: StrictBool | Annotated[int, Field(strict=True, ge=0)] = True
    clear_results: StrictBool = True
    compact: StrictBool | Annotated[int, Field(strict=True, ge=0)] = True
