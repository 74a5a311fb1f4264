"""Votes and certificates behind a corrector, against closed forms and brute force."""

import math
import re
from collections import Counter, defaultdict
from itertools import combinations, permutations, product
from random import Random

import pytest
import toys
from task_toys import TOYS
from task_toys.heads import rating_bert

import seqfool
from seqfool.core.inputs import MAIN_FIELD, Edit, Input, apply_edits, in_order
from seqfool.core.model import scores_of
from seqfool.core.words import is_non_word
from seqfool.defences.context.choosing import TEMPERATURE
from seqfool.defences.context.defence import Context, ContextCorrector
from seqfool.edits.enumerator import Enumerator
from seqfool.edits.languages import ENGLISH
from seqfool.edits.space import EditSpace

BY_FREQUENCY = "context:model=none"
VOTING = f"{BY_FREQUENCY}:votes=6"
WORDS = {"a": 50, "at": 9, "bad": 4, "bat": 3, "tab": 2, "dab": 2, "abba": 2, "dad": 5, "data": 3}
TINY = seqfool.Language.from_words("Tiny", WORDS, letters="abdt")
WORTH = {"bad": -3.0, "bat": 1.0, "tab": 2.0, "dad": 1.5, "data": -0.5, "dab": 2.5}


def logit(text):
    return 0.3 + sum(WORTH.get(word, 0.0) for word in text.split())


def mood(text):
    return 1 / (1 + math.exp(-logit(text)))


def non_word_typos(word, language):
    typos = toys.one_edit_away(word, language.letters)
    return sorted(typo for typo in typos if is_non_word(typo, language.real_words()))


def with_typos(text, count, language):
    words = text.split()
    for places in combinations(range(len(words)), count):
        for typos in product(*(non_word_typos(words[at], language) for at in places)):
            typed = dict(zip(places, typos, strict=True))
            yield " ".join(typed.get(at, word) for at, word in enumerate(words))


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    return f"context:model={toys.save_masked_model(tmp_path_factory.mktemp('masked'))}"


def test_the_corrections_vote_with_their_logits():
    language = seqfool.Language.from_words("Two", {"bad": 4, "bat": 9}, letters="abdtz")
    options = {"defence": VOTING, "language": language}
    (prediction,) = seqfool.predict(mood, "baz", returns="probabilities", **options)
    of_bad = 1 / (1 + (9 / 4) ** (1 / TEMPERATURE))
    expected = 1 / (1 + math.exp(of_bad * logit("bad") + (1 - of_bad) * logit("bat")))
    assert prediction.top[0] == {"answer": "0", "probability": pytest.approx(expected)}
    assert seqfool.cleaner(BY_FREQUENCY, language=language)("baz") == "bat"
    assert seqfool.predict(lambda text: logit(text) > 0, "baz", **options)[0].output == "1"


@pytest.mark.parametrize(
    "defence", [BY_FREQUENCY, "masked", "dictionary", "spell-lstm", f"unicode,{BY_FREQUENCY}"]
)
def test_a_certificate_holds_for_the_defended_model_and_behind_its_cleaner(defence, masked):
    def score(text):
        return 0.999 if {"wine", "terrible"} & set(text.split()) else 0.45

    defence, texts = masked if defence == "masked" else defence, ["wine", "cat"]
    model, clean = seqfool.load(score, returns="probabilities"), seqfool.cleaner(defence)
    deployed = seqfool.defend(model, defence)
    proofs = seqfool.certify(model, texts, defence=defence, non_word=True, edits="substitute")
    for text, proof in zip(texts, proofs, strict=True):
        typos = [each for each in non_word_typos(text, ENGLISH) if len(each) == len(text)]
        typos = [each for each in typos if sorted(each) != sorted(text)]
        by_hand = [str(int(score(each) > 0.5)) for each in clean(typos)]
        assert deployed(typos) == by_hand
        assert proof["certified"] == (set(by_hand) == {proof["output"]})
    assert [proof["certified"] for proof in proofs] == [False, True]


