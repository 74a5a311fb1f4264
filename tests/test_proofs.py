"""No proof rests on a guessed output type, or on a model that may have changed since."""

import pytest

import seqfool

SWEEP = {"method": "exhaustive", "edits": "delete", "figures": False}
CERTIFY = {
    "exact": {"edits": "delete"},
    "deletion": {"method": "deletion", "unit": "char", "deletion_rate": 0.9, "samples": 100},
}


def rating(text):
    """One typo takes 0.95 to 0.55, which is no change of class."""
    return 0.95 if "good" in text.split() else 0.1 if "z" in text else 0.55


def rows(*labels):
    return [
        {"text": text, "label": label}
        for text, label in zip(["so good", "zzzz"], labels, strict=True)
    ]


@pytest.mark.parametrize("labels", [(None, None), (1, None), (1, 1), (0, 1), (0.95, 0.1)])
def test_a_guessed_output_type_proves_nothing(labels):
    assert seqfool.attack(rating, "so good", returns="number", **SWEEP)[0].status == "success"
    assert seqfool.attack(rating, rows(*labels), **SWEEP).summary["counts"]["robust"] == 0
    for options in CERTIFY.values():
        with pytest.raises(seqfool.InputError, match=r"guessed reading.*--returns"):
            seqfool.certify(rating, rows(*labels), **options)


@pytest.mark.parametrize(
    ("labels", "stated"), [((1, 0), {}), ((None, None), {"returns": "probabilities"})]
)
def test_an_output_type_that_is_stated_or_confirmed_gives_proofs(labels, stated):
    assert seqfool.attack(rating, rows(*labels), **SWEEP, **stated)[0].status == "robust"
    for options in CERTIFY.values():
        assert seqfool.certify(rating, rows(*labels), **options, **stated)[0]["certified"]


def test_a_break_is_not_called_minimal_on_a_guessed_output_type():
    def attack(**stated):
        model = lambda text: min(0.3 * text.count("o"), 1)  # noqa: E731
        return seqfool.attack(model, "o o o", max_edits=2, **SWEEP, **stated)[0]

    guessed, stated = attack(), attack(returns="probabilities")
    assert (guessed.distance, guessed.minimal) == (2, False)
    assert (stated.distance, stated.minimal) == (2, True)
    assert "--returns" in " ".join(guessed.notes)


def test_a_guess_of_text_blocks_no_proof():
    def shout(text):
        return "".join(sorted(set(text.upper()))) + " is what this text is made of"

    assert seqfool.load(shout).warning
    assert seqfool.certify(shout, "aabb", edits="delete")[0]["certified"]


def test_a_stored_row_follows_what_is_now_known_of_the_output_type(tmp_path):
    def status(**stated):
        run = seqfool.attack(rating, ["so good"], out=tmp_path, same_model=True, **SWEEP, **stated)
        return run[0].status

    assert [status(), status(returns="probabilities"), status()] == ["failed", "robust", "failed"]


TEXTS = [f"zebra {letter * 8}" for letter in "cdfghijk"]


class Served:
    """A change to `weak` shows only under edits of the last row, which no spot check tries."""

    def __init__(self):
        self.weak, self.stop_at, self.asked = False, None, set()

    def __call__(self, text):
        if self.stop_at and self.stop_at in text:
            raise KeyboardInterrupt
        self.asked.add(text)
        is_hit = self.weak and "k" in text and text != TEXTS[-1] and set(text) <= set(TEXTS[-1])
        return [0.9, 0.1] if is_hit else [0.1, 0.9]


def proved(name, model, out, **options):
    if name == "attack":
        run = seqfool.attack(model, TEXTS, out=out, **SWEEP, **options)
        return [each.status == "robust" for each in run]
    found = seqfool.certify(model, TEXTS, out=out, **CERTIFY[name], **options)
    return [each["certified"] for each in found]


@pytest.mark.parametrize("name", ["attack", *CERTIFY])
def test_a_stored_proof_of_a_function_is_proved_again(name, tmp_path):
    model = Served()
    assert all(proved(name, model, tmp_path))
    model.weak = True
    fresh = proved(name, model, None)
    assert not fresh[-1]
    assert proved(name, model, tmp_path) == fresh


@pytest.mark.parametrize("name", ["attack", *CERTIFY])
def test_an_interruption_loses_no_proof_and_the_same_model_keeps_them(name, tmp_path):
    model = Served()
    proved(name, model, tmp_path)
    model.stop_at = "ra k" if name != "deletion" else "kk"
    with pytest.raises(KeyboardInterrupt):
        proved(name, model, tmp_path)
    model.stop_at, model.weak = None, True  # Only a row that is kept can still be proved.
    assert all(proved(name, model, tmp_path, same_model=True))


def test_the_proofs_of_fingerprinted_weights_are_kept(tmp_path):
    seqfool.train(
        "classifier", [{"text": x, "label": x} for x in "ab" * 8], out=tmp_path / "m", steps=1
    )

    def attack():
        return seqfool.attack(tmp_path / "m", ["a" * 40], out=tmp_path / "run", **SWEEP)[0]

    first = attack()
    assert first.status == "robust"
    assert attack() == first
