"""When kernels are compiled and loaded. The cache is tested on a small package of its own."""

import shutil
import subprocess
import sys

import pytest

from depthmark.detectors import compiled

HELPER = """
from base.compiled import helper

@helper
def scaled(value):
    return {factor} * value
"""
KERNEL = """
import sys
import numpy as np
from base.compiled import kernel
from {home}.scale import scaled

@kernel
def answer(value):
    return scaled(np.full(1, value)[0])

print(answer(7), answer.stats.cache_hits.total(), "numba.np.linalg" in sys.modules)
"""


def install(root, home):
    """`base` holds the decorators, `package` a kernel, and `home` the helper that it calls."""
    for name in ("base", "package"):
        (root / name).mkdir()
    shutil.copy(compiled.__file__, root / "base")
    (root / home / "scale.py").write_text(HELPER.format(factor=2))
    (root / "package" / "answer.py").write_text(KERNEL.format(home=home))


def run(root):
    """The kernel's answer, whether it came from the cache, and whether the compiler was loaded."""
    code = f"import sys; sys.path.append({str(root)!r}); import package.answer"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize("home", ["base", "package"])
def test_the_cache_spares_the_compiler_until_a_helper_in_another_file_is_upgraded(tmp_path, home):
    install(tmp_path, home)
    assert run(tmp_path) == ["14", "0", "True"]
    assert run(tmp_path) == ["14", "1", "False"]
    (tmp_path / home / "scale.py").write_text(HELPER.format(factor=10))
    assert run(tmp_path) == ["70", "0", "True"]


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
    (face,) = tracker.update(frame.depth, frame.camera, frame.index / 30, defer=True)
    tracker.catch_up()
print(len(before) > 5, loaded() - before)
"""


@pytest.mark.parametrize("options", ["", "points=['discovered']", "method='cascade'"])
def test_warming_up_leaves_no_kernel_for_a_live_frame_to_wait_for(options):
    command = [sys.executable, "-c", AFTER_WARMING_UP.format(options=options)]
    assert subprocess.check_output(command, text=True).strip() == "True set()"
