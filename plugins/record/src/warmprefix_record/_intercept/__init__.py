"""Standing between a plain client and its server. `watch` and `warmprefix_optimize` share this.

exchange.py     what an interceptor sees: a request and a response
hooks.py        hooking another library's method
flows.py        running interceptors, sync or async
on_httpx.py     the way into httpx, and so into the Anthropic and OpenAI SDKs
on_gemini.py    the way into Gemini's SDK, which has several HTTP libraries
on_botocore.py  the way into boto3's clients of Bedrock
clients.py      which client gets which interceptors
"""
