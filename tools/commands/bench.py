"""`depthmark bench`."""

from typing import Annotated

import typer

from depthmark.tools.commands.options import (
    ExpressionOption,
    MeshOption,
    Method,
    MethodOption,
    ModelOption,
    PointsOption,
    SignatureOption,
    extras,
)


def bench(
    width: Annotated[int, typer.Option(min=240, max=4096)] = 640,
    height: Annotated[int, typer.Option(min=180, max=4096)] = 480,
    model: ModelOption = None,
    points: PointsOption = None,
    method: MethodOption = Method.FIT,
    mesh: MeshOption = False,
    expression: ExpressionOption = False,
    signature: SignatureOption = False,
) -> None:
    """Time each stage on this machine, on simulated frames of one face."""
    import numpy as np

    from depthmark.detectors import Detector
    from depthmark.tools.benchmarks.clips import FRAMES, PLAIN, simulated
    from depthmark.tools.benchmarks.timing import stages, times_ms

    wanted = extras(method, mesh, expression, signature)
    detector = Detector(model, points=points or (), method=method, **wanted)
    frames, camera, _ = simulated(PLAIN._replace(shape=(height, width)))
    print(f"{f'{width}x{height}':<20}{'median ms':>11}{'p99 ms':>9}")
    for name, work in stages(detector, frames, camera):
        times_ms(work, FRAMES, FRAMES)  # compiles, and fills the caches
        median_ms, p99_ms = np.percentile(times_ms(work, FRAMES, 300), (50, 99))
        print(f"{name:<20}{median_ms:>11.3f}{p99_ms:>9.3f}", flush=True)
