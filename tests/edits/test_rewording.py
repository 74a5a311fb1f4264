"""Only rewordings that pass the check are tried, from whichever source they come."""

import json
import math

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from mock_server import running

import seqfool
from seqfool.core.result import FOR_REVIEW
from seqfool.edits.rewording import edits_between, sentence_spans
from seqfool.models import meaning, rewording

TEXT = "Where is my new card?"
KEPT, CHANGED = "Where has my new card got to?", "Where has my old card got to?"
TABLE = {TEXT: [CHANGED, KEPT]}


def router(text):
    return "card" if text.startswith("Where is") or "is my new" in text else "other"


@pytest.fixture(autouse=True)
def _models_without_a_download(request, monkeypatch):
    """The models accept a sentence unless it has the word old, or both begin and purchase."""

    def by_models(pairs, device):
        words = (set(edited.split()) for _, edited in pairs)
        return ["old" not in each and not {"begin", "purchase"} <= each for each in words]

    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr(meaning, "_by_models", by_models)
        monkeypatch.setattr(meaning, "load_models", lambda device: None)
    monkeypatch.setattr(rewording, "_verdicts", {})
    for cached in (rewording.can_check, rewording._reworded, rewording._generator):
        cached.cache_clear()


def attack(text=TEXT, model=router, **options):
    return seqfool.attack(model, text, **{"edits": "paraphrase", "figures": False} | options)[0]


@given(*[st.text("ab '\u0301.\n\u00e9", max_size=12)] * 2)
def test_the_edits_between_two_texts_turn_one_into_the_other(old, new):
    edits = list(edits_between("text", 2, old, new))
    assert toys.applied(f"> {old}!", edits) == f"> {new}!"


def test_sentences_end_at_full_stops_and_lines_but_not_at_titles():
    text = ' Dr. Lee paid $4.50, e.g. by card. was it "fine?" No\nthanks '
    assert [text[start:end] for start, end in sentence_spans(text)] == [
        "Dr. Lee paid $4.50, e.g. by card.",
        'was it "fine?"',
        "No",
        "thanks",
    ]


def test_a_break_has_passed_the_check_and_is_for_review(tmp_path):
    result = attack(paraphrases=TABLE, out=tmp_path / "run")
    assert (result.adversarial, result.distance, result.queries) == (KEPT, 1, 1)
    assert FOR_REVIEW in result.notes
    assert attack(paraphrases={TEXT: CHANGED}).status == "untested"
    assert attack(f"Hello. {TEXT} Thanks.", paraphrases=TABLE).adversarial == (
        f"Hello. {KEPT} Thanks."
    )


def test_a_protected_word_may_be_reworded_around():
    assert attack(paraphrases=TABLE, protect="new").adversarial == KEPT
    assert attack(paraphrases=TABLE, protect="is").status == "untested"


def test_options_and_code_are_left_alone():
    text = "Which is it?\nA. Where is my card\nB. Some other thing"
    assert attack(text, paraphrases={text: text.replace("is my", "went my")}).status == "untested"
    text = '{"text": "Where is my new card?"}'
    assert attack(text, paraphrases={text: text.replace("is my", "went my")}).status == "untested"


