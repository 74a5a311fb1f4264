"""A command replaces only files that seqfool wrote for that same job, and knows before it works."""

import json
import os
import shutil
from functools import cache

import pytest
import toys

import seqfool

ROWS = [{"text": f"a good film {n}", "label": n % 2} for n in range(10)]
TEXTS = ["a good film", "so good"]


def run_of(model=toys.count_good, **options):
    return seqfool.attack(model, TEXTS, **options)


JOBS = {
    "attack": lambda out: seqfool.attack("spell-lstm", ["the cat", "a dog"], out=out, max_edits=1),
    "audit": lambda out: seqfool.audit(toys.count_good, TEXTS, out=out),
    "exact": lambda out: seqfool.certify(toys.count_good, TEXTS, out=out),
    "deletion": lambda out: seqfool.certify(
        toys.count_good, TEXTS, method="deletion", samples=10, out=out
    ),
    "transfer": lambda out: seqfool.transfer(run_of(), toys.count_good, out=out),
    "detect": lambda out: seqfool.detect("ptb-lstm", TEXTS, out=out),
    "roc": lambda out: seqfool.measure_detection("ptb-lstm", TEXTS, run_of(), out=out),
    "train": lambda out: seqfool.train("classifier", ROWS, steps=1, out=out),
    "harden": lambda out: seqfool.harden(toys.tiny_bert(), ROWS, steps=1, audit_rows=1, out=out),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Each job runs once. A test gets a copy of its folder."""

    @cache
    def folder_of(name):
        JOBS[name](folder := tmp_path_factory.mktemp(name))
        return folder

    return lambda name, to: shutil.copytree(folder_of(name), to, dirs_exist_ok=True)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", JOBS)
def test_no_file_that_a_job_writes_replaces_the_users(name, finished, tmp_path):
    finished(name, tmp_path / "own")
    written = [each for each in os.listdir(tmp_path / "own") if not each.startswith(".seqfool")]
    assert written
    for number, file in enumerate(written):
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / file).write_text("mine")
        with pytest.raises(seqfool.InputError):
            JOBS[name](folder)
        assert snapshot(folder) == {folder / file: b"mine"}, file


@pytest.mark.parametrize("name", ["audit", "deletion", "transfer", "detect", "train"])
def test_a_job_repeats_in_its_folder_beside_other_files(name, tmp_path):
    mine = {tmp_path / each: b"mine" for each in ("notes.txt", ".lock", "report.html.partial")}
    for path, content in mine.items():
        path.write_bytes(content)
    JOBS[name](tmp_path)
    JOBS[name](tmp_path)
    assert snapshot(tmp_path).items() > mine.items()


def test_a_file_that_the_user_adds_later_is_safe_too(tmp_path):
    run_of(out=tmp_path, figures=False)
    (tmp_path / "top.png").write_text("mine")
    (tmp_path / "quality.json").write_text("mine")
    for job in (lambda: run_of(out=tmp_path), lambda: seqfool.quality(tmp_path, judge="none")):
        with pytest.raises(seqfool.InputError, match="something else"):
            job()
    assert (tmp_path / "top.png").read_text() == (tmp_path / "quality.json").read_text() == "mine"


def other_model(texts):
    return [[0.0, 1.0]] * len(texts)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("deletion", lambda out: seqfool.certify(other_model, TEXTS, method="deletion", out=out)),
        ("deletion", JOBS["exact"]),
        ("exact", JOBS["deletion"]),
        ("exact", lambda out: seqfool.certify(other_model, TEXTS, out=out)),
        ("transfer", lambda out: seqfool.transfer(run_of(), other_model, out=out)),
        ("detect", lambda out: seqfool.detect("ptb-lstm", TEXTS[:1], out=out)),
        ("audit", JOBS["roc"]),
        ("audit", seqfool.demo),
    ],
)
@pytest.mark.parametrize("has_a_manifest", [True, False])
def test_another_jobs_files_are_not_replaced(first, second, has_a_manifest, finished, tmp_path):
    finished(first, tmp_path)
    if not has_a_manifest:
        (tmp_path / ".seqfool.json").unlink()
    before = snapshot(tmp_path)
    with pytest.raises(seqfool.InputError, match="another --out"):
        second(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("job", [seqfool.attack, seqfool.audit, seqfool.certify])
def test_a_folder_that_cannot_be_made_is_found_before_any_row(job, tmp_path):
    asked = []
    (tmp_path / "file").touch()
    with pytest.raises(seqfool.InputError, match="Cannot write"):
        job(lambda text: asked.append(text) or 1, ["a zebra"], out=tmp_path / "file" / "out")
    assert "a zebra" not in asked


def test_a_report_replaces_only_a_report_of_the_same_runs(tmp_path):
    one, other, mine = tmp_path / "<one>", tmp_path / "other", tmp_path / "index.html"
    for folder in (one, other):
        run_of(out=folder, figures=False)
    mine.write_text("<html>mine</html>")
    for page in (tmp_path / "page.html", tmp_path / "page.html", one / "report.html"):
        seqfool.report(one, page)
    before = snapshot(tmp_path)
    for page in (mine, tmp_path / "page.html", one / "report.html"):
        with pytest.raises(seqfool.InputError, match="not a report of these runs"):
            seqfool.report(other, page)
    assert snapshot(tmp_path) == before


def test_a_calibration_replaces_only_one_of_the_same_judge(tmp_path):
    path = tmp_path / "calibration.json"
    for _ in range(2):
        seqfool.detect("ptb-lstm", "a film", clean=TEXTS, calibration=path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"fingerprint": "another"}))
    with pytest.raises(seqfool.InputError, match="not a calibration of ptb-lstm"):
        seqfool.detect("ptb-lstm", "a film", clean=TEXTS, calibration=path)


@pytest.mark.parametrize("name", JOBS)
def test_after_a_kill_a_job_tells_its_own_files_from_the_users(name, finished, tmp_path):
    finished(name, tmp_path)
    manifest = json.loads((tmp_path / ".seqfool.json").read_text())

    def as_if_killed():
        for entry in manifest["jobs"].values():
            entry.update(running=True, files=[])
        (tmp_path / ".seqfool.json").write_text(json.dumps(manifest))

    as_if_killed()
    JOBS[name](tmp_path)
    for path in [each for kind in ("*.html", "*.png", "*.svg") for each in tmp_path.glob(kind)]:
        own = path.read_bytes()
        path.write_text("the user's")
        as_if_killed()
        with pytest.raises(seqfool.InputError, match="is of something else"):
            JOBS[name](tmp_path)
        assert path.read_text() == "the user's"
        path.write_bytes(own)
