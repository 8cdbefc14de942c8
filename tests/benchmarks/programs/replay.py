"""Sends a sequence again, as it was captured or through `optimize`."""

import json
import re
from itertools import zip_longest

import httpx2

from warmprefix_optimize import optimize
from warmprefix_testing import Emulator, Turn

from .reading import Block, meaning_of
from .stage import bill, fresh_emulator, post
from .traffic import BrokenRun, Json, Request, Sequence


def replay(sequence: Sequence, *, optimized: bool, on_estimate=None) -> float:
    """Gives the bill."""
    with fresh_emulator() as emulator, httpx2.Client(transport=emulator.transport) as client:
        if optimized:
            optimize(client, on_estimate=on_estimate)
        start = emulator.now()
        reply_ids: dict[str, str] = {}
        for number, request in enumerate(sequence.requests):
            emulator.advance(max(start + request.time - emulator.now(), 0))
            try:
                send(client, emulator, request, reply_ids)
            except BrokenRun as error:
                raise BrokenRun(f"{sequence.name}, request {number}: {error}") from None
        return bill(emulator)


def send(client: httpx2.Client, emulator: Emulator, request: Request, reply_ids: dict[str, str]) -> None:
    body = with_new_ids(request.body, reply_ids)
    if request.reply:
        emulator.script(Turn(request.reply["text"], request.reply["tool_calls"]))
    response = post(client, request.path, body, request.headers)
    if request.reply:
        reply_ids[request.reply["id"]] = re.search(r'"id": "((msg|resp)_\w+)"', response.text)[1]
    # `optimize` would hide a refusal by sending the request again as it came.
    if emulator.refusals:
        raise BrokenRun(f"The rewritten request was refused: {json.dumps(emulator.refusals[0].response)}")
    require_same_meaning(body, emulator.exchanges[-1].body)


def with_new_ids(body: Json, reply_ids: dict[str, str]) -> Json:
    """A history that the server holds is named by an id of this run."""
    match body:
        case {"previous_response_id": str(captured)}:
            return body | {"previous_response_id": reply_ids.get(captured, captured)}
        case {"thread": {"previous_message_id": str(captured)} as thread}:
            return body | {"thread": thread | {"previous_message_id": reply_ids.get(captured, captured)}}
    return body


def require_same_meaning(given: Json, sent: Json) -> None:
    theirs, ours = meaning_of(given), meaning_of(sent)
    if given.get("previous_response_id") and len(ours) == len(theirs) + 2:
        ours = without_added_message(ours, theirs)
    for expected, found in zip_longest(theirs, ours):
        if expected != found:
            raise BrokenRun(f"The model reads other words or roles.\nGiven: {expected!r:.400}\nSent:  {found!r:.400}")


def without_added_message(ours: list[Block], theirs: list[Block]) -> list[Block]:
    """A chained request may gain one developer message, which withdraws instructions that the server stored."""
    for index, block in enumerate(ours):
        if block == Block("start", "developer") and ours[:index] + ours[index + 2 :] == theirs:
            return theirs
    return ours
