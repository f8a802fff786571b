import errno
import json
import os
import subprocess
import sys
from itertools import count

import pytest

from mc2f.common.errors import UserError
from mc2f.common.kinds import BUNDLE, GEOMETRY, PAIRS, REPORT
from mc2f.common.outputs import claimed, staged_folder, write_whole
from tests.running import ROOT


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def fill(folder, word):
    folder.mkdir(exist_ok=True)
    (folder / "report.html").write_text(word)
    (folder / "report.json").write_text(json.dumps({"format_version": 1, "undefended": word}))
    return folder


def write(out, word, overwrite=True):
    with staged_folder(out, REPORT, overwrite=overwrite) as folder:
        fill(folder, word)


def claim(path, kind=REPORT, *inputs, overwrite=True):
    with claimed(path, kind, overwrite=overwrite, inputs=inputs):
        pass


def test_an_earlier_output_is_replaced_only_on_request(tmp_path):
    write(out := tmp_path / "new" / "out", "old", overwrite=False)
    with pytest.raises(UserError, match="--overwrite"):
        write(out, "new", overwrite=False)
    (link := tmp_path / "link").symlink_to(out)
    write(link, "new")
    assert contents(out.parent) == {f"out/{name}": data for name, data in contents(fill(tmp_path / "a", "new")).items()}


@pytest.mark.parametrize("foreign", ["notes.txt", ".hidden", "plots/a.png", "examples.jsonl/a"])
def test_a_file_that_the_command_did_not_write_stays(foreign, tmp_path):
    out = fill(tmp_path / "out", "old")
    (out / foreign).parent.mkdir(exist_ok=True)
    (out / foreign).write_text("mine")
    before = contents(tmp_path)
    for attempt in (lambda: claim(out), lambda: write(out, "new")):
        with pytest.raises(UserError, match="no part of the evaluation report"):
            attempt()
    assert contents(tmp_path) == before


def test_a_file_that_comes_during_the_work_stays_and_so_does_the_result(tmp_path):
    out = fill(tmp_path / "out", "old")
    with pytest.raises(UserError, match="the new result is in"), staged_folder(out, REPORT, overwrite=True) as folder:  # noqa: PT012
        fill(folder, "new")
        (out / "notes.txt").write_text("mine")
    assert [(tmp_path / name / "report.html").read_text() for name in ("out", "out.partial")] == ["old", "new"]


def test_a_matching_name_does_not_make_an_earlier_output(tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("manifest.json", "report.json", "geometry.json"):
        (out / name).write_text('{"format_version": 1}')
        for kind in (BUNDLE, REPORT, GEOMETRY, PAIRS):
            with pytest.raises(UserError, match="is not an earlier"):
                claim(out, kind)
            with pytest.raises(UserError, match="is not an earlier"):
                claim(out / name, kind)
        (out / name).unlink()
    with pytest.raises(UserError, match="is not an earlier bundle"):
        claim(fill(out, "a report"), BUNDLE)


def test_a_users_folder_with_the_work_folders_name_stays(tmp_path):
    fill(tmp_path / "out.partial", "mine")
    with pytest.raises(UserError, match="holds other things"):
        write(tmp_path / "out", "new")


def test_an_input_is_never_replaced_by_whatever_path_it_is_named(tmp_path):
    out = fill(tmp_path / "out", "old")
    (holder := tmp_path / "holder").mkdir()
    links = {tmp_path / "folder": out, tmp_path / "file": out / "report.html", holder / "a.csv": out / "report.html"}
    for link, target in links.items():
        link.symlink_to(target)
    for source in (out, out / "report.json", holder / ".." / "out", tmp_path, holder, *links):
        for path in (out, tmp_path / "folder"):
            with pytest.raises(UserError, match="also an input"):
                claim(path, REPORT, source)
    claim(tmp_path / "new", REPORT, tmp_path, out, tmp_path / "a/hub-id")


def test_a_second_process_is_refused_before_its_work(tmp_path):
    script = "import sys, pathlib, tests.common.test_outputs as t; t.claim(pathlib.Path(sys.argv[1]))"
    with claimed(out := tmp_path / "out", REPORT, overwrite=True, inputs=()):
        second = subprocess.run([sys.executable, "-c", script, out], cwd=ROOT, capture_output=True, text=True)
        write(out, "first")
    assert "another process is writing" in second.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def killed_at(step, work):
    """Run `work` in a child that dies, with no clean-up, before its `step`th file operation. Tells whether it died."""
    if (child := os.fork()) == 0:
        steps = count()

        def die(event, _):
            if event in {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "open"} and next(steps) == step:
                os._exit(9)

        try:
            sys.addaudithook(die)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in {0, 9}
    return status == 9


def test_a_kill_at_any_step_leaves_the_old_output_or_the_new(tmp_path):
    versions, found = [contents(fill(tmp_path / word, word)) for word in ("old", "new")], []
    for step in count():
        (parent := tmp_path / str(step)).mkdir()
        out = fill(parent / "out", "old")
        if not killed_at(step, lambda out=out: write(out, "new")):
            break
        claim(out)  # the next command finishes a replacement that was under way
        found.append(versions.index({name: data for name, data in contents(out).items() if name[0] != "."}))
        write(out, "new")
        assert (contents(out), list(parent.iterdir())) == (versions[1], [out])
    assert (found == sorted(found), set(found)) == (True, {0, 1})


def test_a_full_disk_is_named_and_keeps_the_old_file(tmp_path, monkeypatch):
    write_whole(path := tmp_path / "a.json", "old")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="the disk is full"):
        write_whole(path, "new")
    assert contents(tmp_path) == {"a.json": b"old"}
