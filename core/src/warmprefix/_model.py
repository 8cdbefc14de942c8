"""The base of every contract."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Deferred schemas keep `import warmprefix` quick.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )
