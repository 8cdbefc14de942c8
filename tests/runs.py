"""An agent that calls a tool at every step, and a run of it."""

from support import calling, results
from warmprefix import Conversation

TOO_LONG = r"(?i)too long|exceed|maximum context"


def asks_for_summary(exchange):
    return "Write a summary" in str(exchange.body)


def agent(exchange):
    return "What has been done so far." if asks_for_summary(exchange) else calling()


def work(chat, steps, tokens, drive=Conversation.send):
    for step in range(steps):
        drive(chat, results(chat, f"{step:03} " * tokens) or "go")
