"""The GitHub Action and the GitLab job are well formed, and their scripts do what they say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from lxml import etree

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
ROWS = "my rows; $(touch ran) `touch ran`.csv"
"""A file may have this name, and a shell must not read it."""

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


class Job(NamedTuple):
    status: int
    summary: str
    outputs: dict[str, str]


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "model.py").write_text("def mood(text):\n    return int('good' in text.split())\n")
    (tmp_path / ROWS).write_text("the body,label\na good film,1\na dull film,0\n")
    (tmp_path / "hub/models--a/blobs").mkdir(parents=True)
    return tmp_path


def run_script(script, workspace, variables):
    path = os.pathsep.join([str(workspace), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "HF_HUB_CACHE": str(workspace / "hub"), "HF_TOKEN": ""}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=workspace, env=env | variables, check=False
    )
    assert not (workspace / "ran").exists()
    return done.returncode


def run_step(name, workspace, variables=(), **given):
    """Run a step as GitHub's runner does."""
    inputs = {key: each.get("default", "") for key, each in ACTION["inputs"].items()}
    inputs |= {"model": "model:mood", "input": ROWS, "options": "--text-column the body\n"}
    inputs |= {key.replace("_", "-"): value for key, value in given.items()}
    env = {
        key: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", value)[1]]
        for key, value in STEPS[name]["env"].items()
    }
    summary, outputs = workspace / "summary", workspace / "outputs"
    for file in (summary, outputs):
        file.write_text("")
    env |= {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(outputs)}
    env |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": str(workspace), **dict(variables)}
    status = run_script(STEPS[name]["run"], workspace, env)
    pairs = (line.split("=", 1) for line in outputs.read_text().splitlines())
    return Job(status, summary.read_text(), dict(pairs))


def test_no_input_is_spliced_into_a_script_and_every_input_is_passed():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    passed = " ".join(
        value for name in ("install", "audit") for value in STEPS[name]["env"].values()
    )
    assert set(re.findall(r"inputs\.(\S+)", passed)) == set(ACTION["inputs"])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_action_its_steps_and_the_manuals_workflow(tmp_path):
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (tmp_path / "seqfool").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path / "seqfool")
    manual = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/ci.md").read_text(), re.DOTALL)[1]
    (workflows / "manual.yml").write_text(manual)
    # actionlint reads an action's inputs and outputs, but checks steps only in a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    if shutil.which("shellcheck"):
        subprocess.run(["shellcheck", ROOT / "scripts/action.sh"], check=True)


def test_the_action_installs_its_own_files_and_caches_no_private_model(workspace):
    python = workspace / "python"
    python.write_text(
        f'#!/bin/sh\n[ "$3" = pip ] && echo "$@" > installed || exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    outputs = run_step("install", workspace).outputs
    assert (workspace / "installed").read_text().endswith(f"install --quiet {ROOT}[hf]\n")
    assert outputs["cache-path"] == str(workspace / "hub")
    assert outputs != run_step("install", workspace, model="other").outputs
    assert not run_step("install", workspace, {"HF_TOKEN": "set"}).outputs
    assert run_step("install", workspace, extras="hf] other[").status == 2


def test_the_summary_has_the_report_when_the_gate_fails_and_never_an_earlier_verdict(workspace):
    gate = {"gate": "natural_typos", "only": "natural_typos", "out": "my audit"}
    passed = run_step("audit", workspace, fail_under="0.5", **gate)
    assert (passed.status, passed.outputs["verdict"]) == (0, "passed")
    assert passed.summary.startswith("**Pass: ")

    (workspace / "hub/models--a/blobs/new").touch()
    failed = run_step("audit", workspace, fail_under="0.9", only="typos")
    assert (failed.status, failed.outputs["verdict"]) == (1, "failed")
    assert failed.summary.startswith("**Fail: ")
    assert etree.parse(f"{failed.outputs['out']}/junit.xml").xpath("//failure")
    assert failed.outputs["cache-key"] != passed.outputs["cache-key"]

    refused = run_step("audit", workspace, input="missing.csv", fail_under="0.5", **gate)
    assert (refused.status, refused.outputs["verdict"]) == (2, "error")
    assert "missing.csv" in refused.summary
    assert "Pass" not in refused.summary


def test_the_gitlab_job_keeps_its_reports_when_the_gate_fails(workspace):
    job = yaml.safe_load((ROOT / "examples/gitlab-ci.yml").read_text())["seqfool"]
    (workspace / ROWS).write_text("text,label\na good film,1\na dull film,0\n")
    variables = {"MODEL": "model:mood", "ROWS": ROWS, "GATE": "typos", "FAIL_UNDER": "0.9"}
    assert variables.keys() <= job["variables"].keys()
    assert run_script("\n".join(job["script"]), workspace, variables) == 1
    assert run_script("\n".join(job["after_script"]), workspace, variables) == 0
    artifacts = job["artifacts"]
    assert all((workspace / path).exists() for path in artifacts["paths"])
    assert etree.parse(workspace / artifacts["reports"]["junit"]).xpath("//failure")
    assert artifacts["when"] == job["cache"]["when"] == "always"
