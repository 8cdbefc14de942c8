"""Calling boto3."""

from collections.abc import Generator
from functools import partial
from typing import Any

from warmprefix.toolkit import LOST_ANSWER_STATUSES, current_attempt, session_header

from ._blocks import Json, for_boto3

_READ_SECONDS = 600  # boto3's own 60 is too short for a long reply, which it would then ask for again.
_POOLED_CONNECTIONS = 100


def new_client() -> Any:
    import boto3
    from botocore.config import Config

    config = Config(read_timeout=_READ_SECONDS, max_pool_connections=_POOLED_CONNECTIONS)
    return boto3.Session().client("bedrock-runtime", config=config)  # The default session is not safe in threads.


def fixed_credentials(client: Any) -> tuple[str, str]:
    """A client's access key and token. Empty for those that renew themselves: reading them may make a request."""
    signer = getattr(client, "_request_signer", None)
    access_key = getattr(getattr(signer, "_credentials", None), "__dict__", {}).get("access_key", "")
    return access_key, getattr(getattr(signer, "_auth_token", None), "token", "")


def post(client: Any, body: Json, stream: bool) -> Any:
    """The response, or the events of a stream."""
    client.meta.events.register_first("before-send.bedrock-runtime", _on_try, unique_id="warmprefix-try")
    client.meta.events.register("response-received.bedrock-runtime", _on_answer, unique_id="warmprefix-answer")
    messages = [message | {"content": list(map(for_boto3, message["content"]))} for message in body["messages"]]
    arguments = body | {"messages": messages}
    if stream:
        return _events(client, arguments)
    return _call(client.converse, arguments)


def _call(method: Any, arguments: Json) -> Any:
    from botocore.exceptions import ClientError

    try:
        return method(**arguments)
    except ClientError as error:
        # Where other SDKs have it, and so where the conversation looks.
        error.status_code = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        raise


def _events(client: Any, arguments: Json) -> Generator[Json, None, None]:
    from botocore.exceptions import EventStreamError

    response = _call(client.converse_stream, arguments)
    stream = response["stream"]
    current_attempt().hang_up = partial(_hang_up, stream)
    try:
        for event in stream:
            if "messageStop" in event:  # The reply's id is in a header.
                event["messageStop"]["ResponseMetadata"] = response.get("ResponseMetadata", {})
            yield event
    except EventStreamError as error:
        if error.response["Error"]["Code"] == "validationException":  # A refusal may come as the first event.
            error.status_code = 400
        raise
    finally:
        stream.close()


def _hang_up(stream: Any) -> bool:
    """End a read that another thread is blocked in. Closing the socket would not wake it."""
    try:
        stream._raw_stream.shutdown()
    except (AttributeError, ValueError, RuntimeError, OSError):  # There is no socket, or it is back in its pool.
        return False
    return True


# botocore repeats a failed try unseen. One that got no answer may have been billed.


def _on_try(request: Any, **_: Any) -> None:
    attempt = current_attempt()
    attempt.unanswered += 1
    if attempt.session and (name := session_header(request.url)):
        request.headers.setdefault(name, attempt.session)


def _on_answer(response_dict: Json | None, **_: Any) -> None:
    attempt = current_attempt()
    if response_dict and response_dict["status_code"] not in LOST_ANSWER_STATUSES:
        attempt.unanswered = max(attempt.unanswered - 1, 0)
