"""Small files of every format, made from the published layouts and not by our writers."""

import gzip
import io
import json
import struct

import cv2
import numpy as np
import trimesh
from pypcd4 import Encoding, PointCloud

from depthmark.calibration import Camera
from depthmark.stream.formats import read_frames

CAMERA = Camera(fx=500, fy=510, cx=14.25, cy=12.5)
CAMERA_JSON = '{"fx": 500, "fy": 510, "cx": 14.25, "cy": 12.5, "depth_unit_mm": 1}'
CAMERA_MATRIX = "500 0 14.25\n0 510 12.5\n0 0 1\n"
CAMERA_YAML = """image_width: 32
image_height: 24
camera_name: depth
camera_matrix:
  rows: 3
  cols: 3
  data: [500, 0, 14.25, 0, 510, 12.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.1, -0.05, 1e-05, 0, 0]
"""
OPENCV_YAML = """%YAML:1.0
---
cameraMatrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 500., 0., 1.4250000000000000e+01, 0., 510.,
       12.5, 0., 0., 1. ]
dist_coeffs: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ 1.0000000000000001e-01, -0.05, 1e-05, 0., 0. ]
"""
SNAPSHOT_METADATA = """Frame Info: \nType,Depth
Format,Z16
Frame Number,812
Timestamp (ms),1700000000123.25
Resolution x,32
Resolution y,24
Bytes per pixel,2

Intrinsic:,
Fx,500.000000
Fy,510.000000
PPx,14.250000
PPy,12.500000
Distorsion,Brown Conrady
"""


def bump():
    """Depth (24, 32) uint16 with no symmetry, and some holes."""
    v, u = np.indices((24, 32))
    depth = 700 + u // 4 + v // 8 - 12 * np.exp(-((u - 12) ** 2 + (v - 9) ** 2) / 40)
    depth[:2, :5] = depth[15, 20:23] = 0
    return depth.astype(np.uint16)


DEPTH = bump()
POINTS = CAMERA.points(DEPTH)


def abs_text(points=POINTS, number="{:.6f}", missing=-999999.0):
    valid = ~np.isnan(points[..., 2])
    planes = np.where(valid[..., None], points * (1, -1, -1), missing).reshape(-1, 3).T
    lines = [f"{valid.shape[0]} rows", f"{valid.shape[1]} columns", "pixels (flag X Y Z):"]
    lines.append(" ".join(map(str, valid.ravel().astype(int))))
    lines += [" ".join(map(number.format, plane.tolist())) for plane in planes]
    return "\n".join(lines) + "\n"


def bnt(points=POINTS, background=-1e9):
    height, width = points.shape[:2]
    xyz = np.nan_to_num(points * (1, -1, -1), nan=background)[::-1].transpose(2, 0, 1)
    planes = np.concatenate([xyz, np.zeros((2, height, width))])
    header = struct.pack("<HHdH8sI", height, width, background, 8, b"face.png", planes.size)
    return header + planes.astype("<f8").tobytes()


def lm3(points):
    lines = [f"{name}\n{x} {y} {z}" for name, (x, y, z) in points.items()]
    return "\n".join(["# 3D landmarks", "", f"{len(points)} landmarks", *lines, ""])


def biwi(depth=DEPTH):
    pixels = depth.ravel()
    starts = np.flatnonzero((pixels[1:] == 0) & (pixels[:-1] > 0)) + 1
    data = struct.pack("<ii", *depth.shape[::-1])
    for run in np.split(pixels, starts):
        full = run[run > 0]
        data += struct.pack("<ii", len(run) - len(full), len(full)) + full.astype("<i2").tobytes()
    return data


def pcd(points=POINTS / 1000, encoding=Encoding.BINARY_COMPRESSED):
    cloud = PointCloud.from_xyz_points(points.reshape(-1, 3).astype(np.float32))
    if points.ndim == 3:
        cloud.metadata.height, cloud.metadata.width = points.shape[:2]
    cloud.save(file := io.BytesIO(), encoding)
    return file.getvalue()


def image(pixels=DEPTH, suffix=".png"):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def npy(array=DEPTH):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def xyz(points=POINTS[DEPTH > 0], separator=" "):
    return "".join(separator.join(f"{each:.4f}" for each in point) + "\n" for point in points)


def mixed_ply(vertices, polygons, order="<"):
    header = (
        f"ply\nformat binary_{'little' if order == '<' else 'big'}_endian 1.0\n"
        f"element vertex {len(vertices)}\nproperty double x\nproperty double y\nproperty double z\n"
        f"element face {len(polygons)}\nproperty list uchar uint vertex_indices\n"
        "property uchar red\nend_header\n"
    )
    faces = (struct.pack(f"{order}B{len(each)}IB", len(each), *each, 255) for each in polygons)
    return header.encode() + np.array(vertices, f"{order}f8").tobytes() + b"".join(faces)


def mesh(kind, surface=None, **options):
    data = (surface or trimesh.creation.icosphere(1, 100)).export(file_type=kind, **options)
    return data.encode() if isinstance(data, str) else data


def mesh_of_gltf(**options):
    """The files of a scene, by name."""
    return trimesh.exchange.gltf.export_gltf(trimesh.creation.icosphere(1, 100).scene(), **options)


def depth_files():
    """Files that all hold `DEPTH`, by name."""
    return {
        "a.abs": abs_text().encode(),
        "a.abs.gz": gzip.compress(abs_text().encode(), mtime=0),
        "a.bnt": bnt(),
        "a_depth.bin": biwi(),
        "a.png": image(),
        "a.tif": image(suffix=".tif"),
        "a.npy": npy(),
        "ascii.pcd": pcd(encoding=Encoding.ASCII),
        "binary.pcd": pcd(encoding=Encoding.BINARY),
        "packed.pcd": pcd(),
        "grid.npy": npy(POINTS / 1000),
    }


def mesh_files():
    """Files that all hold one ball of 80 triangles, by name."""
    return {
        "a.obj": mesh("obj"),
        "ascii.ply": mesh("ply", encoding="ascii"),
        "binary.ply": mesh("ply"),
        "a.off": mesh("off"),
        "a.glb": mesh("glb"),
        "a.gltf": mesh_of_gltf(embed_buffers=True)["model.gltf"],
        "ascii.stl": mesh("stl_ascii"),
        "binary.stl": mesh("stl"),
    }


def camera_files():
    open3d = {"width": 32, "height": 24, "intrinsic_matrix": [500, 0, 0, 0, 510, 0, 14.25, 12.5, 1]}
    return {
        "ours.json": CAMERA_JSON.encode(),
        "open3d.json": json.dumps(open3d).encode(),
        "ros.yaml": CAMERA_YAML.encode(),
        "opencv.yml": OPENCV_YAML.encode(),
        "parameters.json": json.dumps({"intrinsic": open3d, "extrinsic": [1, 0] * 8}).encode(),
        "matrix.npy": npy(CAMERA.matrix(DEPTH.shape)),
        "matrix.txt": CAMERA_MATRIX.encode(),
    }


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def read_one(path, camera=None):
    (frame,) = read_frames(path, camera)
    return frame
