"""Bedrock's InvokeModel on Claude: Anthropic's bodies, with Bedrock's errors and streams."""

import base64
from collections.abc import Iterator

from .anthropic_messages import Messages
from .converse_api import Converse
from .handler import Context
from .records import Json
from .refusal import Refusal
from .streams import AWS_EVENT_STREAM, aws_event


class Invoke(Messages):
    stream_type = AWS_EVENT_STREAM

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.streams = self.exchange.path.endswith("-stream")

    @staticmethod
    def error(refusal: Refusal) -> Json:
        """botocore reads `message`, and Anthropic's SDK the rest."""
        return Messages.error(refusal) | Converse.error(refusal)

    @staticmethod
    def error_headers(refusal: Refusal) -> dict[str, str]:
        return Converse.error_headers(refusal)

    def stream(self, reply: Json) -> Iterator[bytes]:
        for event in self.events(reply):
            data = event.partition("data: ")[2].strip()
            yield aws_event("chunk", {"bytes": base64.b64encode(data.encode()).decode()})
