import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Tests start many processes, each of which would take a second to compile what it imports.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.dont_write_bytecode = False
    sys.pycache_prefix = str(Path(__file__).parents[1] / ".bytecode_cache")
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads spin on other workers' cores


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """The whole suite takes every core. Files that are named are done sooner in one process."""
    cores = yield
    return 0 if config.args_source == config.ArgsSource.ARGS else cores


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: "/training/" not in item.nodeid)


@pytest.fixture(autouse=True, scope="session")
def _kernels(worker_id, tmp_path_factory):
    """One worker compiles the detector, and the others load it from numba's cache."""
    if worker_id != "master":
        from depthmark.detectors import Detector

        with FileLock(tmp_path_factory.getbasetemp().parent / "kernels.lock"):
            Detector().warm_up()


def _runtime_folder():
    """Where the default socket goes. pytest's own paths can be too long for one."""
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder)


# Each test has its own, and wider fixtures have one that is not the user's.
runtime_folder = pytest.fixture(_runtime_folder, autouse=True, name="runtime_folder")
_shared = pytest.fixture(_runtime_folder, autouse=True, name="_shared", scope="session")
