"""An attack's folder gets the figures that fit its model."""

import pytest
import toys

import seqfool

pytestmark = pytest.mark.usefixtures("real_pictures")

CLOSE_LOOK = {"top", "gradient", "steps", "confidence", "methods"}


def stems(folder, suffix):
    return {path.stem for path in folder.glob(f"*.{suffix}")}


@pytest.mark.parametrize(
    ("name", "text", "figures"),
    [
        ("ptb-lstm", "it cost $ 5 or $ \\frac", CLOSE_LOOK),
        ("spell-lstm", "\u4f60 it is so", CLOSE_LOOK | {"attention", "fragility", "plane"}),
        ("gpt", "the film is", CLOSE_LOOK - {"methods"}),
        ("t5", "the film is good", {"gradient", "steps"}),
        ("scores", "good", {"top", "confidence"}),
    ],
)
def test_an_attack_draws_the_figures_that_fit(name, text, figures, tmp_path):
    seqfool.attack(toys.model(name), text, out=tmp_path)
    assert stems(tmp_path, "png") == stems(tmp_path, "svg") == figures


def test_a_failed_attack_has_a_report_too(tmp_path):
    seqfool.attack("ptb-lstm", "no it was", method="fgsm", epsilon=0.001, position=2, out=tmp_path)
    assert "did not move" in (tmp_path / "report.html").read_text("utf-8")
    assert "steps" in stems(tmp_path, "png")