def test_a_file_is_the_same_run_as_its_table_and_no_other_resumes(tmp_path):
    path, out = tmp_path / "own.tsv", tmp_path / "run"
    path.write_text(f"text\trewording\n{TEXT}\t{KEPT}\n{TEXT}\t{CHANGED}\n")
    assert attack(paraphrases=path, out=out).adversarial == KEPT
    attack(paraphrases=TABLE, out=out)
    with pytest.raises(seqfool.InputError, match="--paraphrases was"):
        attack(paraphrases={TEXT: KEPT}, out=out)
    with pytest.raises(seqfool.InputError, match="its own rewordings"):
        seqfool.transfer(out, router)
    assert seqfool.transfer(out, router, paraphrases=path)[0]["transferred"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paraphrases": {TEXT: 3}}, "no text"),
        ({"paraphrases": {TEXT: TEXT}}, "no rewording"),
        ({"paraphrases": TABLE, "paraphraser": "mine"}, "Give one"),
        ({"paraphraser": "server:mine"}, "--paraphraser-url"),
        ({"paraphrases": TABLE, "language": "de"}, "needs English"),
        ({"paraphrases": TABLE, "edits": None}, "--edits paraphrase"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(seqfool.InputError, match=message):
        attack(**options)


def test_a_server_rewords_and_gets_only_its_own_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "of-the-model")
    monkeypatch.setenv(rewording.KEY_VARIABLE, "of-the-paraphraser")
    with running() as server:
        server.model = lambda prompt: f'Sure:\n"{KEPT if "formally" in prompt else CHANGED}"'
        own = {"paraphraser": "server:mine", "paraphraser_url": server.url, "out": tmp_path}
        assert attack(TEXT.lower(), **own).adversarial == KEPT.lower()
    keys = {headers["Authorization"] for _, headers, _ in server.requests}
    assert keys == {"Bearer of-the-paraphraser"}
    assert sum(TEXT.lower() in prompt for prompt in server.prompts) == 3
    assert server.url not in (tmp_path / "run.json").read_text()


def test_a_generator_that_fails_stops_the_job():
    with running() as server:
        server.fault = lambda prompt, body: (404, {"error": {"message": "no such model"}}, {})
        own = {"paraphraser": "server:mine", "paraphraser_url": server.url}
        with pytest.raises(seqfool.SeqfoolError, match="--paraphraser"):
            attack([TEXT, "Where is it now?"], **own)


def test_a_synonym_is_inflected_fits_its_place_and_passes_the_check_with_the_others(monkeypatch):
    fit, seen = {"begin", "began", "purchase", "purchased", "automobile", "cars"}, set()
    monkeypatch.setattr(rewording, "fitting", lambda sentence, *places: [fit] * len(places))

    def moved_by_both(text):
        seen.add(text)
        return "begin" in text and "purchase" in text

    assert attack("We start to buy a car.", moved_by_both, edits="synonym").status == "robust"
    assert {text for text in seen if text.startswith("We ") and " to " in text} == {
        f"We {first} to {second} {third}."
        for first in ("start", "begin")
        for second in ("buy", "purchase")
        for third in ("a car", "an automobile")
    }


BUYING = "They begin and it helps. The movie is cheap."


def says_film(text):
    return "film" in text


def refuse(word, monkeypatch):
    monkeypatch.setattr(meaning, "_by_models", lambda pairs, _: [word not in b for _, b in pairs])


@pytest.mark.parametrize("options", [{"synonyms": "wordnet"}, {"method": "pwws"}])
def test_wordnet_is_checked_by_default_and_its_breaks_are_for_review(options, monkeypatch):
    def model(texts):
        return [[0.5, float(says_film(text))] for text in texts]

    result = attack(BUYING, model, edits=None, **options)
    assert "film" in result.adversarial
    assert FOR_REVIEW in result.notes
    refuse("film", monkeypatch)
    rewording._verdicts.clear()
    result = attack(BUYING, model, edits=None, **options)
    assert result.status != "success"
    assert "only the synonyms that pass same_meaning" in result.notes[-1]
    unchecked = attack(BUYING, model, edits=None, **options | {"synonyms": "wordnet-unchecked"})
    assert (unchecked.status, unchecked.notes) == ("success", [FOR_REVIEW])


@pytest.mark.parametrize("method", ["pwws", "guided", "exhaustive"])
def test_a_row_none_of_whose_synonyms_passes_is_untested(method, monkeypatch):
    refuse("film", monkeypatch)
    options = {"edits": None, "synonyms": "wordnet", "method": method}
    assert attack("the movie", lambda t: [0.5, len(t) / 99], **options).status == "untested"


def test_a_proof_names_its_set_of_synonyms(monkeypatch):
    refuse("film", monkeypatch)
    (checked,) = seqfool.certify(says_film, BUYING, synonyms="wordnet")
    (unchecked,) = seqfool.certify(says_film, BUYING, synonyms="wordnet-unchecked")
    assert (checked["certified"], unchecked["certified"]) == (True, False)
    assert "each synonym passes same_meaning" in checked["covers"]
    assert "unchecked synonyms" in unchecked["covers"]


def test_only_the_synonyms_of_a_candidate_are_checked(monkeypatch):
    monkeypatch.setattr(meaning, "_by_models", lambda pairs, _: ["cheap" in b for _, b in pairs])
    options = {"synonyms": "wordnet", "edits": "substitute,delete", "method": "exhaustive"}
    result = attack("The movie is cheap", lambda t: t == "The film is", max_edits=2, **options)
    assert result.adversarial == "The film is"


def test_where_the_check_cannot_run_wordnet_is_unchecked_and_says_so(tmp_path, monkeypatch, caplog):
    def fail(*given):
        raise seqfool.InputError("No network.")

    monkeypatch.setattr(meaning, "load_models", fail)
    monkeypatch.setattr(meaning, "_by_models", fail)
    run = seqfool.attack(says_film, BUYING, synonyms="wordnet", out=tmp_path, figures=False)
    assert (run[0].status, run[0].notes) == ("success", [FOR_REVIEW])
    assert run.description["settings"]["synonyms"] == "wordnet-unchecked"
    assert "go unchecked" in caplog.text
    with pytest.raises(seqfool.SeqfoolError, match="No network"):
        seqfool.attack(says_film, BUYING, synonyms="wordnet-checked")


def test_a_run_resumes_only_with_the_same_check(tmp_path, monkeypatch):
    old, new = ({"edits": None, "out": tmp_path / name} for name in ("old", "new"))
    first = attack(BUYING, says_film, synonyms="wordnet-unchecked", **old)
    path = tmp_path / "old" / "run.json"
    path.write_text(path.read_text().replace("wordnet-unchecked", "wordnet"))  # As it was released.
    with pytest.raises(seqfool.InputError, match="Give --synonyms wordnet-unchecked to resume"):
        attack(BUYING, says_film, synonyms="wordnet", **old)
    assert attack(BUYING, says_film, synonyms="wordnet-unchecked", **old) == first
    first = attack(BUYING, says_film, synonyms="wordnet", **new)
    assert attack(BUYING, says_film, synonyms="wordnet-checked", **new) == first
    monkeypatch.setattr(meaning, "LEAST_SCORE", 0.123)
    with pytest.raises(seqfool.InputError, match="another version of same_meaning"):
        attack(BUYING, says_film, synonyms="wordnet", **new)


def test_the_control_of_a_transfer_is_checked_as_its_run_was(monkeypatch):
    refuse("start", monkeypatch)
    seen, run = [], seqfool.attack(says_film, BUYING, synonyms="wordnet")
    seqfool.transfer(run, lambda text: seen.append(text) or says_film(text))
    assert any(map(says_film, seen))
    assert not any("start" in text for text in seen)


def test_the_audit_shows_rewordings_for_review_and_gates_on_them_only_on_request():
    own = {"paraphrases": TABLE, "advice_share": 0, "fail_under": 0.01}
    rows = [TEXT, "Where is it?"]
    audit = seqfool.audit(router, rows, only="quotes,paraphrase", gate="paraphrase", **own)
    line = audit["changes"]["paraphrase"]
    assert (line["rows"], line["broke"], line["for_review"]) == (1, 1, True)
    assert audit["verdict"] == "failed"
    assert "paraphrase" not in seqfool.audit(router, ["ab"], only="all", advice_share=0)["lines"]


def test_augment_and_certify_take_the_same_rewordings(tmp_path):
    own = {"edits": "paraphrase", "paraphrases": TABLE}
    seqfool.augment([{"text": TEXT, "label": "card"}], out=tmp_path / "a.jsonl", **own)
    assert json.loads((tmp_path / "a.jsonl").read_text())["text"] == KEPT
    (certificate,) = seqfool.certify(lambda text: "card" in text, TEXT, **own)
    assert certificate["certified"]
    assert "same_meaning" in certificate["covers"]


def test_augment_checks_a_paraphrase_and_a_synonym_together(tmp_path, monkeypatch):
    monkeypatch.setattr(rewording, "fitting", lambda _, *places: [{"purchase"}] * len(places))
    text, out = "We start to buy it.", tmp_path / "a.txt"
    own = {"edits": "paraphrase,synonym", "paraphrases": {text: "We begin to buy it."}}
    seqfool.augment([text], out=out, **own)
    assert out.read_text() == "We begin to buy it.\n"


@pytest.mark.parametrize(
    "edited",
    [
        "Anna was charged $30 twice in May.",
        "Anna was not charged $20 twice in May.",
        "Anna was charged $20 twice in June.",
        "Then Maria was charged $20 twice in May.",
        "Anna was charged $20 twice in May?",
        " ",
    ],
)
def test_rules_refuse_another_number_negation_date_or_name(edited):
    original = "Anna was charged $20 twice in May."
    assert seqfool.same_meaning([original] * 2, [edited, original]) == [False, True]


def test_rules_refuse_a_word_that_comes_twice_anew():
    originals = ["Is a frog a toad?", "Do toads eat other toads?"]
    edited = ["Is a toad a toad?", "Will a toad eat other toads?"]
    assert seqfool.same_meaning(originals, edited) == [False, True]


@pytest.mark.parametrize("pair", [("a", "b"), (["a"], ["b", "c"]), (["a"], [None])])
def test_the_check_takes_two_lists_of_texts(pair):
    with pytest.raises(seqfool.InputError, match="two lists"):
        seqfool.same_meaning(*pair)


@pytest.mark.hub
def test_the_real_check_tells_a_rewording_from_a_change_even_in_a_long_text():
    original = "The film is funny and well acted."
    edited = ["The movie is funny and well acted.", "The film is boring and well acted."]
    assert seqfool.same_meaning([original] * 2, edited) == [True, False]
    start = "We went out on a rainy day. " * 100
    long = seqfool.same_meaning([start + original] * 2, [start + each for each in edited])
    assert long == [True, False]


@pytest.mark.hub
def test_the_loss_of_a_new_word_is_that_of_the_plain_masked_model():
    from transformers import pipeline

    masked, old = meaning.masked_model("cpu"), "the film is good ."
    fill = pipeline("fill-mask", masked.module, tokenizer=masked.tokenizer, device="cpu")
    (plain,) = fill(f"{old} the [MASK] is good .", targets="movie")
    pairs = [(old, "the movie is good ."), (old, "is the film good ."), (old * 200, "the movie")]
    new, reordered, after_a_long_text = masked.worst_new_tokens(pairs)
    assert (new, reordered) == (pytest.approx(-math.log(plain["score"]), abs=1e-3), 0)
    assert after_a_long_text > 0


def test_generated_paraphrases_prove_nothing_and_pass_no_gate(monkeypatch):
    monkeypatch.setattr(rewording, "reworded", lambda kind, sentence: ("Where is my fresh card?",))
    result = attack(max_edits=1)
    assert (result.status, result.queries) == ("failed", 1)
    assert attack(max_edits=1, paraphrases={TEXT: "Where is my fresh card?"}).status == "robust"
    gate = {"edits": "paraphrase", "only": "paraphrase", "fail_under": 0.5, "returns": "label"}
    audit = seqfool.audit(router, [TEXT], **gate)
    assert (audit["passed"], audit["verdict"]) == (False, "undecided")
    assert "rewordings" in audit["failure"]
