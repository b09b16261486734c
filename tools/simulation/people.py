"""Random people: the head model, pushed beyond its own modes, with expressions and hair."""

from typing import NamedTuple

import numpy as np

from depthmark.detectors import LANDMARKS
from depthmark.tools.simulation import props
from depthmark.tools.simulation.ages import Ages
from depthmark.tools.simulation.covers import cloth_over
from depthmark.tools.simulation.head_model import HeadModel, Part, similarity
from depthmark.tools.simulation.surface import Surface

# The largest weight of each mode in an expression. A name stands for both of its sides.
EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "smile": {"mouthSmile": 1, "cheekRaiser": 0.7, "eyeSquint": 0.5, "mouthDimple": 0.4},
    "laugh": {"mouthSmile": 1, "jawOpen": 0.45, "mouthUpperUp": 0.6, "mouthLowerDown": 0.6},
    "grin": {"mouthSmile": 0.6, "mouthUpperUp": 0.8, "mouthLowerDown": 0.9, "mouthStretch": 0.5},
    "talk": {"jawOpen": 0.35, "mouthFunnel": 0.4, "mouthStretch": 0.4, "mouthLowerDown": 0.4},
    "gape": {"jawOpen": 1, "browInnerUp": 0.8, "browOuterUp": 0.8, "eyeWide": 0.8},
    "shout": {"jawOpen": 1, "mouthStretch": 0.9, "mouthLowerDown": 0.7, "mouthUpperUp": 0.5},
    "grimace": {"mouthStretch": 1, "mouthRollLower": 0.6, "mouthRollUpper": 0.6, "eyeSquint": 1},
    "pout": {"mouthPucker": 1, "mouthFunnel": 0.6, "cheekPuff": 0.8},
    "frown": {"browDown": 1, "noseSneer": 0.7, "mouthFrown": 0.9, "mouthPress": 0.6},
}
_EXPRESSION_SHARES = (0.34, 0.11, 0.08, 0.06, 0.11, 0.08, 0.05, 0.05, 0.06, 0.06)

# Ways in which real faces differ more than the head model's do. Each is a bump's centre and sigmas,
# and how far it pushes at one standard deviation, all in millimetres.
_TRAITS = {
    "shallow eye sockets": ((33, -30, 38), (19, 15, 25), (0, 0, -3.2)),
    "full cheeks": ((42, -3, 35), (20, 20, 25), (0.5, 0, -2.2)),
    "low bridge": ((0, -27, 18), (9, 16, 20), (0, 0, 2.2)),
    "folds at the inner corners": ((16, -29, 37), (6, 8, 10), (0, 0, -1.6)),
    "flat nose": ((0, 0, 0), (14, 16, 13), (0, 0, 2.2)),
    "forward mouth": ((0, 38, 15), (22, 14, 25), (0, 0, -2.2)),
    "full lips": ((0, 39, 12), (16, 6, 9), (0, 0, -1.5)),
    "hooded lids": ((34, -40, 33), (13, 4, 12), (0, 0.6, -1.3)),
    "bags under the eyes": ((32, -21, 36), (11, 4, 12), (0, 0, -0.9)),
}

# Where faces are lopsided: a landmark, the bump's sigma, and its push at one standard deviation.
_ODDITIES = (
    ("pogonion", 23, (7.5, 2, 2)),
    ("pronasale", 15, (4.5, 1.2, 1.2)),
    ("cheilion", 15, (2.5, 4.5, 1.5)),
    ("pupil", 18, (1.2, 2, 1.5)),
    ("alare", 12, (2, 2, 2)),
    ("subnasale", 14, (2.5, 1.5, 2)),
)
_ODDITY_SHARES = (0.42, 0.23, 0.22, 0.06, 0.04, 0.03)


class Person(NamedTuple):
    """A face at rest: `vertices` (n, 3), turned and scaled to lie on the mean face, then `size`."""

    vertices: np.ndarray
    size: float


