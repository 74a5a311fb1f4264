"""PyTorch takes seconds to import, so only a job that runs a network may wait for it."""

import shutil
import subprocess
import sys

import live_server
import mock_server

SCRIPT = """
import sys

from live_server import serving

import seqfool

ROWS = [{"text": "a good film", "label": 1}, {"text": "a dull film", "label": 0}]


def labels(text):
    return int("good" in text)


def probabilities(text):
    return [0.1, 0.9] if "good" in text else [0.8, 0.2]


def overlaps(pairs):
    return [len(set(query) & set(document)) / 2 for query, document in pairs]


def require_absent(*packages):
    assert not (found := [name for name in packages if name in sys.modules]), found


for function in (labels, probabilities):
    assert seqfool.attack(function, ROWS, threads=1)[0].status == "success"
    seqfool.evaluate(function, ROWS)
    seqfool.certify(function, ROWS)
for device in ("auto", "cpu"):
    seqfool.load("__main__:labels", device=device)
require_absent("torch", "transformers", "matplotlib", "sacrebleu", "scipy")
served = {"base_url": sys.argv[1], "template": "{text}", "choices": "Positive,Negative"}
assert seqfool.attack("mock", "a good film", **served)[0].status == "success"
for defence in ("unicode", "dictionary"):
    assert seqfool.cleaner(defence)("a good film") == "a good film"
assert seqfool.certify(labels, "a good film", defence="guard", non_word=True)[0]["certified"]
for defence in ("guard", "guard,unicode,dictionary", "deletion"):
    assert len(seqfool.defend(probabilities, defence).predict(["a gxood flim", ""])) == 2
assert len(list(seqfool.read(ROWS))) == 2
for function in (labels, probabilities):
    seqfool.audit(function, ROWS)
corpus = {"a": "good", "b": "a dull one"}
assert seqfool.attack(lambda text: [len(text) / 3, 0.5], "good", corpus=corpus)[0].output
assert seqfool.attack(overlaps, "good", corpus=corpus, task="ranking")[0].output
with serving(probabilities) as client:
    for route in ("answer", "heat", "break", "prove"):
        assert client.ask(route, row={"text": "a good film"})
require_absent("torch", "transformers", "matplotlib")

seqfool.attack(probabilities, ROWS, out="run")
assert len(seqfool.load_run("run")) == 2
seqfool.report("run", "report.html")
require_absent("torch", "transformers")
"""


def test_functions_servers_cleaners_pages_and_reports_do_without_pytorch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    shutil.copy(live_server.__file__, tmp_path)
    with mock_server.running() as server:
        command = [sys.executable, script, server.url]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
