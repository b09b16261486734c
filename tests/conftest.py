from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _runtime_folder():
    """Where the default socket goes. pytest's own paths can be too long for one."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder)


# Each test has its own, and wider fixtures have one that is not the user's.
runtime_folder = pytest.fixture(_runtime_folder, autouse=True, name="runtime_folder")
_shared = pytest.fixture(_runtime_folder, autouse=True, name="_shared", scope="session")
