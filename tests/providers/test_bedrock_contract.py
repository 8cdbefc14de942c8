"""The contract suite on Bedrock's models."""

from providers.bedrock_support import CLAUDE, NOVA, SONNET
from warmprefix_testing import AdapterContract


class TestClaude(AdapterContract):
    model = CLAUDE
    min_hit_ratio = 0.7


class TestOlderClaude(TestClaude):
    model = SONNET


class TestNova(TestClaude):
    model = NOVA
