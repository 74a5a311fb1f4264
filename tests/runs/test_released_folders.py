"""What each release stored opens, and resumes to the results of a fresh job."""

import json
import tarfile
from functools import partial

import pytest
import torch
from released import c7a5b1e, jobs, models
from released.surface import read
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

import seqfool

RUNS = [jobs.run, jobs.function_run, jobs.text_function_run, jobs.defended_run, jobs.smoothed_run]


def unpacked(release, folder):
    with tarfile.open(release.FIXTURES / "folders.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(tmp_path):
    return unpacked(jobs, tmp_path / "stored")


@pytest.fixture
def later(tmp_path):
    return unpacked(c7a5b1e, tmp_path / "stored")


@pytest.fixture
def same_model(monkeypatch):
    """Vouch for the model, so that the stored proofs are kept and not made anew."""
    for name in ("attack", "certify"):
        monkeypatch.setattr(seqfool, name, partial(getattr(seqfool, name), same_model=True))


def named(job):
    return job.__name__


BEHIND_A_CHANGED_DEFENCE = [
    (jobs, jobs.defended_run),
    (jobs, jobs.smoothed_run),
    (c7a5b1e, c7a5b1e.context_run),
]


def resumable(runs):
    return [job for job in runs if job not in [each for _, each in BEHIND_A_CHANGED_DEFENCE]]


def whole_rows(folder):
    *lines, _torn_or_empty = (folder / "results.jsonl").read_text().split("\n")
    return [json.loads(line) for line in lines]


def assert_holds(now, then, path=""):
    """`now` has every value of `then`, but for times and wording. It may have gained fields."""
    if isinstance(then, dict):
        for name, value in then.items():
            if "seconds" not in name and name not in ("covers", "basis"):
                assert_holds(now[name], value, f"{path}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{path}[{number}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-3, abs=1e-6), path
    else:
        assert now == then, path


def assert_resumed(folder, before, fresh):
    after = whole_rows(folder)
    assert len(after) == 2 * len(before)
    assert_holds(after[: len(before)], before)
    again = whole_rows(fresh)
    assert_holds(again[len(before) :], after[len(before) :])
    # The stored rows come from another processor, where a search may break a tie another way.
    assert_holds(again, [{name: row[name] for name in ("status", "output")} for row in after])
    # A row that was searched again would have taken another time. A function's proofs are.
    kept = [row for row in before if row["status"] != "robust" and row["distance"] in (None, 1)]
    assert [after[row["id"]]["seconds"] for row in kept] == [row["seconds"] for row in kept]


@pytest.mark.parametrize("job", [*RUNS, jobs.audit], ids=named)
def test_a_half_finished_folder_opens(job, stored, tmp_path):
    folder = stored / job.__name__
    run = seqfool.load_run(folder)
    assert len(run) == run.description["input"]["rows"] // 2
    assert_holds([result.to_dict() for result in run], whole_rows(folder))
    page = seqfool.report(folder, tmp_path / "page.html").read_text()
    assert run.description["model"]["name"] in page


@pytest.mark.parametrize(("release", "job"), BEHIND_A_CHANGED_DEFENCE)
def test_a_run_behind_a_defence_that_has_changed_is_not_resumed(release, job, tmp_path):
    folder = unpacked(release, tmp_path) / job.__name__
    before = whole_rows(folder)
    with pytest.raises(seqfool.InputError, match="another version of its defence"):
        job(folder)
    assert whole_rows(folder) == before


@pytest.mark.parametrize("job", resumable(RUNS), ids=named)
def test_a_half_finished_run_resumes(job, stored, tmp_path):
    folder = stored / job.__name__
    before = whole_rows(folder)
    resumed, fresh = job(folder), job(tmp_path / "fresh")
    assert_resumed(folder, before, tmp_path / "fresh")
    assert resumed.summary["counts"] == fresh.summary["counts"]


def test_a_half_finished_audit_resumes(stored, tmp_path):
    before = whole_rows(stored / "audit")
    resumed, fresh = jobs.audit(stored / "audit"), jobs.audit(tmp_path / "fresh")
    assert_resumed(stored / "audit", before, tmp_path / "fresh")
    # The stored rows keep that release's draws of random typos, which `assert_resumed` has checked.
    for audit in (resumed, fresh):
        assert audit["accuracy"].pop("random_typos")["1"] is not None
    assert (resumed["rows"], resumed["accuracy"]) == (fresh["rows"], fresh["accuracy"])


@pytest.mark.parametrize("line", ["natural_typos", "random_typos"])
def test_a_sampled_gate_keeps_a_releases_draws_and_decides_by_its_own(line, later, monkeypatch):
    folder, file = later / "audit", later / "audit/results.jsonl"
    rows = whole_rows(folder)
    for found in (row["battery"] for row in rows):  # No three draws could give these shares.
        found["random_broken"][0] = found["everyday"]["natural_broken"][0] = 0.01
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    monkeypatch.setattr("seqfool.commands.audit.job.write_audit_page", lambda *_: None)
    options = {"gate": line, "fail_under": 0.95, "advice_share": 0}
    fresh = seqfool.audit(models.mood, c7a5b1e.ROWS, **options)
    for _ in range(2):
        audit = seqfool.audit(models.mood, c7a5b1e.ROWS, **options, out=folder)
        assert (audit["verdict"], audit["bounds"]) == (fresh["verdict"], fresh["bounds"])
        for pair in zip(whole_rows(folder), rows, strict=True):
            now, then = (row["battery"] for row in pair)
            assert now["random_broken"] == then["random_broken"]
            for name in ("natural_broken", "natural"):
                assert_holds(now["everyday"][name], then["everyday"][name])


def test_half_finished_exact_certificates_resume(stored, tmp_path):
    folder = stored / "exact_certificates"
    before = whole_rows(folder / "search")
    assert jobs.exact_certificates(folder) == jobs.exact_certificates(tmp_path / "fresh")
    assert_resumed(folder / "search", before, tmp_path / "fresh" / "search")


@pytest.mark.parametrize(
    ("job", "name", "file"),
    [
        (jobs.exact_certificates, "finished_exact_certificates", "certificates.jsonl"),
        (jobs.deletion_certificates, "deletion_certificates", "certificates.jsonl"),
        (jobs.transfer, "transfer", "transfer.json"),
    ],
)
def test_a_finished_folder_takes_its_own_job_again(job, name, file, stored):
    before = read(stored / name / file)
    records = before["cells"] if job is jobs.transfer else before
    assert_holds(job(stored / name), records)
    assert_holds(read(stored / name / file), before)
    assert_holds(job(stored / "fresh"), records)


@pytest.mark.parametrize("job", [jobs.training, jobs.hardening], ids=named)
def test_half_finished_training_takes_only_the_remaining_steps(job, stored, tmp_path):
    folder, steps = stored / job.__name__, []
    with register_optimizer_step_pre_hook(lambda *_: steps.append(1)):
        job(folder)
    assert len(steps) == jobs.STEPS // 2
    job(tmp_path / "fresh")
    resumed, fresh = (load_file(f / "training.safetensors") for f in (folder, tmp_path / "fresh"))
    torch.testing.assert_close(resumed, fresh, rtol=1e-3, atol=1e-5)


def test_half_trained_models_load(stored):
    hardened = seqfool.load(models.bag(), weights=stored / "hardening")
    for model in (stored / "training", hardened):
        (prediction,) = seqfool.predict(model, "good ox")
        assert {each["answer"] for each in prediction.top} == {"bad", "good"}


@pytest.mark.parametrize("job", [*c7a5b1e.RUNS, *c7a5b1e.AUDITS], ids=named)
def test_a_later_folder_opens_whole(job, later, tmp_path):
    folder = later / job.__name__
    run = seqfool.load_run(folder)
    assert_holds([result.to_dict() for result in run], whole_rows(folder))
    assert_holds(run.summary, read(folder / "summary.json"))
    assert run.description["model"]["name"] in seqfool.report(folder, tmp_path / "a.md").read_text()


@pytest.mark.parametrize("job", resumable(c7a5b1e.RUNS[1:]), ids=named)
def test_a_later_run_resumes(job, later, same_model):
    folder = later / job.__name__
    before, lines = whole_rows(folder), (folder / "results.jsonl").read_text().splitlines(True)
    (folder / "results.jsonl").write_text(lines[0])
    job(folder)
    after = whole_rows(folder)
    assert after[0] == before[0]
    assert_holds(after, [{name: row[name] for name in ("status", "output")} for row in before])


@pytest.mark.parametrize("job", c7a5b1e.AUDITS, ids=named)
def test_a_later_audit_resumes(job, later):
    folder = later / job.__name__
    before, lines = whole_rows(folder), (folder / "results.jsonl").read_text().splitlines(True)
    (folder / "results.jsonl").write_text("".join(lines[:-1]))
    audit, after = job(folder), whole_rows(folder)
    assert audit["rows"] + audit["errors"] == len(before)
    assert_holds(after, [{name: row[name] for name in ("text", "output")} for row in before])


@pytest.mark.parametrize(
    ("job", "file"),
    [
        (c7a5b1e.exact_certificates, "certificates.jsonl"),
        (c7a5b1e.deletion_certificates, "certificates.jsonl"),
        (c7a5b1e.transfer, "transfer.json"),
        (c7a5b1e.detections, "detections.jsonl"),
    ],
)
def test_a_later_folder_takes_its_own_job_again(job, file, later, same_model):
    before = read(later / job.__name__ / file)
    assert_holds(job(later / job.__name__), before["cells"] if job is c7a5b1e.transfer else before)


def test_later_checkpoints_load(later):
    hardened = seqfool.load(models.bag(), weights=later / "hardening")
    for model in (later / "training", hardened):
        (prediction,) = seqfool.predict(model, "good ox")
        assert {each["answer"] for each in prediction.top} == {"bad", "good"}
