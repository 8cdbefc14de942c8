"""A loopback server for the Quill example. It caches at markers and nowhere else, and counts four bytes as a token."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

MARKER = "keep_warm"
MOST_MARKERS = 3
LEAST_TOKENS = 256


class Quill:
    def __init__(self):
        self.url = None
        self.takes_markers = True
        self.lines = []
        self._entries = set()

    @property
    def meters(self):
        return [line["response"]["meter"] for line in self.lines if line["status"] == 200]

    def respond(self, path, body):
        status, response = self._answer(path, body)
        self.lines.append({"url": self.url + path, "request": body, "status": status, "response": response})
        return status, response

    def _answer(self, path, body):
        if path != "/v1/compose":
            return 404, {"trouble": "No such path."}
        prompt, marked = body["engine"], []
        pieces = [piece | {"by": turn["by"]} for turn in body["turns"] for piece in turn["pieces"]]
        for item in [*body.get("gadgets", []), *body.get("preamble", []), *pieces]:
            prompt += json.dumps({name: value for name, value in item.items() if name != MARKER})
            if item.get(MARKER):
                marked.append(prompt)
        if len(marked) > (MOST_MARKERS if self.takes_markers else 0):
            return 400, {"trouble": f"Your plan does not allow so much {MARKER}."}

        marked = [prefix for prefix in marked if len(prefix) // 4 >= LEAST_TOKENS]
        recalled = max((len(prefix) // 4 for prefix in marked if prefix in self._entries), default=0)
        kept = max((len(prefix) // 4 for prefix in marked), default=0) - recalled
        self._entries.update(marked)
        meter = {"fresh": len(prompt) // 4 - recalled - kept, "recalled": recalled, "kept": kept, "said": 2}
        return 200, {"pieces": [{"words": f"Answer {len(body['turns'])}."}], "ended": "done", "meter": meter}


@contextmanager
def serving():
    quill = Quill()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status, response = quill.respond(self.path, body)
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        quill.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield quill
        finally:
            server.shutdown()
