"""The figures of the mesh, expression, signature and ids."""
