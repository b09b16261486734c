"""Files that look like 3D data and are not read, with how to convert each."""

from pathlib import Path

_SAVE_AS_PLY = "save it as .ply, with MeshLab or Blender"
_ADVICE = {
    (".wrl", ".vrml", ".x3d", ".fbx", ".dae", ".3ds", ".3mf", ".drc", ".blend"): _SAVE_AS_PLY,
    (".usd", ".usda", ".usdc", ".usdz"): "save it as .ply, with Blender",
    (".vtk", ".vtp", ".vtu"): "save its surface as .ply, with ParaView or 3D Slicer",
    (".nii", ".nii.gz", ".nrrd", ".mha"): "segment the skin in 3D Slicer, and save that as .ply",
    (".e57", ".las", ".laz", ".ptx", ".asc"): "save it as .ply, with CloudCompare",
    (".exr", ".pfm", ".npz", ".mat", ".h5", ".hdf5"): "save its depth as .npy or a float .tif",
    (".pgm",): "save it as a 16-bit .png",
    (".mkv", ".oni", ".svo", ".svo2", ".xef", ".r3d"): (
        "export its depth frames as 16-bit .png, with the camera's own SDK or app"
    ),
    (".bag.active",): "finish it with `rosbag reindex`, and rename it to .bag",
    (".ply.gz", ".obj.gz", ".stl.gz", ".pcd.gz", ".npy.gz"): "unpack it",
}


def how_to_convert(path: Path) -> tuple[str, str] | None:
    """The ending of such a file, and the advice for it."""
    name = path.name.lower()
    pairs = ((ending, advice) for endings, advice in _ADVICE.items() for ending in endings)
    return next((pair for pair in pairs if name.endswith(pair[0])), None)
