"""ROS 2's folders, each of which is one recording, in one or more files."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

METADATA = "metadata.yaml"
_MOST_BYTES = 2**22


def recording_files(folder: Path) -> list[Path]:
    """The files of the recording that `folder` is, in order. Any other folder has none."""
    with (
        suppress(Exception),
        (folder / METADATA).open("rb") as file,
    ):  # any program may use the name
        import yaml

        content = yaml.safe_load(file.read(_MOST_BYTES))
        names = content["rosbag2_bagfile_information"]["relative_file_paths"]
        return [folder / PurePosixPath(name).name for name in names]
    return []
