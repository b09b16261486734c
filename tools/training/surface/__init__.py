"""Trains the surface model: the mesh, its expression and the signature."""
