import math

import numpy as np
import pytest

from depthmark.calibration import Camera
from depthmark.detectors.cascades import haar, probes
from depthmark.detectors.cascades.cascade import BINS, Cascade
from depthmark.detectors.cascades.clusters import cluster
from depthmark.detectors.cascades.gradients import STEEPEST, X_ABS_GRADIENT, cut_patches
from depthmark.detectors.range_image import range_image
from depthmark.tools.training.cascades.features import haar_features, probe_features

EVERY_WINDOW = Cascade.untrained(haar.RECTANGLE_SIZE)


def plane(z_mm=800.0, slope_x=0.0, slope_y=0.0, fx=600.0, fy=600.0, shape=(241, 321)):
    rows, columns = np.indices(shape)
    x, y = (columns - shape[1] // 2) / fx, (rows - shape[0] // 2) / fy
    return z_mm / (1 - slope_x * x - slope_y * y), Camera(fx=fx, fy=fy)


def hills(seed=0):
    depth, camera = plane()
    rng, (rows, columns) = np.random.default_rng(seed), np.indices(depth.shape)
    for a, b, phase in rng.normal(0, 0.08, (6, 3)):
        depth += 6 * np.sin(a * rows + b * columns + 40 * phase)
    return depth, camera


def patch_at(depth, camera, z_mm=800.0, reach=14):
    return cut_patches(range_image(depth, camera), np.array([[0, 0, z_mm]]), 2.5, reach)


@pytest.mark.parametrize(
    ("z_mm", "fx", "fy"), [(400, 400, 400), (1500, 1900, 1900), (900, 300, 500)]
)
def test_gradients_are_slopes_whatever_the_distance_and_lens(z_mm, fx, fy):
    patch = patch_at(*plane(z_mm, slope_x=-0.5, slope_y=0.25, fx=fx, fy=fy), z_mm, reach=4)
    # The surface comes nearer to the right, which is bright, and recedes downwards.
    assert patch.gradients[0].mean(axis=(1, 2)) == pytest.approx([-0.25, 0.5, -0.5, 0.5], abs=0.01)


def test_a_hole_is_white_in_the_x_abs_gradient_and_blank_in_the_others():
    depth, camera = plane()
    depth[115:126, 155:166] = 0
    gradients = patch_at(depth, camera).gradients[0]
    assert gradients[:, 14, 14].tolist() == [0, 0, 0, STEEPEST]
    assert not gradients[:X_ABS_GRADIENT].any()
    assert not gradients[X_ABS_GRADIENT, :8].any()


def test_a_spike_is_cut_off_and_gives_no_hit_its_depth():
    depth, camera = plane()
    depth[120, 160] -= 60
    patch = patch_at(depth, camera)
    assert patch.gradients.max() == STEEPEST
    assert haar.scan(patch, EVERY_WINDOW)[0][:, 2] == pytest.approx(800)


def test_rectangles_sum_the_gradient_images():
    patch = patch_at(*hills())
    parts = haar_features(200, range(4), np.random.default_rng(0)).parts
    _, window = haar.scan(patch, EVERY_WINDOW, haar.Region(4, 6, -1, 1))  # row 14, column 16
    expected = [
        patch.gradients[0, kind, 14 + top : 15 + bottom, 16 + left : 17 + right].sum()
        for kind, top, left, bottom, right in parts.reshape(-1, 5)
    ]
    assert haar.measure(patch, window, parts).ravel() == pytest.approx(expected, abs=1e-3)


def test_mirrored_features_read_what_plain_ones_read_in_a_mirror():
    depth, camera = hills()
    parts = haar_features(200, range(4), np.random.default_rng(0)).parts
    patch, flipped = patch_at(depth, camera), patch_at(depth[:, ::-1], camera)
    _, middle = haar.scan(patch, EVERY_WINDOW, haar.Region(0, 0, 0, 0))
    plain = haar.measure(flipped, middle, parts)
    assert haar.measure(patch, middle, parts, mirrored=True) == pytest.approx(plain, abs=0.02)
    assert haar.measure(patch, middle, parts) != pytest.approx(plain, abs=0.02)


def random_cascade(features, rng):
    length = len(features.parts) // 2
    weights = np.column_stack([features.weights, rng.uniform(3, 5, 2 * length)])
    return Cascade(
        features.parts.reshape(length, 2, 2, -1),
        weights.reshape(length, 2, 3).astype(np.float32),
        rng.normal(0, 1, (length, BINS, BINS)).astype(np.float32),
        np.full(length, -1, np.float32),
    )


def survivors(cascade, measured):
    """The scores of the positions that pass, from what the trainer measures at them."""
    measured = measured.reshape(len(measured), -1, 2, 2)
    values = (measured * cascade.weights[..., :2]).sum(axis=3) + cascade.weights[..., 2]
    first, second = np.moveaxis(values.clip(0, BINS - 1).astype(int), 2, 0)
    scores = cascade.votes[np.arange(len(cascade.votes)), first, second].cumsum(axis=1)
    passed = scores[(scores >= cascade.floors).all(axis=1), -1]
    assert 0 < len(passed) < len(scores)
    return pytest.approx(passed, abs=1e-4)


def test_the_haar_cascade_scores_as_the_trainers_measurements_imply():
    rng, patch = np.random.default_rng(1), patch_at(*hills(), reach=25)
    features = haar_features(8, range(4), rng)
    cascade = random_cascade(features._replace(weights=8 * features.weights), rng)
    measured = haar.measure(patch, haar.scan(patch, EVERY_WINDOW)[1], features.parts)
    assert haar.scan(patch, cascade)[0][:, 3] == survivors(cascade, measured)


def test_the_probe_cascade_scores_as_the_trainers_measurements_imply():
    rng, image = np.random.default_rng(1), range_image(*hills())
    features, spots = probe_features(8, rng), probes.grid(image, 8.0)
    cascade = random_cascade(features._replace(weights=features.weights / 7.77), rng)
    measured = probes.measure(image, spots, features.parts)
    assert probes.sift(image, spots, cascade)[:, 3] == survivors(cascade, measured)


def test_probes_step_in_millimetres_and_read_holes_and_the_outside_as_far():
    depth, camera = plane(slope_x=0.5)
    depth[:100] = 0
    offsets = np.array([(40, 0), (-40, 0), (0, -60), (300, 0)], np.int16)
    readings = probes.measure(range_image(depth, camera), np.array([[160, 120, 800.0]]), offsets)
    assert readings[0] == pytest.approx([20, -20, *[probes.PROBE_DEPTH_MM] * 2], abs=0.6)


@pytest.mark.parametrize("z_mm", [200, 450, 800, 1130, 1600, 2100])
def test_the_grid_is_as_dense_in_millimetres_at_any_distance(z_mm):
    image = range_image(*plane(z_mm, fx=600, fy=450, shape=(480, 640)))
    points = probes.to_points(image, probes.grid(image, 12.0))
    area_mm2 = 640 / 600 * 480 / 450 * z_mm**2
    assert 8 < math.sqrt(area_mm2 / len(points)) < 12.1


def test_bands_of_rows_share_out_the_grid():
    image = range_image(*hills())
    bands = [probes.grid(image, 12.0, rows) for rows in ((-5, 77), (77, 78), (78, 9999))]
    assert np.array_equal(np.concatenate(bands), probes.grid(image, 12.0))


def test_a_bulge_passes_and_no_plane_does():
    depth, camera = plane(slope_x=0.8, slope_y=-0.4)
    depth[116:125, 156:165] -= 20
    image = range_image(depth, camera)
    spots = probes.sift(image, probes.grid(image, 6.0), probes.bulge_test((22, 2.5), (22, 2.5)))
    inland = spots[(abs(spots[:, :2] - (160, 120)) < 90).all(axis=1)]
    assert len(inland)
    assert abs(inland[:, :2] - (160, 120)).max() <= 4


def test_clusters_are_weighted_means_best_first():
    hits = [(50, 0, 800, 0.6), (0, 0, 800, 1), (3, 0, 800, 0.75), (15, 0, 800, 0.9)]
    clusters = cluster(np.array(hits, np.float32), 5.0, 20.0, 4)
    assert clusters == pytest.approx(np.array([(1, 0, 800, 1), (50, 0, 800, 0.6)]))
