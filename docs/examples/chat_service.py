"""A chat service for many tenants. Any worker can serve any chat, and it answers with server-sent events.

MODEL names the model, and without it the emulator answers. DATABASE is the store's URL, and BUDGET the dollars that
one chat may cost.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterable, AsyncIterator
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from warmprefix import ConflictError, Conversation, Layer, RenderContext, StorageError, quote
from warmprefix_prices import Budget
from warmprefix_sql import Store

MODEL = os.environ.get("MODEL", "anthropic:claude-opus-5-5")
DATABASE = os.environ.get("DATABASE", "sqlite:///chats.db")
NAME = r"^[\w.@-]{1,100}$"  # No slash, so one user's keys never begin as another's do.
Message = Annotated[str, Body(embed=True, pattern=r"\S")]

RULES = "Answer from the handbook excerpts. If they do not say, tell the customer so. " * 300  # Yours will be longer.
HANDBOOKS = {
    "bakery": {"refund": "Cakes are refunded on the day of sale.", "open": "We open at six."},
    "garage": {"refund": "Unused parts are refunded within 30 days.", "open": "We open at eight."},
}


def make_client() -> Any:
    if "MODEL" in os.environ:
        return None  # The SDK's default, which the process shares.
    from warmprefix_testing import Emulator

    return Emulator(respond=lambda _: "This reply is the emulator's.").client(MODEL, asynchronous=True)


async def retrieve(ctx: RenderContext) -> str:
    await asyncio.sleep(0)  # In place of a search service.
    found = [text for word, text in HANDBOOKS[ctx.state].items() if word in ctx.input.lower()]
    return "\n".join(quote(text, source="handbook") for text in found)


LAYERS = [
    Layer(id="rules", priority=100, render=RULES, checkpoint=True),  # Every tenant reads the same entry up to here.
    Layer(id="tenant", priority=200, render=lambda ctx: f"You answer for the {ctx.state}."),
    Layer(id="excerpts", priority=700, render=retrieve),
]


def folder_of(tenant: str, user: Annotated[str, Header(alias="x-user", pattern=NAME)] = "guest") -> str:
    """How the keys of this user's chats begin. The header stands in for your authentication."""
    if tenant not in HANDBOOKS:
        raise HTTPException(404, "There is no such tenant.")
    return f"{tenant}/{user}/"


async def open_chat(
    tenant: str,
    folder: Annotated[str, Depends(folder_of)],
    chat_id: Annotated[str, Path(pattern=NAME)],
    message: Message,  # So that a bad request opens nothing.
) -> AsyncIterator[Conversation]:
    """A second tab waits for the first one's reply, and then sees it."""
    journal = store.journal(folder + chat_id, wait=10)
    try:
        chat = await Conversation.aopen(
            MODEL, journal=journal, layers=LAYERS, client=client, state=tenant, plugins=[budget]
        )
    except ConflictError:
        raise HTTPException(409, "Another reply in this chat is under way.") from None
    async with chat:
        yield chat


store = Store(DATABASE)
budget = Budget(float(os.environ.get("BUDGET", 1)))
client = make_client()
app = FastAPI()


@app.exception_handler(StorageError)
def database_is_down(_: Request, error: StorageError) -> JSONResponse:
    logging.error("%s", error)
    return JSONResponse({"detail": "Try again later."}, 503)


@app.post("/{tenant}/chats/{chat_id}", response_class=EventSourceResponse)
async def answer(chat: Annotated[Conversation, Depends(open_chat)], message: Message) -> AsyncIterable[ServerSentEvent]:
    try:
        async with chat.astream(message) as stream:
            async for text in stream:
                yield ServerSentEvent(event="text", data=text)
    except Exception as error:  # The status has been sent. The turn was not kept, so the client may send again.
        logging.error("A reply failed: %s", error)
        yield ServerSentEvent(event="error", data=type(error).__name__)
        return
    usage = stream.reply.usage
    yield ServerSentEvent(event="done", data={"input": usage.input_tokens, "cached": usage.cached_input_tokens})


@app.delete("/{tenant}/chats")
def erase_user(folder: Annotated[str, Depends(folder_of)]) -> dict[str, int]:
    return {"erased": store.delete(*store.keys(folder))}
