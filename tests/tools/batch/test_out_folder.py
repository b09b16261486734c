from pathlib import Path

import pytest

from depthmark.calibration import InputError
from depthmark.tools.batch.out_folder import out_folder, output_names, stage


def place(folder, name, text):
    staged = stage(folder.staging, Path(name), ".ply")
    staged.path.write_text(text)
    folder.place(staged, target := folder.free_name(staged))
    return target


def test_names_keep_the_folders_and_extensions_that_tell_inputs_apart(tmp_path):
    names = ["one/a.abs.gz", "two/a.abs.gz", "two/b.abs", "two/B.png", "two/c.1.png"]
    paths = [tmp_path / "scans" / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = [name.as_posix() for name in output_names([*paths, Path("missing.png")])]
    assert found == ["one/a", "two/a", "two/b.abs", "two/B.png", "two/c.1", "missing"]
    assert output_names(paths[:1]) == [Path("a")]


def test_two_outputs_never_share_a_name_even_with_force(tmp_path):
    with out_folder(tmp_path, [], force=True) as folder:
        for name in ("a", "A", "a"):
            place(folder, name, name)
    assert {path.name for path in tmp_path.iterdir()} == {"a.ply", "A-2.ply", "a-3.ply"}


def test_a_file_is_replaced_only_by_force_and_an_input_never(tmp_path):
    (old := tmp_path / "a.ply").write_text("old")
    for inputs, force, cause in (([], False, "--force"), ([old], True, "one of the inputs")):
        with pytest.raises(InputError, match=cause), out_folder(tmp_path, inputs, force) as folder:
            place(folder, "a", "new")
        assert ([*tmp_path.iterdir()], old.read_text()) == ([old], "old")
    with out_folder(tmp_path, [], force=True) as folder:
        assert place(folder, "a", "new").read_text() == "new"
