"""An output appears whole or not at all."""

import shutil

import pytest

from behaviorkit.base import output
from behaviorkit.base.errors import OutputError
from behaviorkit.dataset.tree import Tree
from tests.trees import hashes


def write(out, files, stale=()):
    with output.replacing(out, "record") as replacement:
        for path, text in files.items():
            output.write_text(replacement.new / path, text)
        replacement.commit(stale)


def test_a_kill_while_files_move_in_is_noticed_and_finished(tmp_path, monkeypatch):
    out = tmp_path / "out"
    write(out, {"record": "1", "a/one": "1", "b/old": "1"})
    moves = iter([shutil.move])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(shutil, "move", lambda *paths: next(moves)(*paths))
        write(out, {"record": "2", "a/one": "2", "a/two": "2"}, stale=["a/one", "b/old"])
    with pytest.raises(OutputError, match="Run it again"):
        Tree(out)
    with output.replacing(out, "record"):
        pass
    assert {path: (out / path).read_text() for path in hashes(out)} == {"record": "2", "a/one": "2", "a/two": "2"}


def test_two_commands_cannot_write_one_folder(tmp_path):
    with output.replacing(tmp_path / "out", "record") as first:
        with pytest.raises(OutputError, match="another command"):
            write(tmp_path / "out", {"record": "2"})
        output.write_text(first.new / "record", "1")
        first.commit()
    assert (tmp_path / "out/record").read_text() == "1"


def test_a_record_cannot_have_files_outside_its_folder_removed(tmp_path):
    (tmp_path / "mine").write_text("mine")
    write(tmp_path / "out", {"record": "1"})
    write(tmp_path / "out", {"record": "2"}, stale=["../mine", str(tmp_path / "mine")])
    assert (tmp_path / "mine").exists()


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(OutputError, match="out"):
        write(tmp_path / "out", {"record": "1"})
    assert (tmp_path / "out").read_text() == "mine"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    output.write_text(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), output.whole_file(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