def test_typos_are_told_apart_where_one_before_them_could_make_them_units_or_endings():
    closed = f"{BY_FREQUENCY}:unknown=replace"  # There all typos are equally likely.
    corrector = seqfool.defend(mood, closed, language=TINY).correcting
    assert corrector.clean(["at xad", "at yad", "a5 xad"]) == ["at dad", "at dad", "a5 xad"]
    first, second = (corrector.likeness("at dad", Edit(MAIN_FIELD, 3, 4, new)) for new in "xy")
    assert first.alone == second.alone
    assert first.after_a_typo != second.after_a_typo
    first, second = (corrector.likeness("data a", Edit(MAIN_FIELD, 4, 4, new)) for new in "nx")
    assert corrector.clean(["datan t"]) == ["data t"]
    assert first.alone == second.alone
    assert first.before_a_typo != second.before_a_typo


def test_typos_beyond_the_window_are_covered_since_they_change_the_vote():
    text = "the cat sat " * 30 + "dull"
    assert toys.model("bert").visible(Input.of(text))["text"][1] < len(text)
    defended = seqfool.defend(toys.model("bert"), BY_FREQUENCY)
    assert defended.visible(Input.of(text)) == {"text": (0, len(text))}


def test_a_number_is_the_weighted_median():
    language = seqfool.Language.from_words("Three", {"bad": 9, "bat": 4, "bag": 4})
    number = seqfool.load(rating_bert())
    values = {word: seqfool.predict(number, word)[0].value for word in ("bad", "bat", "bag")}
    defended = seqfool.defend(number, VOTING, language=language)
    assert defended("baz") == sorted(values.values())[1]


@pytest.mark.parametrize("radius", [1, 2])
@pytest.mark.parametrize(
    "setting", [":model=none", "", ":real=doubt", ":model=none:votes=6:unknown=replace"]
)
def test_certificates_agree_with_brute_force(radius, setting, masked):
    defence = masked + setting
    model = seqfool.defend(seqfool.load(mood, returns="probabilities"), defence, language=TINY)
    texts = [
        "tab dab bad",
        "dad a bad",
        "dab tab dad",
        "data bad",
        "tab data dab",
        "dab dab dab",
    ]
    options = {"non_word": True, "one_per_word": True, "language": TINY}
    verdicts = []
    for text, proof in zip(
        texts, seqfool.certify(model, texts, radius=radius, **options), strict=True
    ):
        holds = [set(model(list(with_typos(text, n, TINY)))) == {model(text)} for n in (1, 2)]
        assert proof["radius"] == [*holds[:radius], False].index(False), text
        if example := proof["counterexample"]:
            assert model(example["text"]) == example["output"] != model(text)
        verdicts.append(proof["certified"])
    # Without a vote, so few words may leave no row certified against two typos.
    assert set(verdicts) == {True, False} or (radius == 2 and "votes" not in setting)


@pytest.mark.parametrize("text", ["a bad data", "dad at tab a", "ab ba dabt", "bat-tab dab"])
def test_one_pair_of_each_kind_reaches_every_way_to_correct_two_typos(text, masked):
    model = seqfool.defend(mood, f"{masked}:votes=6", language=TINY)
    rules = toys.plan(model, non_word=True, one_per_word=True, language=TINY).rules
    space = EditSpace(model, Input.of(text), rules)
    every = [each.input for each in space.at_distance(2)]
    tried = [each.input for each in Enumerator(space, model.correcting).at_distance(2)]
    assert set(model.keys(tried)) == set(model.keys(every))
    assert len(tried) < len(every)


