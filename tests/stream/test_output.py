import errno
import logging
import os
import stat

import pytest

from depthmark.stream.output import explained, private_file, whole_file


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
def test_files_and_new_folders_are_for_their_owner_alone_from_the_start(tmp_path, open_umask):
    tmp_path.chmod(0o755)
    (old := tmp_path / "old.png").write_text("open to all")
    for path in (tmp_path / "a/b/new.abs.gz", old):
        with whole_file(path, force=True) as partial:
            assert (mode(partial), partial.suffixes[-2:]) == (0o600, path.suffixes)
            partial.unlink()
            partial.write_text("face")
        assert (mode(path), path.read_text()) == (0o600, "face")
    private_file(take := tmp_path / "c/take.mcap", force=False).close()
    assert mode(take) == 0o600
    assert [mode(tmp_path / name) for name in (".", "a", "a/b", "c")] == [0o755, *[0o700] * 3]


def test_the_longest_name_can_be_written(tmp_path):
    with whole_file(path := tmp_path / f"{'a' * 251}.png", force=False):
        pass
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("about", [None, "scan.abs"])
def test_a_failed_write_names_its_file_and_leaves_the_old_one(tmp_path, about):
    (path := tmp_path / "model.npz").write_text("old")
    with pytest.raises(OSError) as caught, whole_file(path, force=True):
        raise OSError(errno.ENOSPC, "No space left on device", about)
    assert explained(caught.value) == f"{about or path}: No space left on device"
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_the_log_spells_out_control_codes(caplog):
    logging.getLogger("depthmark").warning("%s: 100%% é", "a\x1b[2J\n\x9b%s")
    assert caplog.messages == [r"a\x1b[2J\n\x9b%s: 100% é"]
