"""The harness looks at folders and processes that change while it looks."""

import os
import subprocess

import pytest

from harness import host


@pytest.mark.parametrize(
    "look",
    [lambda top: host.files_under(top, "wanted"), lambda top: host.matching(top / "*/want*")],
    ids=["files_under", "matching"],
)
def test_a_folder_that_goes_during_a_search_is_passed_over(look, tmp_path, monkeypatch):
    for name in ("going", "staying"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "wanted").touch()

    def remove_before_it_is_read(folder):
        if os.path.basename(folder) == "going":
            (tmp_path / "going/wanted").unlink()
            (tmp_path / "going").rmdir()
        return scandir(folder)

    scandir = os.scandir
    monkeypatch.setattr(os, "scandir", remove_before_it_is_read)
    assert look(tmp_path) == [tmp_path / "staying/wanted"]


def test_a_process_that_has_ended_since_it_was_listed_is_passed_over():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert child.pid in host.children(os.getpid())
    assert list(host.of_those_left(host.status, [child.pid, os.getpid()])) == [os.getpid()]
    assert host.children(child.pid) == []
