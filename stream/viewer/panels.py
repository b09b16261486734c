"""What the viewer shows of one frame: pictures, and the marks that the page draws over them."""

import base64
from dataclasses import replace

import cv2
import numpy as np

from depthmark.calibration import Camera
from depthmark.detectors import Face, Landmark, Pose, aligned_face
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
from depthmark.stream.viewer.advice import advise, mean_error_mm, measured_count, nose_mm
from depthmark.stream.viewer.shading import shade
from depthmark.stream.wire.messages import Map
from depthmark.stream.wire.record import Result

_AXIS_MM = 70.0
_LONGEST_SIDE = 1280
_BRIGHTNESS, _DIMMEST = 0.85, 0.14  # of the subject, under marks that must stand out, and the room


def draw_panels(frame: Frame, result: Result, work_ms: float, cascades: Cascades) -> Map:
    """Everything is shown upright. The gradient images are of the nearest face."""
    depth, camera = frame.camera.upright(frame.depth)
    faces = [_upright(face, frame, camera, depth.shape) for face in result.faces if face.landmarks]
    faces.sort(key=lambda face: nose_mm(face)[2])
    latency_ms = None
    if not result.replay and result.captured_ns and result.published_ns:
        latency_ms = (result.published_ns - result.captured_ns) / 1e6
    return {
        "source": result.source,
        "frame": result.frame,
        "work_ms": work_ms,
        "latency_ms": latency_ms,
        "over_budget": bool(result.over_budget),
        "scene": _scene(depth, camera, faces),
        "faces": [_face_marks(depth, camera, face) for face in faces],
        "advice": advise(depth, camera, faces),
        "gradients": _gradients(depth, camera, faces[0], cascades) if faces else [],
    }


def warm_up(cascades: Cascades) -> None:
    """Compile the close-ups' kernels now. Later, that would hold up the stream."""
    nose = np.array([0.0, 0, 600])
    landmarks = {"pronasale": Landmark(nose, np.zeros(2), None, True)}
    face = Face(0, 0.0, Pose(np.eye(3), nose), landmarks)
    depth, camera = np.zeros((2, 2), np.uint16), Camera(600, 600)
    _aligned(depth, camera, face)
    _gradients(depth, camera, face, cascades)


def _upright(face: Face, frame: Frame, camera: Camera, shape: tuple[int, ...]) -> Face:
    """`face`, from the input's frame to that of the upright `camera`."""
    turn = frame.camera.from_upright
    xyz = frame.to_camera(np.array([point.xyz for point in face.landmarks.values()])) @ turn
    uv = camera.project(xyz, shape)
    landmarks = {
        name: point._replace(xyz=xyz[i], uv=uv[i])
        for i, (name, point) in enumerate(face.landmarks.items())
    }
    if face.pose is None:
        return replace(face, landmarks=landmarks)
    rotation, translation = face.pose
    if frame.placement:
        rotation = frame.placement.rotation.T @ rotation
    pose = Pose(turn.T @ rotation, frame.to_camera(translation) @ turn)
    return replace(face, landmarks=landmarks, pose=pose)


def _scene(depth: np.ndarray, camera: Camera, faces: list[Face]) -> Map:
    """Shaded depth, which fades behind the faces or, with none, behind what is nearest."""
    step = -(-max(depth.shape) // _LONGEST_SIDE)
    coarse = depth[::step, ::step]
    grey = shade(coarse, Camera(camera.fx / step, camera.fy / step))
    depth_mm = np.where(grey, coarse, np.inf).astype(np.float32) * camera.depth_unit_mm
    nearest_mm = np.quantile(depth_mm[::8, ::8], 0.02, method="lower")
    subject_mm = float(nose_mm(faces[-1])[2] if faces else np.fmin(nearest_mm, 1e4))
    light = np.clip(((subject_mm + 120) / depth_mm) ** 3, _DIMMEST, _BRIGHTNESS)
    picture = _data_url((grey * light).astype(np.uint8), "jpeg")
    return {"picture": picture, "width": depth.shape[1], "height": depth.shape[0]}


def _face_marks(depth: np.ndarray, camera: Camera, face: Face) -> Map:
    distance_mm = float(nose_mm(face)[2])
    marks: Map = {
        "id": int(face.id),
        "confidence": float(face.confidence),
        "distance_mm": distance_mm,
        "pixels_per_mm": camera.fx / distance_mm,
        "error_mm": mean_error_mm(face),
        "measured": measured_count(face),
        "points": [[*point.uv.tolist(), bool(point.measured)] for point in face.landmarks.values()],
    }
    if pose := face.pose:
        # The origin, then the head's x and y, and -z, which is where it looks.
        ends = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, -1)]) * _AXIS_MM
        posed = ends @ pose.rotation.T + pose.translation
        marks["axes"] = camera.project(posed, depth.shape).tolist()
        marks["aligned"] = _aligned(depth, camera, face)
        marks["angles"] = pose.yaw, pose.pitch, pose.roll
    return marks


def _aligned(depth: np.ndarray, camera: Camera, face: Face) -> str:
    crop = aligned_face(depth, camera, face)
    far_mm = 5000  # a camera this far away has next to no perspective
    focal = far_mm / crop.mm_per_pixel
    grey = shade(crop.depth.astype(np.float32) + far_mm, Camera(focal, focal))
    return _data_url((grey * _BRIGHTNESS).astype(np.uint8), "png")


def _gradients(depth: np.ndarray, camera: Camera, face: Face, cascades: Cascades) -> list[Map]:
    """Each gradient image, with the sub-regions of the cascades whose first feature reads it."""
    view = search_view(range_image(depth, camera), cascades, nose_mm(face))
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
            "picture": _data_url((255 * greys[kind]).astype(np.uint8), "png"),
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


def _data_url(grey: np.ndarray, kind: str) -> str:
    encoded = cv2.imencode(f".{kind}", grey)[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
