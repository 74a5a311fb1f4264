"""A method or a kind of edit needs only its class and one entry in a table."""

from dataclasses import dataclass

import pytest
import toys

import seqfool
from seqfool.search import plan


class Thanks(seqfool.EditKind):
    name = "courtesy"
    needs_unit = "char"
    makes_typos = False

    def slots(self, text, language):
        yield seqfool.Slot(len(text), len(text), [" Thank you."])


@dataclass(frozen=True)
class ByEffort(seqfool.Method):
    effort: str
    option_names = ("effort",)

    def run(self, search):
        search.note(self.effort)
        yield seqfool.Try(list(search.space.at_distance(1)))


@pytest.fixture
def _registered(monkeypatch):
    monkeypatch.setitem(plan.BUILT_IN_KINDS, "courtesy", Thanks())
    monkeypatch.setitem(plan.BUILT_IN_METHODS, "by-effort", ByEffort)


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("name", ["ptb-lstm", "spell-lstm"])
def test_a_registered_kind_brings_its_own_defaults(name):
    """One model edits words by default, and the other allows only non-words."""
    (result,) = seqfool.attack(toys.model(name), "it is a", edits="courtesy")
    assert result.adversarial == "it is a Thank you."
    with pytest.raises(seqfool.InputError, match="--edits courtesy is for char edits"):
        seqfool.attack(toys.model(name), "it is a", edits="courtesy", unit="word")


@pytest.mark.usefixtures("_registered")
def test_a_registered_method_is_given_its_options():
    (result,) = seqfool.attack(toys.count_good, "good", method="by-effort", effort="high")
    assert (result.method, result.status, result.notes) == ("by-effort", "success", ["high"])
    with pytest.raises(seqfool.InputError, match="--epsilon is the step"):
        seqfool.attack(toys.count_good, "good", method="by-effort", epsilon=1)
