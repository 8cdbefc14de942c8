import pytest

from explain.traffic import Traffic


@pytest.fixture
def traffic(emulator, tmp_path):
    return Traffic(emulator, tmp_path)
