"""Any frame as a plain, upright camera sees it. Everything is drawn from that."""

from dataclasses import replace

import numpy as np

from depthmark.detectors import Face, Pose
from depthmark.stream.frame import Frame


class Upright:
    """`depth_mm` (h, w) is z, and 0 where there is none. `camera` is a pinhole."""

    def __init__(self, frame: Frame) -> None:
        depth, camera = frame.camera.upright(frame.depth)
        if camera.radial:
            depth_mm = camera.points(depth)[..., 2].astype(np.float32)
        else:
            depth_mm = np.multiply(depth, camera.depth_unit_mm, dtype=np.float32)
        depth_mm[~(np.isfinite(depth_mm) & (depth_mm > 0))] = 0
        self.frame, self.depth_mm = frame, depth_mm
        self.camera = replace(camera, depth_unit_mm=1.0, radial=False)

    def from_input(self, xyz: np.ndarray) -> np.ndarray:
        """Points (..., 3) as records give them, in millimetres before this camera."""
        return self.frame.to_camera(xyz) @ self.frame.camera.from_upright

    def to_input(self, xyz_mm: np.ndarray) -> np.ndarray:
        """The inverse of `from_input`."""
        return self.frame.to_input(xyz_mm @ self.frame.camera.from_upright.T)

    def pixels(self, xyz_mm: np.ndarray) -> np.ndarray:
        """Where (..., 2) points (..., 3) lie in `depth_mm`."""
        ahead_mm = np.maximum(xyz_mm, (-np.inf, -np.inf, 1))
        return self.camera.project(ahead_mm, self.depth_mm.shape)

    def shares(self, xyz_mm: np.ndarray) -> np.ndarray:
        """As `pixels`, but from 0 to 1 across and down the picture."""
        return (self.pixels(xyz_mm) + 0.5) / self.depth_mm.shape[::-1]

    def face(self, face: Face) -> Face:
        """A `face` of the frame, as this camera sees it."""
        xyz = self.from_input(np.array([point.xyz for point in face.landmarks.values()]))
        landmarks = {
            name: point._replace(xyz=place, uv=uv)
            for (name, point), place, uv in zip(
                face.landmarks.items(), xyz, self.pixels(xyz), strict=True
            )
        }
        if pose := face.pose:
            nose_mm = self.from_input(pose.translation)
            axes = self.from_input(pose.translation + pose.rotation.T) - nose_mm
            pose = Pose(axes.T / self.frame.mm_per_unit, nose_mm)
        mesh = face.mesh and face.mesh._replace(vertices=self.from_input(face.mesh.vertices))
        return replace(face, landmarks=landmarks, pose=pose, mesh=mesh)


def nose_mm(face: Face) -> np.ndarray:
    """The nose tip (3,), or the middle of the landmarks where the cascade method found none."""
    if nose := face.landmarks.get("pronasale"):
        return nose.xyz
    return np.mean([point.xyz for point in face.landmarks.values()], axis=0)


def pose_of(face: Face) -> Pose:
    """Its pose or, where the method gives none, that of a face which looks at the camera."""
    return face.pose or facing_camera(nose_mm(face))


def facing_camera(nose_mm: np.ndarray) -> Pose:
    inward = nose_mm / np.linalg.norm(nose_mm)
    across = np.array([inward[2], 0, -inward[0]]) / np.hypot(inward[0], inward[2])
    return Pose(np.column_stack([across, np.cross(inward, across), inward]), nose_mm)
