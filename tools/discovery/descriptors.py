"""The paper's pool of eight local shape descriptors (its section 3.1)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from depthmark.tools.discovery.surface import TriangleMesh, tangent_frames, unit

DESCRIPTORS = (
    "k1",  # the greater principal curvature, 1/mm, positive where the surface is convex
    "k2",
    "gaussian_curvature",
    "mean_curvature",
    "shape_index",  # 0 for a cup, 1/2 for a saddle, 1 for a cap
    "log_curvedness",
    "local_volume",  # mm³ of the cone from the patch's centroid to the patch
    "distance_to_plane",  # mm above the plane through that centroid
)
SHAPE_INDEX = DESCRIPTORS.index("shape_index")
LEAST_SHAPE_INDEX = 0.01  # an inverse Gaussian has no density at 0
FLAT = 0.01  # the least curvedness, times the radius: a plane's has no logarithm


def describe(surface: TriangleMesh, radius_mm: float) -> np.ndarray:
    """(8, V): the `DESCRIPTORS` of the patch within `radius_mm` of each vertex."""
    points = surface.vertices - surface.vertices.mean(axis=0, dtype=float)
    area, facing = surface.vertex_areas, surface.share_out(surface.triangle_areas)
    patches = _patches(points, radius_mm, spacing_mm=float(np.sqrt(np.median(area))))

    patch_facing = patches @ facing
    normals = unit(patch_facing)
    centroids = patches @ (area[:, None] * points) / (patches @ area)[:, None]
    distance_to_plane = np.vecdot(points - centroids, normals)
    volume = (patches @ np.vecdot(points, facing) - np.vecdot(centroids, patch_facing)) / 3

    k1, k2 = _principal_curvatures(points / radius_mm, normals, patches, area) / radius_mm
    shape_index = 0.5 + np.arctan2(k1 + k2, k1 - k2) / np.pi
    curvedness = np.sqrt((k1**2 + k2**2) / 2)
    return np.array(
        [
            k1,
            k2,
            k1 * k2,
            (k1 + k2) / 2,
            np.maximum(shape_index, LEAST_SHAPE_INDEX),
            2 / np.pi * np.log(np.maximum(curvedness, FLAT / radius_mm)),
            volume,
            distance_to_plane,
        ],
        np.float32,
    )


def _patches(points: np.ndarray, radius_mm: float, spacing_mm: float) -> csr_array:
    """(V, V): the share of each vertex's area that lies in each vertex's sphere.

    The sphere's edge is one vertex spacing wide. With a hard edge, descriptors would jump as single
    vertices crossed it, and the method would discover the mesh's pattern instead of its shape.
    """
    tree = KDTree(points)
    pairs = tree.sparse_distance_matrix(tree, radius_mm + spacing_mm / 2, output_type="ndarray")
    share = np.minimum((radius_mm - pairs["v"]) / spacing_mm + 0.5, 1)
    return csr_array((share, (pairs["i"], pairs["j"])), shape=(len(points),) * 2)


def _principal_curvatures(
    points: np.ndarray, normals: np.ndarray, patches: csr_array, area: np.ndarray
) -> np.ndarray:
    """(2, V), from the quadric that best gives each patch's depth below its tangent plane."""
    sizes = np.diff(patches.indptr)
    present = np.arange(sizes.max()) < sizes[:, None]
    members = np.zeros(present.shape, int)
    members[present] = patches.indices
    weights = np.zeros(present.shape, np.float32)
    weights[present] = patches.data * area[patches.indices] / area.mean()

    offsets = (np.take(points, members, axis=0) - points[:, None]).astype(np.float32)
    x, y, z = (tangent_frames(normals).astype(np.float32) @ offsets.mT).swapaxes(0, 1)
    terms = np.stack([x * x / 2, x * y, y * y / 2, x, y, np.ones_like(x), -z], axis=1)
    moments = ((terms * weights[:, None]) @ terms.mT).astype(float)
    ridge = 1e-5 * np.eye(6)  # for patches of fewer than six vertices
    xx, xy, yy = np.linalg.solve(moments[:, :6, :6] + ridge, moments[:, :6, 6:])[:, :3, 0].T
    mean, half_difference = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return np.array([mean + half_difference, mean - half_difference])
