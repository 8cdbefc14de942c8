"""The manual's example adapter, and its contract suite."""

import importlib.util

import httpx2

from support import ROOT
from warmprefix_testing import AdapterContract

spec = importlib.util.spec_from_file_location("plain_adapter", ROOT / "docs/examples/plain-adapter/plain_adapter.py")
plain_adapter = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plain_adapter)
PlainAdapter = plain_adapter.PlainAdapter


class PlainContract(AdapterContract):
    model = "plain:local-model"
    plugins = [plain_adapter]
    min_hit_ratio = 0.7

    def client(self, emulator):
        return httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid")
