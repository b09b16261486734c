"""The kernels' cache, on a small package of its own."""

import shutil
import subprocess
import sys

import pytest

from depthmark.detectors import compiled

HELPER = """
from package.compiled import helper

@helper
def scaled(value):
    return {factor} * value
"""
KERNEL = """
import sys
import numpy as np
from package.compiled import kernel
from package.scale import scaled

@kernel
def answer(value):
    return scaled(np.full(1, value)[0])

print(answer(7), answer.stats.cache_hits.total(), "numba.np.linalg" in sys.modules)
"""


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "package").mkdir()
    shutil.copy(compiled.__file__, folder)
    (folder / "scale.py").write_text(HELPER.format(factor=2))
    (folder / "answer.py").write_text(KERNEL)
    return folder


def run(package):
    """The kernel's answer, whether it came from the cache, and whether the compiler was loaded."""
    code = f"import sys; sys.path.append({str(package.parent)!r}); import package.answer"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_second_run_does_without_the_compiler(package):
    assert run(package) == ["14", "0", "True"]
    assert run(package) == ["14", "1", "False"]


def test_an_upgrade_of_a_helper_in_another_file_reaches_the_kernel(package):
    assert run(package)[0] == "14"
    (package / "scale.py").write_text(HELPER.format(factor=10))
    assert run(package)[0] == "70"