class Population:
    """Draws people from a head model."""

    def __init__(self, heads: HeadModel) -> None:
        self.heads = heads
        mean, skin = heads.mean, heads.parts <= Part.HEAD
        self._folded = np.column_stack([np.abs(mean[:, 0]), mean[:, 1:]])
        self._side = np.tanh(mean[:, :1] / 12)
        self._ages, self._face = Ages(mean), np.flatnonzero(heads.parts == Part.FACE)[::2]
        self._warps = self._warp_fields()
        self._core = np.flatnonzero(skin & (np.linalg.norm(mean - (0, -8, 20), axis=1) < 72))[::8]
        self._brows = [self._near((34, y, 30), (19, 4.5, 15)) * skin for y in (-49, -53, -57)]
        self._lashes = self._near((33, -35.5, 34), (12, 1.8, 9)) * skin
        self._traits = np.array(
            [np.outer(self._near(at, sigmas), push) for at, sigmas, push in _TRAITS.values()],
            np.float32,
        )
        self._corneas = self._near((32.4, -32, 34), (5, 5, 6)) * (heads.parts == Part.EYE)
        self._lip_line = self._near((0, 38, 20), (25, 2, 30)) * skin
        lips = self._near((0, 38, 15), (22, 7, 30))
        self._beard = np.clip((mean[:, 1] - 17) / 8, 0, 1) * (1 - lips) ** 3 * skin
        self._beard *= np.clip((115 - mean[:, 1]) / 20, 0, 1) * np.clip(
            (110 - mean[:, 2]) / 20, 0, 1
        )
        self._scalp_triangles = heads.triangles[skin[heads.triangles].all(axis=1)]
        self._scalp_triangles = self._scalp_triangles[
            self._above_hairline_mm(-45)[self._scalp_triangles[:, 0]] > 0
        ]

    def person(
        self, rng: np.random.Generator, variety: float = 1.0, oddities: float = 0.0
    ) -> Person:
        """A `variety` of 0 keeps to the head model's own adults. 1 adds warps and all ages.

        `oddities` is how many features are lopsided, on average.
        """
        heads, years = (
            self.heads,
            _random_age(rng) if variety and rng.random() < variety / 2 else None,
        )
        # The second family brings its own differences, and young faces differ less.
        spread = 1 + variety * rng.uniform(0, 0.2) if years is None else min(0.5 + years / 50, 0.9)
        weights = (spread * rng.standard_normal(len(heads.identity))).astype(np.float32)
        vertices = heads.mean + np.tensordot(weights, heads.identity, 1)
        change_mm, growth = (0, 1) if years is None else self._ages.draw(years, rng)
        vertices += change_mm
        variety *= min(spread, 1)
        pushes = rng.standard_normal((self._warps.shape[1], 6), np.float32)
        warp = variety * rng.uniform(0, 1.3) * (self._warps @ pushes)
        # The first four go together, as they do between the world's populations.
        traits = 0.8 * rng.standard_normal(len(_TRAITS), np.float32)
        traits[:4] += rng.normal(0.3, 0.7)
        warp[:, :3] += variety * np.tensordot(traits, self._traits, 1)
        warp[:, :1] *= self._side
        warp[:, 4:] *= self._side
        vertices += warp[:, :3] + 0.3 * warp[:, 3:]  # mostly symmetric, as faces are
        vertices *= np.exp(variety * rng.normal(0, (0.02, 0.02, 0.045))).astype(np.float32)
        vertices, size = _laid_on(vertices, self._core, heads.mean)
        for _ in range(rng.poisson(oddities)):
            vertices += self._lopsided(rng)
        return Person(vertices, size * growth)

    def _lopsided(self, rng: np.random.Generator) -> np.ndarray:
        """Displacements (n, 3) that push one feature aside, as a palsy or a fracture does."""
        name, reach_mm, push_mm = _ODDITIES[rng.choice(len(_ODDITIES), p=_ODDITY_SHARES)]
        name += rng.choice(("_right", "_left")) if name not in LANDMARKS else ""
        sigmas_mm = reach_mm * np.exp(rng.normal(0, 0.27) + rng.normal(0, 0.12, 3))
        centre_mm = self.heads.mean[self.heads.points[name]] + rng.normal(0, reach_mm / 7, 3)
        offsets = (self.heads.mean - centre_mm.astype(np.float32)) / sigmas_mm.astype(np.float32)
        bump = np.exp(-np.einsum("ij,ij->i", offsets, offsets) / 2)
        push = rng.normal(0, push_mm)
        push *= min(1, 0.7 * sigmas_mm.min() / np.linalg.norm(push))  # or the skin would fold
        return np.outer(bump, push.astype(np.float32))

    def covering(self, vertices: np.ndarray, rng: np.random.Generator) -> Surface:
        """A mask, a scarf or a dressing on the head with `vertices` (n, 3)."""
        return cloth_over(vertices[self._face], rng)

    def expression(self, name: str | None, rng: np.random.Generator) -> np.ndarray:
        """Displacements (n, 3) for one of EXPRESSIONS, or any, with a blink or glance at times."""
        name = name or rng.choice(list(EXPRESSIONS), p=_EXPRESSION_SHARES)
        strength = rng.uniform(0.3, 1.15)
        wanted = {
            mode: top * strength * rng.uniform(0.5, 1) for mode, top in EXPRESSIONS[name].items()
        }
        wanted["eyeBlink"] = rng.choice((0, rng.uniform(0, 0.5), 1), p=(0.5, 0.35, 0.15))
        wanted[rng.choice(("eyeLookUp", "eyeLookDown"))] = rng.uniform(0, 0.3)
        names = self.heads.expression_names
        weights = np.array([wanted.get(mode.split("_")[0], 0) for mode in names], np.float32)
        if name != "neutral":
            weights[rng.integers(len(names), size=3)] += rng.exponential(0.2, 3)
        used = np.flatnonzero(weights)
        return np.tensordot(np.minimum(weights[used], 1), self.heads.expression[used], 1)

    def dressed(
        self, vertices: np.ndarray, rng: np.random.Generator, skin_delay_mm: float = 0.0
    ) -> list[Surface]:
        """The head with `vertices` (n, 3) and what grows on it or is worn, the skin first.

        Hair and eyes seem to stand out by the sensor's `skin_delay_mm`.
        """
        fuzz = rng.standard_normal(len(vertices), np.float32)
        brows_mm = rng.uniform(-0.5, 2) + rng.uniform(0.2, 1) * skin_delay_mm
        relief = self._brows[rng.integers(3)] * (brows_mm + rng.uniform(0, 0.5) * fuzz)
        relief += self._lashes * (rng.uniform(0, 1) + rng.uniform(0.2, 1.2) * skin_delay_mm)
        relief += (self.heads.parts == Part.EYE) * (rng.uniform(-1.1, 0.7) * skin_delay_mm)
        relief -= self._lip_line * (rng.uniform(0, 0.9) * skin_delay_mm)
        # Sensors see through the cornea, and a dark iris delays no light.
        relief += self._corneas * (rng.uniform(0, 1) * skin_delay_mm - rng.uniform(0, 3.5))
        if rng.random() < 0.15:
            relief += self._beard * rng.exponential(3.5) * (1 + 0.15 * fuzz)
        skin = vertices + relief[:, None].astype(np.float32) * self.heads.normals
        surfaces = [Surface(skin, self.heads.triangles)]
        hair = {
            "roughness_mm": rng.uniform(0.5, 4),
            "grain_mm": rng.uniform(1.5, 6),
            "dropout": rng.choice((0, rng.uniform(0, 0.5), 1), p=(0.55, 0.33, 0.12)),
        }
        upper, lower = (vertices[self.heads.points[name]] for name in ("ibug_62", "ibug_66"))
        if lower[1] - upper[1] > 12:
            tongue_mm = lower + np.array([0, rng.uniform(-10, 0), rng.uniform(22, 50)])
            surfaces.append(props.blob((20, rng.uniform(6, 14), 22)).moved(np.eye(3), tongue_mm))
        if rng.random() < 0.4:  # few sensors, and few meshes, reach into the nostrils
            right, left = (
                vertices[self.heads.points[f"alare_{side}"]] for side in ("right", "left")
            )
            plug = props.blob((0.4 * (left[0] - right[0]), rng.uniform(3, 6), 11))
            surfaces.append(plug.moved(np.eye(3), (right + left) / 2 - (0, 0, 1)))
        if rng.random() < 0.85:
            above_mm = self._above_hairline_mm(rng.uniform(-105, -48))
            lift = np.clip(above_mm / rng.uniform(6, 30), -0.5, 1) * rng.uniform(4, 28)
            scalp = vertices + lift[:, None].astype(np.float32) * self.heads.normals
            grown = (above_mm[self._scalp_triangles] > 0).all(axis=1)
            surfaces.append(Surface(scalp, self._scalp_triangles[grown], **hair))
        if rng.random() < 0.3:
            surfaces.append(props.curtain(rng)._replace(**hair))
        if rng.random() < 0.06:
            surfaces.append(props.brim(rng))
        if rng.random() < 0.14:
            surfaces += props.glasses(vertices[self.heads.points["nasion"]], rng)
        return surfaces

    def _above_hairline_mm(self, fringe_y_mm: float) -> np.ndarray:
        """How far (n,) each vertex is above a hairline that falls from the fringe to the nape."""
        _, y, z = self.heads.mean.T
        return np.interp(z, (45, 95, 135, 180), (fringe_y_mm, -40, -40, 50)) - y

    def _near(self, centre_mm: tuple[float, ...], sigmas_mm: tuple[float, ...]) -> np.ndarray:
        """A Gaussian bump (n,) on both sides of the head."""
        distances = ((self._folded - centre_mm) / sigmas_mm) ** 2
        return np.exp(-distances.sum(axis=1) / 2).astype(np.float32)

    def _warp_fields(self) -> np.ndarray:
        """Smooth bumps (n, k) in millimetres, which move features independently of each other."""
        rng = np.random.default_rng(0)
        features = self._folded[[self.heads.points[name] for name in LANDMARKS]]
        face = self._folded[self.heads.parts == Part.FACE]
        # The mesh is densest about the eyes and lips, so most of the small bumps land there.
        centres = {
            (35, 0.7): face[rng.integers(len(face), size=10)],
            (14, 0.9): np.unique(features, axis=0),
            (7, 0.4): face[rng.integers(len(face), size=36)],
        }
        bumps = [
            height_mm * self._near(centre, (sigma_mm,))
            for (sigma_mm, height_mm), group in centres.items()
            for centre in group
        ]
        return np.column_stack(bumps)


def _random_age(rng: np.random.Generator) -> float:
    """In years. A fifth are children, and half of those infants."""
    return 14 * rng.random() ** 3.5 if rng.random() < 0.2 else rng.uniform(16, 90)


def _laid_on(vertices: np.ndarray, core: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, float]:
    """`vertices` (n, 3), moved so that their `core` lies on the mean's, and their former size."""
    rotation, size, offset_mm = similarity(mean[core], vertices[core])
    return (vertices - offset_mm) @ (rotation / size), size
