"""A program that owns a RealSense: it pushes the depth, and draws the landmarks on the colour.

python realsense_colour.py     # two seconds of stream, and then landmarks.png
"""

import os

import cv2
import numpy as np
import pyrealsense2 as rs

from depthmark.stream import Stream
from depthmark.stream.sources.realsense import camera_of, describe_colour, new_context

FRAMES = 60

config = rs.config()
config.enable_stream(rs.stream.depth, rs.format.z16, 30)
config.enable_stream(rs.stream.color, rs.format.rgb8, 30)

with Stream() as stream:
    pipeline = rs.pipeline(new_context())  # as rs.pipeline(), but it never searches the network
    profile = pipeline.start(config)
    try:
        streams = profile.get_stream(rs.stream.depth), profile.get_stream(rs.stream.color)
        stream.set_device(describe_colour(*streams))  # for colour_pixel, here and in subscribers
        for _ in range(FRAMES):
            frames = pipeline.wait_for_frames()
            depth = frames.get_depth_frame()
            result = stream.push(np.asarray(depth.get_data()), camera_of(depth))

            colour = np.asarray(frames.get_color_frame().get_data())
            picture = cv2.cvtColor(colour, cv2.COLOR_RGB2BGR)
            for face in result.faces:
                points = [landmark.xyz for landmark in face.landmarks.values()]
                for column, row in result.colour_pixel(points):
                    cv2.circle(picture, (round(column), round(row)), 3, (0, 255, 0), cv2.FILLED)
    finally:
        pipeline.stop()

os.umask(0o077)  # a face is biometric data
cv2.imwrite("landmarks.png", picture)
