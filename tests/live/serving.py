"""A real `warmprefix serve`, all of whose routes lead to one emulator."""

import os
import re
import subprocess
import sys
import threading

import httpx2

from benchmarks.proxy.contestants import upstream_options

START_SECONDS = 120
MAIN = "from warmprefix_cli.main import app; app()"


class Served:
    def __init__(self, upstream, *flags, port=0, token=""):
        command = [sys.executable, "-c", MAIN, "serve", f"--port={port}", *flags, *upstream_options(upstream)]
        environment = os.environ | {"WARMPREFIX_TOKEN": token}
        self._process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        timeout = threading.Timer(START_SECONDS, self._process.kill)
        timeout.start()
        first_export = self._process.stdout.readline()
        timeout.cancel()
        self.url, self.port = re.search(r"http://127\.0\.0\.1:(\d+)", first_export).group(0, 1)
        self._client = httpx2.Client(base_url=self.url, headers={"x-api-key": "dummy"}, timeout=60, trust_env=False)

    def send(self, *requests):
        """Each is a path and a body for Anthropic. Gives their statuses."""
        return [self._client.post(f"/anthropic{path}", json=body).status_code for path, body in requests]

    def get(self, path):
        return self._client.get(path)

    def stop(self):
        self._client.close()
        self._process.terminate()
        self._process.wait(timeout=60)
        self._process.stdout.close()
