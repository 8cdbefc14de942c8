"""Requests for a worker process to make."""

import anthropic

from drives import asend, astream, send
from optimize.agents import MODELS, Agent
from warmprefix import Config, Conversation, Layer
from warmprefix_cli.targets import server_client
from warmprefix_optimize import optimize

CONFIG = Config(prompt_cache={"gemini_strategy": "implicit", "coalesce_seconds": 60})


def converse(api, url, rules, drive=send):
    if drive in (asend, astream):
        client = anthropic.AsyncAnthropic(api_key="dummy", base_url=url)
    else:
        client = server_client(api, url)
    layers = [Layer(id="rules", render=rules)]
    drive(Conversation(f"{api}:{MODELS[api]}", client=client, layers=layers, config=CONFIG), "Hi")


def post_optimized(api, url, rules):
    Agent(api, optimize(server_client(api, url), config=CONFIG)).post(rules)
