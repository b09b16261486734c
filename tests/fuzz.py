"""Feeds damaged files to each parser. Any outcome but a sound result or an `InputError` is a fault.

    uv run python -m tests.fuzz --seconds 600 [PARSER...]

The test suite runs the first cases of the same seeded sequence.
"""

import argparse
import json
import logging
import os
import random
import re
import tempfile
import time
import traceback
import warnings
from functools import cache
from itertools import count
from pathlib import Path

if __name__ == "__main__":  # before numba loads; the cache would hand back unchecked kernels
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    os.environ["NUMBA_CACHE_DIR"] = (_kernels := tempfile.TemporaryDirectory()).name

import numpy as np

from depthmark.calibration import InputError, load_camera
from depthmark.stream.formats import find_files, read_frames
from depthmark.stream.formats.bosphorus import read_lm3
from depthmark.stream.formats.mesh import read_mesh
from depthmark.stream.formats.xyz import read_points
from depthmark.tools.labels import read_labels
from tests.stream.formats import bags, samples

STORED = Path(__file__).with_name("stored")
SLOWEST_S = 2.0
WORDS = b"0 -1 1 2 65535 4294967296 1e999 1e38 1e-320 nan inf - . e null true [] {} [[ \xff".split()
WORDS += [b"9" * 500, b"", b"\0", b"\n", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0\0\xc0\x7f"]


def check_frames(path):
    for frame in read_frames(path, samples.CAMERA):
        assert frame.depth.ndim == 2 and frame.depth.dtype in (np.uint16, np.float32)
        assert np.isfinite(frame.depth).all() and (frame.depth >= 0).all()
        frame.camera.centre(frame.depth.shape)


def check_recording(path):
    for frame in read_frames(path):
        assert frame.depth.ndim == 2 and frame.depth.dtype.kind in "uf"
        frame.camera.centre(frame.depth.shape)


def check_ros_folder(path):
    """`path` is the folder's metadata."""
    samples.save(path.with_name("take.mcap"), recordings()["raw.mcap"])
    find_files([path.parent])
    check_recording(path.parent)


def check_snapshot(path):
    """`path` is the snapshot's metadata."""
    check_recording(samples.save(path.with_name("a.raw"), samples.DEPTH.tobytes()))


def check_xyz(path):
    assert read_points(path).shape[1:] == (3,)


def check_mesh(path):
    vertices, triangles = read_mesh(path)
    assert vertices[triangles].shape == (len(triangles), 3, 3)


def check_camera(path):
    camera = load_camera(path)
    assert np.isfinite([camera.fx, camera.fy, camera.cx or 0, camera.depth_unit_mm]).all()


def check_lm3(path):
    assert all(np.isfinite(xyz).all() and xyz.shape == (3,) for xyz in read_lm3(path).values())


def check_labels(path):
    points = [
        p for file in read_labels(path) for each in file.entries for p in each.points.values()
    ]
    assert all(np.isfinite(point).all() and len(point) in (2, 3) for point in points)


def label_files():
    line = '{"file": "a.png", "subject": 7, "landmarks": {"nasion": {"xyz": [1.5, -2, 600]}}}\n'
    wide = "file,subject,nasion_x,nasion_y,nasion_z\na.png,7,1.5,-2,600\nb.png,8,,,\n"
    line = line.replace("]}}", '], "uv": [1, 2], "review": "accepted"}}, "review": "accepted"')
    long = 'file;point;u;v\n"a.png";Nose tip;1,5;2\na.png;nasion;1.200,5;4\n'
    texts = {"a.jsonl": line + line.replace("a.", "b."), "wide.csv": wide, "long.csv": long}
    return {name: text.encode() for name, text in texts.items()}


def markups_files():
    found = {"label": "prn", "description": "depthmark measured it at 1 2 3", "position": [1, 2, 3]}
    skipped = {"label": "en_l", "position": "", "positionStatus": "missing"}
    units = {"coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", "micrometer"]}
    lists = [{"type": "Fiducial", "controlPoints": [found, skipped]}]
    more = [lists[0] | units, {"type": "Line"}]
    texts = {"a.mrk.json": {"markups": lists}, "a_face2.mrk.json": {"markups": more}}
    return {name: json.dumps(text, indent=1).encode() for name, text in texts.items()}


