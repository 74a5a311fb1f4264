"""Quality is measured rightly, and a search can be held to it."""

import json
import math

import pytest
import sacrebleu
import torch
import toys
import transformers

import seqfool
from seqfool.commands.quality import michel_score
from seqfool.core.words import is_plain_typo
from seqfool.edits.languages import ENGLISH
from seqfool.runs import planning

TEXT = "the film is good and the cast is fine"


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    """Save a masked model, which also serves as an encoder, and a language model."""
    folders = {name: str(tmp_path_factory.mktemp(name)) for name in ("masked", "judge")}
    toys.save_masked_model(folders["masked"])
    toys.model("gpt").save(folders["judge"])
    return folders


def plain_similarity(folder, one, other):
    module = transformers.AutoModel.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    states = (
        module(**tokenizer(t, return_tensors="pt")).last_hidden_state[0] for t in (one, other)
    )
    return torch.cosine_similarity(*(each.mean(dim=0) for each in states), dim=0).item()


def plain_loss(text):
    """Return the mean loss a token in nats, and the number of tokens."""
    model = toys.model("gpt")
    ids = torch.tensor([[0, *model.tokenizer(text)["input_ids"]]])
    return model.module.eval()(ids, labels=ids).loss.item(), ids.shape[1] - 1


def test_each_measure_agrees_with_its_library(judges, tmp_path, cli):
    rows = [{"text": "the film is good", "reference": "THE FILM IS FINE"}, {"text": "he said"}]
    run = seqfool.attack(toys.shout, rows, chrf=50, out=tmp_path, figures=False)
    options = ["--judge", judges["judge"], "--encoder", judges["masked"], "--json"]
    (found,) = cli("quality", tmp_path, *options).records
    for result, row in zip(run, found["results"], strict=True):
        before, after, reference = (
            result.text,
            result.adversarial,
            result.reference or result.output,
        )
        source = sacrebleu.sentence_chrf(after, [before]).score
        clean, attacked = (
            sacrebleu.sentence_chrf(each, [reference]).score
            for each in (result.output, result.adversarial_output)
        )
        (loss, _), (new_loss, tokens) = plain_loss(before), plain_loss(after)
        expected = {
            "character_distance": result.levenshtein,
            "input_chrf": source,
            "input_bleu": sacrebleu.sentence_bleu(after, [before]).score,
            "output_bleu": sacrebleu.sentence_bleu(
                result.adversarial_output, [result.output]
            ).score,
            "michel_score": source / 100 + max(0, 1 - attacked / clean),
            "similarity": plain_similarity(judges["masked"], before, after),
            "perplexity": math.exp(loss),
            "perplexity_ratio": math.exp(new_loss - loss),
            "adversarial_bits_per_character": new_loss * tokens / math.log(2) / len(after),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert "1 of 2 rows have no reference" in found["notes"][0]
    assert f"version:{sacrebleu.__version__}" in found["signatures"]["chrf"]
    assert json.loads((tmp_path / "quality.json").read_text()) == found
    assert "Quality of the successes" in (tmp_path / "report.html").read_text()


def test_michels_fall_is_never_below_zero():
    assert michel_score(90, 40, 60) == michel_score(90, 0, 0) == 0.9
    assert michel_score(90, 40, 30) == pytest.approx(1.15)


def test_without_the_extra_it_says_what_is_missing(monkeypatch):
    monkeypatch.setattr("seqfool.models.auxiliary.find_spec", lambda name: None)
    run = seqfool.attack(toys.count_good, "it was good")
    found = seqfool.quality(run)
    assert (found["mean"]["word_distance"] >= 1, found["mean"]["perplexity"]) == (True, None)
    assert [note.split(".")[0] for note in found["notes"]] == [
        "Perplexity is missing",
        "Similarity is missing",
    ]
    assert seqfool.quality(run, judge="ptb-lstm")["mean"]["perplexity_ratio"] > 1
    with pytest.raises(seqfool.InputError, match="hf extra"):
        seqfool.attack(toys.count_good, "good", min_similarity=0.5)


def test_a_run_without_a_success_has_no_means():
    run = seqfool.attack(lambda text: [0, 1], "a", max_queries=2)
    assert set(seqfool.quality(run, judge="none", encoder="none")["mean"].values()) == {None}


@pytest.mark.parametrize("method", ["guided", "hotflip", "charmer", "random"])
def test_a_search_keeps_its_limits(method, judges):
    limits = {"min_similarity": 0.9, "encoder": judges["masked"]}
    limits |= {"max_perplexity_ratio": 5, "judge": judges["judge"]}
    (result,) = seqfool.attack(
        toys.model("ptb-lstm"), TEXT, unit="char", max_edits=2, method=method, **limits
    )
    assert result.status == "success"
    assert plain_similarity(judges["masked"], TEXT, result.adversarial) >= 0.9
    assert plain_loss(result.adversarial)[0] - plain_loss(TEXT)[0] <= math.log(5)


def test_a_search_that_is_always_refused_ends_early(judges, monkeypatch):
    judged, fluencies = [], planning.fluencies
    monkeypatch.setattr(
        planning, "fluencies", lambda j, texts: judged.extend(texts) or fluencies(j, texts)
    )
    limits = {"max_perplexity_ratio": 1e-9, "judge": judges["judge"]}
    # With one edit, a string is scored first and judged only if it succeeds.
    for max_edits, status in ((1, "failed"), (3, "untested")):
        run = seqfool.attack(toys.model("t5"), TEXT, effort="low", max_edits=max_edits, **limits)
        assert run[0].status == status
    assert 0 < len(judged) < 100


def test_a_proof_within_limits_that_no_edit_keeps_is_untested():
    limits = {"max_perplexity_ratio": 1e-9, "judge": "ptb-lstm", "edits": "delete"}
    (result,) = seqfool.attack(lambda text: 1, "the film", method="exhaustive", **limits)
    assert result.status == "untested"


def test_a_limit_is_part_of_a_proof(judges):
    text = "it is good"
    near = toys.one_edit_away(text, letters="")
    breaking = [each for each in near if "good" not in each.split()]
    least = math.exp(min(plain_loss(each)[0] for each in breaking) - plain_loss(text)[0])
    options = {"method": "exhaustive", "edits": "delete,swap", "judge": judges["judge"]}
    loose, tight = (
        seqfool.attack(toys.count_good, text, max_perplexity_ratio=least * share, **options)[0]
        for share in (1.001, 0.999)
    )
    assert (loose.status, tight.status) == ("success", "robust")


@pytest.mark.parametrize("kind", ["substitute", "insert"])
def test_words_come_from_the_masked_model(kind, judges):
    options = {"masked_lm": judges["masked"], "neighbours": 3, "edits": kind, "max_edits": 1}
    (result,) = seqfool.attack("ptb-lstm", "the film is", keep_negations=False, **options)
    (edit,) = result.edits
    masked = f"{result.text[: edit.start]} [MASK] {result.text[edit.end :]}"
    ranked = transformers.pipeline("fill-mask", judges["masked"])(masked, top_k=60)
    words = [each["token_str"] for each in ranked if each["token_str"].isalpha()]
    old = result.text[edit.start : edit.end]
    assert (
        edit.replacement.strip() in [w for w in words if w != old and (len(w) > 1 or w in "ai")][:3]
    )
    assert result.gradients


@pytest.mark.parametrize(
    ("text", "edits"),
    [("it is not so", "delete"), ("it is so", "insert"), ("it isn't", "substitute")],
)
def test_negations_are_kept(text, edits):
    def negated(each):
        return [0.5, float("not" in each or "n't" in each)]

    options = {"unit": "word", "edits": edits, "vocabulary": ["not", "is"], "method": "exhaustive"}
    options["position"] = 1 if edits == "substitute" else 2
    if edits == "substitute":
        options["vocabulary"] = ["is"]
    assert seqfool.attack(negated, text, **options)[0].status == "success"
    # Only the insertion has another word to put in.
    status = "robust" if edits == "insert" else "untested"
    assert seqfool.attack(negated, text, keep_negations=True, **options)[0].status == status
    guarded = seqfool.attack(negated, text, max_perplexity_ratio=1e9, judge="ptb-lstm", **options)
    assert guarded[0].status == status


@pytest.mark.parametrize(
    ("typed", "plain"),
    [("a gxod film", True), ("a goodfilm", True), ("a food film", False), ("good film", False)],
)
def test_a_plain_typo_leaves_only_non_words(typed, plain):
    assert is_plain_typo("a good film", typed, ENGLISH.real_words()) == plain


@pytest.mark.hub
def test_the_default_encoder_misses_reversed_meaning():
    options = {"unit": "word", "vocabulary": ["bad"], "min_similarity": 0.7}
    run = seqfool.attack(toys.count_good, "the acting in this film is good", **options)
    assert run[0].adversarial == "the acting in this film is bad"
    assert "reversed meaning" in seqfool.quality(run)["notes"][-1]