@pytest.mark.parametrize("setting", [":model=none", ":votes=3", ":model=none:unknown=replace"])
@pytest.mark.parametrize(
    "text", ["is not ten", "Ms Anna won't", "isn at cannot", "some one's 2", "can 's cat"]
)
def test_typos_that_are_grouped_are_corrected_alike_beside_any_other(text, setting, masked):
    """English brings in the web's counts, pairs of words, names, numbers and negations."""
    corrector = seqfool.defend(mood, masked + setting).correcting
    places = [found.span() for found in re.finditer(r"\S+", text)]
    typos = [
        [
            Edit(MAIN_FIELD, at, at + length, new)
            for at in range(start, end)
            for length, new in ((1, ""), (1, "q"), (1, "z"), (1, "t"), (0, "j"), (0, "x"))
            if (end - start > 1 or new) and new != text[at]
        ]
        for start, end in places
    ]
    typos = [[typo for typo in own if corrector.likeness(text, typo)] for own in typos]
    draw, compared = Random(0), 0
    for own, other in permutations(range(len(places)), 2):
        key = {1: "before_a_typo", -1: "after_a_typo"}.get(other - own, "alone")
        groups = defaultdict(list)
        for typo in typos[own]:
            groups[getattr(corrector.likeness(text, typo), key)].append(typo)
        for group in (each for each in groups.values() if len(each) > 1):
            for second in draw.sample(typos[other], 4):
                texts = [apply_edits(text, in_order([each, second])) for each in group]
                assert len({tuple(corrector.ballot_of(Input.of(t))) for t in texts}) == 1, texts
                compared += 1
    assert compared


def test_two_typos_are_proved_where_the_raw_strings_are_too_many(monkeypatch):
    monkeypatch.setattr("seqfool.edits.enumerator.MAX_EXHAUSTIVE", 100_000)
    text, options = "wonderful, unforgettable", {"radius": 2, "non_word": True}
    options["returns"] = "probabilities"
    with pytest.raises(seqfool.InputError, match="--one-per-word"):
        seqfool.certify(mood, text, defence=BY_FREQUENCY, **options)
    (proof,) = seqfool.certify(mood, text, defence=BY_FREQUENCY, one_per_word=True, **options)
    assert proof["radius"] == 2
    assert "--non-word" in proof["covers"]


@pytest.mark.parametrize(
    "defence",
    [BY_FREQUENCY, "unicode,context:model=none", lambda text: re.sub(r"\S{7,}", "long", text)],
)
@pytest.mark.parametrize("gives_scores", [True, False])
def test_a_proof_runs_each_corrected_input_once(defence, gives_scores, monkeypatch):
    # The check of batches asks anew on purpose, and has tests of its own.
    monkeypatch.setattr("seqfool.search.verifier.depends_on_batch", lambda *_: False)
    seen = Counter()

    def counting(text):
        seen[text] += 1
        return 0.9 if gives_scores else "fine"

    returns = "probabilities" if gives_scores else "label"
    model = seqfool.from_function(counting, labels=["poor", "fine"], returns=returns)
    text = "wonderful, extraordinary performance"
    seen.clear()
    (proof,) = seqfool.certify(model, text, defence=defence, non_word=True)
    assert proof["certified"]
    assert len(seen) < 60
    del seen[seqfool.cleaner(defence)(text)]  # The clean answer is checked apart.
    assert set(seen.values()) <= {1}


def test_a_guard_s_candidates_are_each_corrected_once(monkeypatch):
    corrected, correct = Counter(), ContextCorrector._corrections
    monkeypatch.setattr(
        ContextCorrector,
        "_corrections",
        lambda own, text: corrected.update([text]) or correct(own, text),
    )
    model = seqfool.defend(toys.count_good, ["guard", BY_FREQUENCY])
    assert model.predict("a goodd flim")[0].flagged
    assert {"a good flim", "a goodd film"} < corrected.keys()
    assert set(corrected.values()) == {1}


