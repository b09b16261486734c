"""When kernels are compiled and loaded. The cache is tested on a small package of its own."""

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


AFTER_WARMING_UP = """
import gc
from itertools import islice
from numba.core.dispatcher import Dispatcher
from depthmark.detectors import Detector, Tracker
from depthmark.stream.demo import demo_frames

def loaded():
    kernels = [each for each in gc.get_objects() if type(each) in Dispatcher.__subclasses__()]
    return {{(each.__name__, signature) for each in kernels for signature in each.signatures}}

frames, tracker = list(islice(demo_frames(), 6)), Tracker(Detector({options}), budget_ms=1000)
tracker.detector.warm_up()
before = loaded()
for frame in frames:
    tracker.rehearse(frame.depth, frame.camera)
    (face,) = tracker.update(frame.depth, frame.camera, frame.index / 30, defer=True)
    tracker.catch_up()
print(len(before) > 5, loaded() - before)
"""


@pytest.mark.parametrize("options", ["", "points=['discovered']", "method='cascade'"])
def test_warming_up_leaves_no_kernel_for_a_live_frame_to_wait_for(options):
    command = [sys.executable, "-c", AFTER_WARMING_UP.format(options=options)]
    assert subprocess.check_output(command, text=True).strip() == "True set()"
