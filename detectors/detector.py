"""Faces in one frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from depthmark.calibration import Camera, InputError
from depthmark.detectors import cascades
from depthmark.detectors.budget import Budget
from depthmark.detectors.face import LANDMARKS, PRONASALE, Face
from depthmark.detectors.fit.model import extended
from depthmark.detectors.fit.shape import Shape, drawn_to
from depthmark.detectors.fit.stage import STILL, Fit
from depthmark.detectors.model import Model, shipped_model
from depthmark.detectors.on_surface import settled
from depthmark.detectors.range_image import RangeImage, range_image
from depthmark.detectors.report import cascade_face, fitted_face
from depthmark.detectors.search import Search
from depthmark.detectors.surface.fitting import fit_view
from depthmark.detectors.surface.model import SurfaceModel, shipped_surface
from depthmark.detectors.surface.portrait import Portrait
from depthmark.detectors.surface.whole_face import Extras, WholeFace
from depthmark.detectors.tracking.identity import change_mm
from depthmark.detectors.tracking.smoothing import Smoother


class Detector:
    """Finds the faces in a depth frame, with no memory of earlier frames.

    `points` names further sets of landmarks, such as "ibug68" and "discovered". The `method`
    "cascade" is the paper's detector alone. `mesh`, `expression` and `signature` fill those fields
    of each Face, from the shipped surface model or another `surface`. A "neutral" mesh has no
    expression.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model | None = None,
        *,
        points: str | Sequence[str] = (),
        method: str = "fit",
        mesh: bool | Literal["neutral"] = False,
        expression: bool = False,
        signature: bool = False,
        surface: str | PathLike[str] | SurfaceModel | None = None,
    ) -> None:
        if not isinstance(model, Model):
            model = shipped_model() if model is None else Model.load(Path(model))
        if method not in ("fit", "cascade"):
            raise InputError(f"the method must be fit or cascade, not {method}")
        if mesh not in (False, True, "neutral"):
            raise InputError(f'mesh must be True, False or "neutral", not {mesh!r}')
        self.extras = Extras(mesh, expression, signature)
        if method == "cascade" and any(self.extras):
            raise InputError("the cascade method gives no mesh, expression or signature")
        if surface is not None:
            self.surface = (
                surface if isinstance(surface, SurfaceModel) else SurfaceModel.load(Path(surface))
            )
        asked = [points] if isinstance(points, str) else list(points)
        if missing := set(asked) - model.point_sets.keys():
            known = ", ".join(model.point_sets) or "none"
            raise InputError(f"the model has no point set called {min(missing)}; it has: {known}")
        wanted = list(dict.fromkeys([*model.default_sets, *asked]))
        if method == "cascade":
            findable = model.cascades.extras
            wanted = [name for name in wanted if model.point_sets[name].names[0] in findable]
            if lacking := set(asked) - set(wanted):
                raise InputError(f"the cascade method cannot find the points of {min(lacking)}")
        self.model, self.method = model, str(method)
        self._point_sets = [model.point_sets[name] for name in wanted]
        further = tuple(name for points in self._point_sets for name in points.names)
        self._extra_cascades = not model.cascades.extras.keys().isdisjoint(further)
        self.landmark_names = LANDMARKS + further
        if method == "cascade":
            self.landmark_names = model.cascades.names[: None if further else PRONASALE + 1]
        # The row of the fit that each landmark comes from: its own, unless it is a default one.
        same_as = np.concatenate([[-1] * len(LANDMARKS), *(s.same_as for s in self._point_sets)])
        self._rows = np.where(same_as < 0, np.arange(len(same_as)), same_as)
        self._budget = Budget()

    @cached_property
    def surface(self) -> SurfaceModel:
        """It is loaded only for extras, or for a tracker's ids."""
        return shipped_surface()

    @property
    def expression_names(self) -> list[str]:
        """The keys of each face's `expression`."""
        return self.surface.actions.names.tolist() if self.extras.expression else []

    @property
    def over_budget(self) -> bool:
        """Whether the last call ran out of time."""
        return self._budget.exceeded

    def detect(
        self, depth: np.ndarray, camera: Camera, budget_ms: float | None = None
    ) -> list[Face]:
        """The faces in `depth` (h, w), the nearest first. 0 or NaN is no depth.

        With a `budget_ms`, the work stops when the time is up, and landmarks come first.
        """
        self._budget.start(budget_ms)
        image = range_image(depth, camera)
        if self.method == "cascade":
            found = cascades.find_faces(image, self.model.cascades, self._extra_cascades)
            found.sort(key=lambda face: np.nanmin(face.points[:, 2]))
            names = self.landmark_names
            return [cascade_face(i, names, face, image, camera) for i, face in enumerate(found, 1)]
        fits = [self.completed(image, fit, new=True) for fit in self.fits(image)]
        faces = [self.report(i, fit, image, camera) for i, fit in enumerate(fits, 1)]
        for face, fit in zip(faces, fits, strict=True):
            self._add_extras(face, fit, image, camera)
        self._budget.finish()
        return faces

    def fits(self, image: RangeImage) -> list[Fit]:
        """The default landmarks of each face in `image`, the nearest first."""
        search = Search(self.model, image, in_bands=self._budget.limited)
        fits = search.resume(image, (), self._budget, fallback=True)
        return sorted(fits, key=lambda fit: fit.shape.nose_mm[2])

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first face does not wait for it."""
        rows, columns = np.ogrid[-60:60, -60:60]
        cone = 600 + 2 * np.hypot(rows, columns)
        camera, tip_mm = Camera(fx=300, fy=300), np.array([0, 0, 600], np.float32)
        self.detect(cone, camera)
        image = range_image(cone, camera)
        if self.method == "cascade":
            cascades.find_landmarks(image, self.model.cascades, tip_mm)
        else:
            fit = self.model.fit.finish(image, self.model.fit.start_at(tip_mm.tolist()))
            cascades.support_for(image, self.model.cascades, fit.shape.points)
            face = self.report(0, self.completed(image, fit, new=True), image, camera)
            self._add_extras(face, fit, image, camera)
            settled(image, fit, precise_mm=1e6)
            # The rest is a tracker's.
            Smoother(fit.shape)(fit.shape, fit.errors_mm, 1.0)
            change_mm(fit, fit, STILL)
            view = fit_view(image, fit, self.surface.fitter)
            if any(self.extras):
                Portrait(self.surface.metric, view).impose_on(view)

    def completed(self, image: RangeImage, fit: Fit, new: bool) -> Fit:
        """`fit` on the surface, with the further landmarks, which cascades start if it is `new`."""
        fit = self._with_point_sets(image, fit, new) if self._point_sets else fit
        return settled(image, fit, self.model.fit.thresholds.precise_mm)

    def _with_point_sets(self, image: RangeImage, fit: Fit, new: bool) -> Fit:
        hits_mm, count = {}, len(LANDMARKS)
        if new and self._extra_cascades:
            nose_mm, trained = fit.shape.points[PRONASALE], self.model.cascades
            found_mm = cascades.find_landmarks(image, trained, nose_mm, extras=True)
            hits_mm = dict(zip(trained.extras, found_mm[PRONASALE + 1 :], strict=True))
        points, errors_mm, hidden = [fit.shape.points], [fit.errors_mm], [fit.hidden]
        for further in self._point_sets:
            start = extended(fit.shape, further.blends, further.offsets_mm)
            if further.names[0] in hits_mm:
                own_mm = [hits_mm[name] for name in further.names]
                start = drawn_to(start, np.vstack([start.points[:count], own_mm]))
            fitted = further.stage(image, start)
            points.append(fitted.shape.points[count:])
            errors_mm.append(fitted.errors_mm[count:])
            hidden.append(fitted.hidden[count:])
        rows = self._rows
        return replace(
            fit,
            shape=Shape(fit.shape.axes, np.concatenate(points)[rows]),
            errors_mm=np.concatenate(errors_mm)[rows],
            hidden=np.concatenate(hidden)[rows],
        )

    def report(self, face_id: int, fit: Fit, image: RangeImage, camera: Camera) -> Face:
        """The Face for a whole `fit`."""
        return fitted_face(face_id, self.landmark_names, fit, self.model.fit, image, camera)

    def whole_face(self, smooth: bool) -> WholeFace | None:
        """What makes the extras for one more person, if any are wanted."""
        return WholeFace(self.surface, self.extras, smooth) if any(self.extras) else None

    def _add_extras(self, face: Face, fit: Fit, image: RangeImage, camera: Camera) -> None:
        if (whole_face := self.whole_face(smooth=False)) and self._budget.allows("surface"):
            view = fit_view(image, fit, self.surface.fitter)
            whole_face.sign(face, Portrait(self.surface.metric, view))
            whole_face.describe(face, view, fit, image, camera, self._budget)
