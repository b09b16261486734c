"""Any OpenNI2 camera, such as an Xtion, an Astra or a Structure Sensor, as a live source.

depthmark run openni_camera.py --view

It needs `pip install openni`, and OpenNI2 itself: on Debian, `sudo apt install libopenni2-dev`.
For a maker's own build, set OPENNI2_REDIST to the folder that holds it. OPENNI2_URI chooses
among several cameras, and `Dummy` is Debian's simulated one.
"""

import math
import os
import sysconfig

import numpy as np
from openni import openni2

from depthmark.calibration import Camera

DEBIAN_FOLDER = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
URI = os.environ.get("OPENNI2_URI")


def camera_of(stream):
    if URI == "Dummy":  # which has no lens to ask about
        return Camera(fx=285, fy=285)
    mode = stream.get_video_mode()
    return Camera(
        fx=mode.resolutionX / 2 / math.tan(stream.get_horizontal_fov() / 2),
        fy=mode.resolutionY / 2 / math.tan(stream.get_vertical_fov() / 2),
        depth_unit_mm=0.1 if mode.pixelFormat == openni2.PIXEL_FORMAT_DEPTH_100_UM else 1,
        sensor="structured-light",
        mirrored=stream.get_mirroring_enabled(),
    )


def frames():
    openni2.initialize(os.environ.get("OPENNI2_REDIST", DEBIAN_FOLDER))
    with openni2.Device(URI and URI.encode()) as device, device.create_depth_stream() as stream:
        stream.start()
        camera = camera_of(stream)
        while True:
            frame = stream.read_frame()  # it owns the pixels, which are copied at the yield
            depth = np.frombuffer(frame.get_buffer_as_uint16(), np.uint16)
            yield depth.reshape(frame.height, frame.width), camera
