"""Which parts of the autopilot are on."""

from typing import Annotated

from pydantic import BaseModel, Field, StrictBool

LEAST_RESULT_TOKENS = 100


class Settings(BaseModel):
    keep_warm: StrictBool | Annotated[int, Field(strict=True, ge=0)] = True
    clear_results: StrictBool = True
    compact: StrictBool | Annotated[int, Field(strict=True, ge=0)] = True
    recall: StrictBool = False
    max_result_tokens: Annotated[int, Field(strict=True, ge=LEAST_RESULT_TOKENS)] | None = None
