"""Several files are replaced together, or not at all."""

from pathlib import Path

import pytest

from gengm._support.staging import staging


def write(folder):
    with staging(folder) as scratch:
        for name in "abc":
            (scratch / name).write_text("new")


def test_a_locked_file_leaves_every_earlier_file_as_it_was(tmp_path, monkeypatch):
    for name in "ac":
        (tmp_path / name).write_text("old")

    def locked(source, target, replace=Path.replace):
        if tmp_path / "c" in (source, target):
            raise PermissionError(13, "In use", str(source))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", locked)
        with pytest.raises(PermissionError):
            write(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "c": "old"}
    write(tmp_path)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == dict.fromkeys("abc", "new")


def test_files_are_staged_with_the_access_of_an_ordinary_folder(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with staging(tmp_path) as scratch:
        assert scratch.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
