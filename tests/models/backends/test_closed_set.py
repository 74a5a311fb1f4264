"""The backend that docs/architecture.md shows works as that page says."""

import math
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

import seqfool
from seqfool.models import loading

PAGE = (Path(__file__).parents[3] / "docs/architecture.md").read_text("utf-8")


@pytest.fixture
def path(monkeypatch, tmp_path):
    source, entry = re.findall(r"```py\n(.*?)```", PAGE.split("### A backend")[1], re.DOTALL)[:2]
    module = ModuleType("seqfool.models.backends.lexicon")
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(loading, "BACKENDS", [eval(entry, vars(loading)), *loading.BACKENDS])
    (tmp_path / "a.lexicon").write_text('{"good": 2, "fine": 2, "dull": -1}')
    return tmp_path / "a.lexicon"


def test_it_gives_probabilities_breaks_and_proofs(path):
    (prediction,) = seqfool.predict(path, "good but dull")
    assert prediction.top[0] == {
        "answer": "positive",
        "probability": pytest.approx(1 / (1 + math.exp(-1))),
    }
    options = {"method": "exhaustive", "edits": "swap", "max_edits": 1}
    run = seqfool.attack(path, ["good but dull", "good and fine"], **options)
    assert [result.status for result in run] == ["success", "robust"]


def test_a_changed_or_damaged_file_is_refused(path, tmp_path):
    options = {"out": tmp_path / "run", "figures": False}
    assert seqfool.attack(path, "good but dull", **options)[0].distance == 1
    path.write_text('{"good": 2, "fine": 3, "dull": -1}')
    with pytest.raises(seqfool.InputError, match="another model"):
        seqfool.attack(path, "good but dull", **options)
    path.write_text("{")
    with pytest.raises(seqfool.InputError, match="Cannot read"):
        seqfool.load(path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5], "a probability for each"),
        ([-1.0, 2.0], "a probability for each"),
        ([math.nan, 0.5], "not numbers"),
    ],
)
def test_other_numbers_are_no_answer(row, message, path):
    model = seqfool.load(path)
    model.probabilities = lambda texts: [row] * len(texts)
    with pytest.raises(seqfool.SeqfoolError, match=message):
        seqfool.predict(model, "good")
