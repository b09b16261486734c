"""The trained cascades, and their form in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from depthmark.calibration import InputError
from depthmark.detectors.cascades.cascade import Cascade
from depthmark.detectors.cascades.depths import RELIEF_SIZE
from depthmark.detectors.cascades.gradients import GRADIENTS
from depthmark.detectors.cascades.haar import RECTANGLE_SIZE, WINDOW_REACH, Region
from depthmark.detectors.cascades.probes import PROBE_SIZE, bulge_test
from depthmark.detectors.cascades.regions import STATIC_REGIONS
from depthmark.detectors.face import LANDMARKS, PRONASALE

PAPER_LANDMARKS = LANDMARKS[: PRONASALE + 1]
PAIRS = ("alare", "pupil", "endocanthion", "exocanthion", "cheilion")  # in the order of the search


class LandmarkCascade(NamedTuple):
    """A landmark's `cascade`, its static `region` around the nose tip, and its depth's weights.

    `depth_weights` (RELIEF_SIZE,) apply to `depths.relief`.
    """

    cascade: Cascade
    region: Region
    depth_weights: np.ndarray


class Sweep(NamedTuple):
    """How a frame is gone over, in millimetres: the steps of the grids, and the test of a bulge."""

    nose_step_mm: float = 15.0
    head_step_mm: float = 32.0
    across_mm: float = 36.0
    across_bulge_mm: float = 11.0
    down_mm: float = 22.0
    down_bulge_mm: float = 2.5

    @property
    def bulge_test(self) -> Cascade:
        return _bulge_test(self[2:4], self[4:])


_bulge_test = cache(bulge_test)


class PairCascades(NamedTuple):
    """The k pairs' cascades for a kernel, `joined` in the order of the search.

    They begin at `starts` (k + 1,). Each left twin follows its `right_rows` (k,) in LANDMARKS.
    """

    joined: Cascade
    starts: np.ndarray
    right_rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Cascades:
    """`gate` is the cascade of probes that picks the places where the `nose` cascade looks.
    `head` is another, which finds a face roughly even when its nose is hidden.

    `pairs` finds the right one of each of PAIRS, and is mirrored for the left one.
    A pair that training had no labels for is absent. `extras` are landmarks that the paper lacks.
    """

    gate: Cascade
    nose: Cascade
    head: Cascade
    pairs: dict[str, LandmarkCascade]
    extras: dict[str, LandmarkCascade] = field(default_factory=dict)
    sweep: Sweep = field(default_factory=Sweep)

    @property
    def names(self) -> tuple[str, ...]:
        """The paper's ten landmarks, the pronasale, then the extra ones."""
        return (*PAPER_LANDMARKS, *self.extras)

    @cached_property
    def depth_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of `names`, the weights (n, RELIEF_SIZE), and whether (n,) they are mirrored."""
        finders = [self.pairs.get(name.split("_")[0]) for name in PAPER_LANDMARKS]
        weights = [
            finder.depth_weights if finder else np.zeros(RELIEF_SIZE, np.float32)
            for finder in (*finders, *self.extras.values())
        ]
        mirrored = [name in PAPER_LANDMARKS and name.endswith("_left") for name in self.names]
        return np.array(weights), np.array(mirrored)

    @cached_property
    def in_order(self) -> PairCascades:
        present = [pair for pair in PAIRS if pair in self.pairs]
        cascades = [Cascade.untrained(RECTANGLE_SIZE), *(self.pairs[p].cascade for p in present)]
        return PairCascades(
            joined=Cascade(*map(np.concatenate, zip(*cascades, strict=True))),
            starts=np.cumsum([len(cascade.floors) for cascade in cascades]),
            right_rows=np.array([LANDMARKS.index(f"{pair}_right") for pair in present], int),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        groups = {name: getattr(self, name)._asdict() for name in ("gate", "nose", "head")}
        extras = {f"extra{i}": finder for i, finder in enumerate(self.extras.values())}
        for name, finder in (self.pairs | extras).items():
            groups[name] = finder.cascade._asdict() | {"depth": finder.depth_weights}
        arrays = {f"{name}_{key}": a for name, group in groups.items() for key, a in group.items()}
        regions = np.array([finder.region for finder in extras.values()], float).reshape(-1, 4)
        arrays["sweep"] = np.array(self.sweep)
        return arrays | {"extra_names": np.array(list(self.extras), str), "extra_regions": regions}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Cascades":
        """The inverse of `to_arrays`. Kernels trust a cascade, so a damaged one is refused here."""
        try:
            regions = np.asarray(arrays["extra_regions"], float)
            if not (np.abs(regions) < 500).all():
                raise ValueError("a sub-region is not near the nose")
            pairs = {
                pair: _read_finder(arrays, pair, STATIC_REGIONS[pair])
                for pair in PAIRS
                if f"{pair}_parts" in arrays
            }
            extras = {
                str(name): _read_finder(arrays, f"extra{i}", Region(*regions[i].tolist()))
                for i, name in enumerate(arrays["extra_names"])
            }
            gate, nose = _read(arrays, "gate", PROBE_SIZE), _read(arrays, "nose", RECTANGLE_SIZE)
            head = _read(arrays, "head", PROBE_SIZE)
            sweep = Sweep(*np.asarray(arrays["sweep"], float).tolist())
            if not all(1 <= length_mm < 200 for length_mm in sweep):
                raise ValueError("the sweep's lengths are out of range")
            return cls(gate, nose, head, pairs, extras, sweep)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"the model's cascades are damaged: {error}") from error


def _read_finder(arrays: Mapping[str, np.ndarray], name: str, region: Region) -> LandmarkCascade:
    weights = np.array(arrays[f"{name}_depth"], np.float32)
    if weights.shape != (RELIEF_SIZE,) or not np.isfinite(weights).all():
        raise ValueError(f"{name}_depth is malformed")
    return LandmarkCascade(_read(arrays, name, RECTANGLE_SIZE), region, weights)


def _read(arrays: Mapping[str, np.ndarray], name: str, part_size: int) -> Cascade:
    length = len(arrays[f"{name}_floors"])
    fields = []
    for key, like in Cascade.untrained(part_size)._asdict().items():
        array = arrays[f"{name}_{key}"]
        if array.shape != (length, *like.shape[1:]) or not np.isfinite(array).all():
            raise ValueError(f"{name}_{key} is malformed")
        fields.append(np.array(array, like.dtype, order="C"))
    cascade = Cascade(*fields)
    if part_size == RECTANGLE_SIZE:
        kinds, sides = cascade.parts[..., 0], cascade.parts[..., 1:].astype(int)
        if not np.isin(kinds, range(len(GRADIENTS))).all() or (abs(sides) > WINDOW_REACH).any():
            raise ValueError(f"a rectangle of {name} lies outside its window")
    return cascade
