"""From meshes, clouds and grids of points to range images."""