def test_a_retrained_model_is_asked_again():
    worth = {"bias": 5.0}
    model = seqfool.from_function(
        lambda text: [0.0, worth["bias"] - 4 * ("good" not in text)], returns="logits"
    )
    defended = seqfool.defend(model, BY_FREQUENCY)
    assert seqfool.certify(defended, "good", edits="delete")[0]["certified"]
    worth["bias"] = 1.0
    assert not seqfool.certify(defended, "good", edits="delete")[0]["certified"]


@pytest.mark.parametrize("name", TOYS)
def test_a_proof_follows_the_corrections_on_every_task(name):
    """If the plain model finds all of a typo's corrections broken, or none, the vote agrees."""
    toy, verdicts = TOYS[name], []
    row, text = toy.rows[0], toy.rows[0]["text"]
    words = {word for each in toys.CORPUS for word in each.split()} | set(text.lower().split())
    language = seqfool.Language.from_words("Toy", words | set(row.get("pair", "").split()))
    model = seqfool.defend(toy.model, VOTING, language=language)
    settings = Context.parse(language, "model=none:votes=6")
    corrector = ContextCorrector(settings, "cpu", model.task.documents())
    for at in range(0, len(text), 2):
        options = {"method": "exhaustive", "edits": "delete", "position": at}
        (result,) = seqfool.attack(model, [row], **toy.goal, **options)
        ballot = corrector.ballot_of(Input.of(text[:at] + text[at + 1 :]))
        broken = {toy.is_broken(row, each.text) for each, _ in ballot}
        assert {"robust": False, "success": True}[result.status] in broken, at
        verdicts.append(result.status)
    assert "robust" in verdicts


def test_a_written_answer_wins_the_vote_by_its_mean_log_probability():
    counts = {"the": 9, "company": 9, "said": 5, "sold": 5, "paid": 5, "sand": 5, "sail": 5}
    language = seqfool.Language.from_words("Market", counts)
    bare, texts = seqfool.load("ptb-lstm"), ["the company sald", "the company xaid", "the saix"]
    corrector = ContextCorrector(Context.parse(language, "model=none:votes=6"), "cpu")
    winners = []
    for text in texts:
        inputs, weights = zip(*corrector.ballot_of(Input.of(text)), strict=True)
        answers = {reply.output: reply.answer for reply in bare.replies(inputs)}
        assert len(answers) > 1
        support = {
            word: scores_of(bare).rate(inputs, [answer] * len(inputs)).log_probs.sum(axis=1)
            @ weights
            for word, answer in answers.items()
        }
        winners.append(max(support, key=support.get))
    model = seqfool.defend(bare, VOTING, language=language)
    assert model(texts) == [model.reply(Input.of(text)).output for text in texts] == winners


def test_spans_point_into_the_raw_text():
    def cities(text):
        return [(found.start(), found.end(), "LOC") for found in re.finditer("London", text)]

    tagger = seqfool.defend(seqfool.load(cities, returns="spans"), BY_FREQUENCY)
    text = "a wonderfulevening in londn today"
    (entity,) = tagger(text)
    assert text[entity["start"] : entity["end"]] == "londn"

    def last_two(question, passage):
        return " ".join(passage.split()[-2:])

    reader = seqfool.defend(seqfool.load(last_two, task="qa"), f"{VOTING}:unknown=replace")
    passage = "Thegame was wno by Qzxjvk Smith"
    answer = reader({"text": "who wno?", "pair": passage})
    assert answer["text"] == passage[answer["start"] : answer["end"]] == "Qzxjvk Smith"


def test_a_retriever_knows_the_names_in_its_corpus():
    toy = next(toy for toy in TOYS.values() if "corpus" in toy.loading)
    model = seqfool.load(
        toy.build(), **toy.loading | {"corpus": ["the zbyszko film", "a cat", "on"]}
    )
    (prediction,) = seqfool.predict(model, "the zbyzsko film", defence=BY_FREQUENCY)
    assert prediction.notes[0].endswith("the zbyszko film")