@cache
def recordings():
    """Files of each container, and a folder's metadata, by name."""
    packed = {"/depth/compressedDepth": bags.compressed(), "/camera_info": bags.info()}
    unnamed = {"/a/image_rect": bags.image(), "/a/camera_info": bags.info()}
    kinds = {
        "raw.mcap": {"topics": unnamed},
        "png.mcap": {"topics": packed},
        "messages.mcap": {"compression": "MESSAGE"},
        "whole.mcap.zstd": {"compression": "FILE"},
        "a.db3": {"storage": "SQLITE3"},
        "a.bag": {},
        "lz4.bag": {"compression": "LZ4"},
        "bz2.bag": {"compression": "BZ2"},
    }
    files = {path.name: path.read_bytes() for path in STORED.glob("recording-*.mcap")}
    for name, options in kinds.items():
        with tempfile.TemporaryDirectory() as scratch:
            path = bags.write(Path(scratch, name if ".bag" in name else "take"), **options)
            files[name] = next(path.glob("take*"), path).read_bytes()
            if name == "raw.mcap":
                files["metadata.yaml"] = (path / "metadata.yaml").read_bytes()
    return files


def having(part, files):
    return {name: data for name, data in files.items() if part in name}


def parsers():
    """Each parser's check, and its sound files by name."""
    files, moved = samples.depth_files(), samples.POINTS - (40, 0, 900)
    files |= {"moved.abs": samples.abs_text(moved).encode(), "moved.bnt": samples.bnt(moved)}
    files |= {"moved.pcd": samples.pcd(moved / 1000)}
    files |= {"float.tif": samples.image(samples.DEPTH.astype(np.float32), ".tif")}
    marks = {
        "Nose tip": (0, 0, 30),
        "Left mouth corner": (25, -30, 0),
        "Inner left eyebrow": (9, 50, 5),
    }
    polygons = [range(start, start + 3 + start % 3) for start in range(20)]
    meshes = samples.mesh_files() | {"mixed.ply": samples.mixed_ply(samples.POINTS[5], polygons)}
    cloud = samples.xyz(samples.POINTS[5], ";").encode()
    groups = [
        (check_frames, files, ("abs", "bnt", "bin", "png", "tif", "npy", "pcd")),
        (check_mesh, meshes, ("obj", "off", "ply", "stl", "gl")),
        (check_recording, recordings(), ("mcap", "db3", "bag")),
    ]
    table = {
        kind: (check, having(f".{kind}", sound)) for check, sound, kinds in groups for kind in kinds
    }
    return table | {
        "ros-folder": (check_ros_folder, having(".yaml", recordings())),
        "snapshot": (check_snapshot, {"a_metadata.csv": samples.SNAPSHOT_METADATA.encode()}),
        "xyz": (check_xyz, {"a.xyz": cloud, "b.xyz": b"x y z\n" + cloud.replace(b".", b",")}),
        "camera": (check_camera, samples.camera_files()),
        "labels": (check_labels, label_files()),
        "markups": (check_labels, markups_files()),
        "lm3": (check_lm3, {"a.lm3": samples.lm3(marks).encode()}),
    }


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4, 12))):
        at = rng.randrange(min(len(data), rng.choice((32, 300, 10**9))) + 1)  # headers most often
        length, word = rng.choice((1, 2, 4, 8, 64)), rng.choice(WORDS)
        match rng.randrange(7):
            case 0:
                data[at : at + length] = rng.randbytes(length)
            case 1:
                data[at : at + len(word)] = word
            case 2:
                data[at:at] = rng.choice((word, data[rng.randrange(len(data) + 1) :][:length]))
            case 3:
                del data[at : at + rng.choice((length, len(data)))]
            case 4 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case _:
                if number := re.compile(rb"-?[\d.]+").search(bytes(data), at):
                    data[number.start() : number.end()] = word
    return bytes(data)


def run_case(check, files, case, folder):
    """Case number `case` is always the same file. Returns whether it was accepted."""
    rng = random.Random(case)
    name = rng.choice(sorted(files))
    path = samples.save(folder / name, mutate(files[name], rng))
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            check(path)
    except InputError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000, error
        return False
    return True


def fuzz(parser, seconds, folder):
    """Returns the number of faults."""
    check, files = parsers()[parser]
    for name, data in files.items():  # compiles and imports, outside the timing
        check(samples.save(folder / name, data))
    accepted, faults, end = 0, 0, time.process_time() + seconds
    for case in count():
        if time.process_time() > end or faults == 5:
            break
        start = time.process_time()
        try:
            accepted += run_case(check, files, case, folder)
            assert time.process_time() - start < SLOWEST_S, "too slow"
        except Exception:
            faults += 1
            print(f"{parser}, case {case}: {traceback.format_exc(-3)}")
    print(f"{parser}: {case:,} files, {accepted:,} accepted, {faults} faults", flush=True)
    return faults


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parsers", nargs="*", default=list(parsers()))
    arguments.add_argument("--seconds", type=float, default=60, help="of CPU, for each parser")
    chosen = arguments.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        total = sum(fuzz(name, chosen.seconds, Path(scratch, name)) for name in chosen.parsers)
    raise SystemExit(total > 0)
