"""Every format gives the same frame, however it was saved, or says what is wrong with it."""

import gzip
import io
import re
import struct
import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from pypcd4 import Encoding

from depthmark.calibration import Camera, InputError
from depthmark.stream.formats import ReadOptions, read_frames
from depthmark.stream.formats.registry import ENDINGS
from tests.stream.formats import samples
from tests.stream.formats.samples import DEPTH, POINTS, read_one, save

ABS = samples.abs_text()
ASCII_PCD = samples.pcd(encoding=Encoding.ASCII)


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def png_header(width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    size = struct.pack(">IIBBBBB", width, height, 16, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + size) + chunk(b"IDAT" + zlib.compress(b"\0"))


AS_SAVED = (
    samples.depth_files()
    | {
        "crlf.abs": ABS.replace("\n", "\r\n"),
        "bom.abs": "\ufeff" + ABS,
        "tabs and blank lines.abs": ABS.replace(" ", "\t").replace("\n", "\n\n"),
        "a word a line.abs": ABS.replace("0 ", "0\n").rstrip(),
        "exponents.abs": samples.abs_text(number="{:+.18E}"),
        "decimal commas.abs": ABS.replace(".", ","),
        "zeros.abs": samples.abs_text(missing=0),
        "nan.abs": samples.abs_text(missing=np.nan),
        "Zoë’s scans/UPPER.ABS.GZ": gzip.compress(ABS.encode()),  # noqa: RUF001
        "unpacked.abs.gz": ABS,
        "two members.abs.gz": gzip.compress(ABS[:999].encode()) + gzip.compress(ABS[999:].encode()),
        "nan.bnt": samples.bnt(background=np.nan),
        "Zoë.PNG": samples.image(),
        "big-endian.tiff": tiff(DEPTH, byteorder=">"),
        "double.tif": tiff(np.where(DEPTH, DEPTH, np.nan), compression="zlib"),
        "inf.npy": samples.npy(np.where(DEPTH, DEPTH, np.inf)),
        "signed.npy": samples.npy(np.where(DEPTH, DEPTH.astype(">i4"), -1)),
        "one channel.npy": samples.npy(np.asfortranarray(DEPTH)[..., None]),
        "millimetres.pcd": samples.pcd(POINTS),
        "0.6.pcd": re.sub(
            rb"VIEWPOINT.*\n", b"", samples.pcd().replace(b"N 0.7", b"N .6"), count=1
        ),
        "millimetres.npy": samples.npy(np.nan_to_num(POINTS).astype(">f4")),
        "with colour.npy": samples.npy(np.dstack([POINTS, np.full_like(POINTS, 255)])),
        "vertices.npy": samples.npy(
            np.nan_to_num(POINTS / 1000).astype("f4", "C").view("f4,f4,f4")
        ),
        "zeros.pcd": samples.pcd(np.nan_to_num(POINTS) / 1000),
        "crlf.pcd": b"\xef\xbb\xbf" + ASCII_PCD.replace(b"\n", b" \r\n").replace(b"0 ", b"0\t"),
    }
)


@pytest.mark.parametrize("name", AS_SAVED)
def test_every_file_gives_the_same_points(tmp_path, name):
    save(tmp_path / "camera.json", samples.CAMERA_JSON)
    frame = read_one(save(tmp_path / name, AS_SAVED[name]))
    assert (frame.source, frame.placement) == (str(tmp_path / name), None)
    np.testing.assert_allclose(frame.points(), POINTS, atol=2e-3)


def test_floats_in_metres_are_read_with_their_unit(tmp_path):
    path = save(tmp_path / "a.npy", samples.npy(np.where(DEPTH, DEPTH / 1000, np.nan)))
    save(tmp_path / "CAMERA.JSON", samples.CAMERA_JSON.replace(": 1}", ": 1000}"))
    np.testing.assert_allclose(read_one(path).points(), POINTS, atol=1e-3)


def test_biwi_takes_the_camera_from_depth_cal(tmp_path):
    save(tmp_path / "depth.cal", samples.CAMERA_MATRIX + "\n0 0 0 0\n")
    frame = read_one(save(tmp_path / "f_depth.bin", samples.biwi()))
    assert frame.camera == replace(samples.CAMERA, sensor="structured-light")


def test_a_named_camera_wins_over_the_images_own_which_wins_over_the_folders(tmp_path):
    path = save(tmp_path / "a.png", samples.image())
    with pytest.raises(InputError, match=r'a\.png: no camera\.json.*\{"fx": '):
        read_one(path)
    save(tmp_path / "camera.json", '{"fx": 1, "fy": 1}')
    assert read_one(path).camera.fx == 1
    save(tmp_path / "a.camera.json", '{"fx": 2, "fy": 2}')
    assert read_one(path).camera.fx == 2
    assert read_one(path, Camera(3, 3)).camera.fx == 3


def test_a_scan_keeps_its_own_lens_and_unit_under_a_named_camera(tmp_path):
    named = Camera(3, 3, depth_unit_mm=5, rotate=90, sensor="laser", radial=True)
    frame = read_one(save(tmp_path / "a.abs", ABS), named)
    assert frame.camera == replace(samples.CAMERA, rotate=90, width=32, height=24, sensor="laser")
    assert frame.file_axes == (1, -1, -1)


def test_a_grid_is_in_the_unit_that_is_named(tmp_path):
    path = save(tmp_path / "a.pcd", samples.pcd(POINTS / 25.4))
    np.testing.assert_allclose(read_one(path, ReadOptions(unit="in")).points(), POINTS, atol=2e-3)
    with pytest.raises(InputError, match="not 'feet'"):
        ReadOptions(unit="feet")


@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_a_stack_is_a_frame_a_page(tmp_path, name):
    stack = np.array([DEPTH, DEPTH + 1])
    path = save(tmp_path / name, samples.npy(stack) if "npy" in name else tiff(stack))
    frames = list(read_frames(path, samples.CAMERA))
    assert [frame.index for frame in frames] == [0, 1]
    assert np.array_equal([frame.depth for frame in frames], stack)


def test_a_scan_with_no_points_is_an_empty_frame(tmp_path):
    assert not read_one(save(tmp_path / "a.abs", samples.abs_text(POINTS * np.nan))).depth.any()


MISTAKES = {
    "grey.png": (samples.image(DEPTH.astype(np.uint8)), "8-bit"),
    "jet.png": (samples.image(np.zeros((8, 8, 3), np.uint8)), "colourised"),
    "grey.tif": (tiff(DEPTH.astype(np.uint8)), "8-bit"),
    "jet.npy": (samples.npy(np.zeros((8, 8, 3), np.uint8)), "colourised"),
    "list.npy": (samples.npy(np.zeros((68, 3))), r"shape \(68, 3\)"),
    "floats.npy": (samples.npy(np.random.default_rng(0).random((48, 64, 3))), "colourised"),
    "left-handed.pcd": (samples.pcd(POINTS * (1, -1, 1)), "mirror image of its points"),
    "negative.npy": (samples.npy(-1.0 * DEPTH), "negative"),
    "notes.txt": ("hello", "not a depth format"),
    "checksum.png": (samples.image()[:-13] + b"?" + samples.image()[-12:], "damaged"),
    "empty.png": (b"", "empty"),
    "photo.abs": (samples.image(), "not an FRGC scan"),
    "word.abs": (ABS.replace("-999999.000000", "\x1b[2J?", 1), "is not a number"),
    "size.abs": (ABS.replace("24 rows", "12 rows"), "more than the 1,536 numbers"),
    "flags.abs": (ABS.replace(":\n0", ":\n7"), "flags"),
} | {
    f"cut {name}": (data[: len(data) // 2], "cut short")
    for name, data in samples.depth_files().items()
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_one_line_with_the_file_and_the_cause(tmp_path, name, capfd):
    data, cause = MISTAKES[name]
    with pytest.raises(InputError) as error:
        read_one(save(tmp_path / name, data), samples.CAMERA)
    path, _, message = str(error.value).partition(": ")
    assert path == str(tmp_path / name) and message.isprintable()
    assert re.search(cause, message)
    assert capfd.readouterr() == ("", "")


JPEG = samples.image(np.zeros((8, 8, 3), np.uint8), ".jpg")
OTHER_KINDS = {f"photo{ending}": (JPEG, "not |bare") for ending in ENDINGS} | {
    "pickle.npy": (samples.npy(np.array([{}])), "pickled"),
    "pointer.bag": ("version https://git-lfs.github.com/spec/v1\n", "git-lfs"),
    "water.xyz": ("3\nwater\nO 0.0 0.0 0.1\nH 0.0 0.7 -0.4\nH 0.0 -0.7 -0.4\n", "not a cloud"),
    "head.wrl": ("#VRML V2.0 utf8", r"\.wrl files cannot be read; save it as \.ply"),
    "draco.gltf": ('{"extensionsRequired": ["KHR_draco_mesh_compression"]}', "compressed"),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path, name):
    data, cause = OTHER_KINDS[name]
    with pytest.raises(InputError) as error:
        read_one(save(tmp_path / name, data), samples.CAMERA)
    message = str(error.value).partition(": ")[2]
    assert re.search(cause, message) and "damaged" not in message


def test_a_camera_for_another_resolution_is_named_unless_it_says_that_it_is_for_a_crop(tmp_path):
    path = save(tmp_path / "a.png", samples.image(np.ones((240, 320), np.uint16)))
    for camera in (Camera(600, 600, 322, 236), Camera(600, 600, width=640, height=480)):
        with pytest.raises(InputError, match=r"another resolution.*640x480.*320x240"):
            read_one(path, camera)
    assert read_one(path, Camera(600, 600, 322, 236, width=320, height=240)).camera.cx == 322


HUGE = 60_000
PROMISES = {
    "a.abs": ABS.replace("24 rows\n32", f"{HUGE} rows\n{HUGE}"),
    "spaces.abs.gz": gzip.compress(ABS[:40].encode()) + gzip.compress(b" " * 2**20) * 4000,
    "zeros.abs.gz": gzip.compress(ABS[:40].encode()) + gzip.compress(b"0 " * 2**20) * 2000,
    "a.bnt": struct.pack("<HHdHI", 29_000, 29_000, 0, 0, 5 * 29_000**2),
    "a_depth.bin": struct.pack("<iiii", HUGE, HUGE, 2**31 - 1, 0),
    "a.png": png_header(HUGE, HUGE),
    "a.tif": tiff(DEPTH).replace(b"\1\0\0\0\x20\0\0\0", b"\1\0\0\0\0\0\0\1", 1),
    "a.npy": samples.npy().replace(b"(24, 32), }      ", b"(60000, 60000), }"),
    "a.pcd": samples.pcd().replace(b"POINTS 768", b"POINTS 3600000000"),
    "count.pcd": samples.pcd().replace(b"COUNT 1 1 1", b"COUNT 1 1 3600000000"),
    "lzf.pcd": samples.pcd().replace(struct.pack("<I", 768 * 12), b"\xff" * 4),
    "a.ply": samples.mesh("ply").replace(b"vertex 42", b"vertex 3600000000"),
    "a.off": "OFF\n3600000000 1 0\n",
    "a.gltf": '{"accessors": [{"count": 3600000000, "componentType": 5126, "type": "VEC3"}]}',
    "a.stl": bytes(80) + b"\xff" * 104,
}


@pytest.mark.parametrize("name", PROMISES)
def test_a_promise_of_gigabytes_is_refused_before_memory_is_taken(tmp_path, name):
    def refuse():
        with pytest.raises(InputError, match=r"limit|promises|unpacks to|greater than file size"):
            read_one(save(tmp_path / name, PROMISES[name]), samples.CAMERA)

    refuse()  # imports and compiles
    tracemalloc.start()
    refuse()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
