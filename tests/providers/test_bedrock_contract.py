"""The contract suite on Bedrock's models."""

from providers.bedrock_support import CLAUDE, NOVA, SONNET
from warmprefix_testing import AdapterContract


class TestClaude(AdapterContract):
    model = CLAUDE
    min_hit_ratio = 0.7
    supports_files = True
    supports_error_flags = True
    reports_cache_writes = True
    reports_cut_replies = True
    mends_history = True


class TestOlderClaude(TestClaude):
    model = SONNET


class TestNova(TestClaude):
    model = NOVA
