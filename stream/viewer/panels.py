"""What the viewer shows of one frame: pictures, and the marks that the page draws over them."""

import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Face, Landmark
from depthmark.detectors.cascades import Cascades, search_view
from depthmark.detectors.cascades.gradients import (
    GRADIENTS,
    MIRRORED_X_GRADIENT,
    STEEPEST,
    X_ABS_GRADIENT,
    X_GRADIENT,
)
from depthmark.detectors.cascades.haar import Region
from depthmark.detectors.range_image import range_image
from depthmark.stream.frame import Frame
from depthmark.stream.output import printable
from depthmark.stream.viewer.advice import advise, mean_error_mm, why_no_face
from depthmark.stream.viewer.playback import Shown
from depthmark.stream.viewer.portrait import NAME_PLACES, portrait
from depthmark.stream.viewer.reach import Reach, reach
from depthmark.stream.viewer.shading import data_url, shade_scene
from depthmark.stream.viewer.upright import Upright, nose_mm, pose_of
from depthmark.stream.wire.messages import Map

# Above the brow, clear of the landmarks: an origin, the head's x and y, and -z, where it looks.
_AXES_MM = np.array([(0, 0, 0), (45, 0, 0), (0, 45, 0), (0, 0, -45)]) + np.array([0, -115, 45])
_PORTRAIT_SIDE, _SMALL_PORTRAIT_SIDE = 320, 200  # for a face alone, and in company
_EXPRESSIONS_SHOWN = 4


def draw_panels(shown: Shown, cascades: Cascades, device: Map) -> Map:
    """Everything is shown upright. `device` is the camera as the status describes it."""
    frame, result, file = shown.frame, shown.result, shown.file
    panels: Map = {"file": file and [file.number, file.total], "faces": [], "gradients": []}
    if frame is None or result is None:
        return panels | {"source": printable(file.source if file else ""), "problem": shown.problem}
    upright, limits, latency_ms = Upright(frame), None, None
    faces = [upright.face(face) for face in result.faces if face.landmarks]
    faces.sort(key=lambda face: face.id)
    if not frame.placement:
        limits = reach(upright.camera, upright.depth_mm.shape, device.get("baseline_mm"))
    if not result.replay and result.captured_ns and result.published_ns:
        latency_ms = (result.published_ns - result.captured_ns) / 1e6
    side = _PORTRAIT_SIDE if len(faces) < 3 else _SMALL_PORTRAIT_SIDE
    return panels | {
        "source": printable(result.source),
        "frame": result.frame,
        "work_ms": shown.work_ms,
        "latency_ms": latency_ms,
        "over_budget": bool(result.over_budget),
        "reach_mm": limits,
        "scene": scene_picture(upright, [nose_mm(face)[2] for face in faces]),
        "faces": [_face_panel(upright, face, limits, side) for face in faces],
        "no_face": None if faces else why_no_face(upright, limits)._asdict(),
        "gradients": _gradients(upright, faces[0], cascades) if faces else [],
    }


def warm_up(cascades: Cascades) -> None:
    """Compile the close-ups' kernels now. Later, that would hold up the stream."""
    nose = Landmark(np.array([0.0, 0, 600]), np.zeros(2), None, True)
    face = Face(0, 0.0, None, {"pronasale": nose})
    upright = Upright(Frame(np.zeros((2, 2), np.uint16), Camera(600, 600), ""))
    portrait(upright, pose_of(face), 8)
    _gradients(upright, face, cascades)


def scene_picture(upright: Upright, distances_mm: list[float]) -> Map:
    """The whole frame, dimmed behind the faces at `distances_mm`, or else from its front on."""
    if not distances_mm and (samples_mm := upright.depth_mm[::8, ::8]).any():
        distances_mm = [0.85 * float(np.quantile(samples_mm[samples_mm > 0], 0.02)) - 100]
    grey = shade_scene(upright.depth_mm, upright.camera, float(max(distances_mm, default=0)))
    return {"picture": data_url(grey), "aspect": grey.shape[1] / grey.shape[0]}


def _face_panel(upright: Upright, face: Face, limits: Reach | None, side: int) -> Map:
    pose, xyz_mm = pose_of(face), np.array([point.xyz for point in face.landmarks.values()])
    front = portrait(upright, pose, side, mesh=face.mesh)
    places = zip(upright.shares(xyz_mm).tolist(), front.shares(xyz_mm).tolist(), strict=True)
    weights = face.expression or {}
    strongest = sorted(weights, key=weights.__getitem__, reverse=True)[:_EXPRESSIONS_SHOWN]
    return {
        "id": int(face.id),
        "advice": advise(face, upright, limits)._asdict(),
        "confidence": float(face.confidence),
        "quality": face.quality and float(face.quality),
        "distance_mm": None if upright.frame.mesh_unit else float(nose_mm(face)[2]),
        "error_mm": mean_error_mm(face),
        "angles": face.pose and [pose.yaw, pose.pitch, pose.roll],
        "axes": upright.shares(_AXES_MM @ pose.rotation.T + pose.translation).tolist(),
        "portrait": data_url(front.picture),
        "points": [
            {
                "name": name,
                "kind": "measured" if point.measured else "inferred",
                "in_scene": in_scene,
                "at": at,
                "name_at": NAME_PLACES.get(name),
            }
            for (name, point), (in_scene, at) in zip(face.landmarks.items(), places, strict=True)
        ],
        "expression": {name: float(weights[name]) for name in strongest},
    }


def _gradients(upright: Upright, face: Face, cascades: Cascades) -> list[Map]:
    """Each gradient image, with the sub-regions of the cascades whose first feature reads it."""
    image = range_image(upright.depth_mm, upright.camera)
    view = search_view(image, cascades, nose_mm(face))
    side_mm = view.gradients.shape[1] * view.cell_mm

    def box(region: Region) -> list[float]:
        """Left, right, top and bottom, as shares of the image."""
        return np.clip(np.divide(region, side_mm) + 0.5, 0, 1).tolist()

    greys = np.tanh(view.gradients / STEEPEST * 3)  # most of a face has gentle slopes
    signed = np.arange(len(GRADIENTS)) != X_ABS_GRADIENT
    greys[signed] = (greys[signed] + 1) / 2
    return [
        {
            "name": name,
            "picture": data_url((255 * greys[kind]).astype(np.uint8), "png"),
            "nose": box(view.nose_box),
            "regions": {
                landmark: box(region)
                for landmark, region in view.regions.items()
                if _first_gradient(cascades, landmark) == kind
            },
        }
        for kind, name in enumerate(GRADIENTS)
    ]


def _first_gradient(cascades: Cascades, landmark: str) -> int:
    pair, _, side = landmark.rpartition("_")
    kind = int(cascades.pairs[pair].cascade.parts.flat[0])
    return MIRRORED_X_GRADIENT if (kind, side) == (X_GRADIENT, "left") else kind
