from functools import partial

import pytest

from support import save_under
from warmprefix_skills import Bundle


@pytest.fixture
def save(tmp_path):
    """Write a file under the test's folder."""
    return partial(save_under, tmp_path)


@pytest.fixture
def bundle():
    def bundle(files=None, name="pdf", body="Use the script.", **more):
        text = f"---\nname: {name}\ndescription: Fill in forms.\n---\n{body}\n"
        return Bundle({"SKILL.md": text, **(files or {})}, **more)

    return bundle
