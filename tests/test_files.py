"""Every writer treats an existing file as `open` would, but leaves it whole on failure."""

import os
import stat
import sys

import pytest
from solved_cases import solved

import pdesolve as ps
from pdesolve.cli import commands
from pdesolve.files import atomic_path

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and modes")

WRITERS = {
    "npz": lambda path: solved("plain").save(path),
    "vtu": lambda path: solved("plain").export(path),
    "xdmf": lambda path: solved("plain").export(path),
    "png": lambda path: commands.solve(
        "smooth2d", 1e-2, [], None, path, None, True, {}, {"fields": {}, "plot": {}}
    ),
    "html": lambda path: commands.bench(["smooth2d"], 1e-2, path, True, None, None, 0, 0),
}


def write(path):
    with atomic_path(path) as scratch:
        scratch.write_text("new")


@pytest.mark.parametrize("suffix", WRITERS)
def test_writers_keep_a_link_and_the_mode(tmp_path, suffix):
    (tmp_path / "store").mkdir()
    (real := tmp_path / "store" / "latest").touch(0o600)
    (link := tmp_path / f"link.{suffix}").symlink_to("store/latest")
    WRITERS[suffix](link)
    assert link.is_symlink() and real.stat().st_size > 0
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert set(tmp_path.rglob("*")) == {link, real, real.parent}


def test_a_new_file_has_the_usual_mode_and_may_lie_behind_a_link(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "link").symlink_to("new")
    write(tmp_path / "link")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_rewritten_file_is_new_and_keeps_its_owner(tmp_path):
    (path := tmp_path / "a").touch()
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), path.stat().st_gid)
    os.chown(path, *owner)
    os.utime(path, (0, 0))
    write(path)
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    assert path.stat().st_mtime > 0


def test_a_hard_link_sees_the_new_contents(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    write(tmp_path / "a")
    assert (tmp_path / "b").read_text() == "new"


def test_a_read_only_file_and_a_circle_of_links_are_refused(tmp_path, monkeypatch):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(ps.InputError, match="Cannot write"):
        write(tmp_path / "loop")
    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # No mode stops the superuser.
    with pytest.raises(ps.InputError, match="read-only"):
        write(tmp_path / "a")
    assert (tmp_path / "a").read_text() == "old"
