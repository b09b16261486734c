"""Faces from frame to frame, with lasting ids."""
