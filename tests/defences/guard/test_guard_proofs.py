"""Proofs behind a guard against brute force, on models whose answers are as erratic as a hash."""

import zlib
from itertools import combinations, count
from random import Random

import pytest
from task_toys import TOYS

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.result import COVERED, SAMPLED
from seqfool.search.attack import NOT_COVERED
from seqfool.search.verifier import DEPENDS_ON_BATCH
from seqfool.tasks.classification import OtherLabel
from seqfool.tasks.regression import Regression, number_reply

WORDS = ["an", "ant", "at", "no", "not", "note", "on", "one", "ten", "to", "tone"]
SMALL = seqfool.Language.from_words("Small", WORDS, letters="aeot")
TEXT = "Note on ten"


def noise(text, salt=0):
    return zlib.crc32(f"{salt} {text}".encode()) * 2654435761 % 2**32 / 2**32


def guarded(model, defence="guard", **loading):
    return seqfool.defend(seqfool.load(model, **loading), defence, language=SMALL)


def edits_of(text, letters="aeot"):
    for at in range(len(text) + 1):
        yield from ((at, at, new) for new in letters)
        if at < len(text):
            yield from ((at, at + 1, new) for new in ["", *letters] if new != text[at])
        if at + 1 < len(text) and text[at] != text[at + 1]:
            yield at, at + 2, text[at + 1] + text[at]


def typed_as(text, *edits):
    for start, end, new in reversed(edits):
        text = text[:start] + new + text[end:]
    return text


def neighbours(text):
    return {typed_as(text, edit) for edit in edits_of(text)} - {text}


def proof(model, row=TEXT, **options):
    rows = row if isinstance(row, str) else [row]
    return seqfool.attack(model, rows, method="exhaustive", language=SMALL, **options)[0]


def silent_changes(model, text, edited, differ):
    clean, *replies = model.replies([Input.of(each) for each in (text, *edited)])
    pairs = zip(edited, replies, strict=True)
    return {each for each, reply in pairs if not reply.flagged and differ(clean, reply)}


def other_output(clean, reply):
    return clean.output != reply.output


TASKS = {
    "label": (lambda odd: "yes" if odd else "no", {"returns": "label"}, {}, "guard"),
    "scores": (lambda odd: [0.3 + 0.4 * odd, 0.7 - 0.4 * odd], {"returns": "logits"}, {}, "guard"),
    "labels": (lambda odd: ["a", "b"][: 1 + odd], {"returns": "multilabel"}, {}, "guard"),
    "number": (float, {"returns": "number"}, {"min_change": 0.7}, "guard:change=0.5"),
    "text": (lambda odd: "zzz" if odd else "a reply", {"returns": "text"}, {"chrf": 40}, "guard"),
    "any text": (lambda odd: "a reply" + "." * odd, {"returns": "text"}, {}, "guard:change=any"),
    "corrected": (str, {"returns": "label"}, {}, "guard,dictionary"),
}  # fmt: skip


@pytest.mark.parametrize("name", TASKS)
def test_a_proof_agrees_with_brute_force(name):
    answer, loading, goal, defence = TASKS[name]
    statuses = set()
    for salt in range(6):
        rate = 0.3 if salt % 2 else 0.01

        def model(text, salt=salt, rate=rate):
            return answer(text != TEXT and noise(text, salt) < rate)

        defended = guarded(model, defence, **loading)
        silent = silent_changes(defended, TEXT, sorted(neighbours(TEXT)), other_output)
        result = proof(defended, **goal)
        if name == "any text":
            assert (result.status == "robust") == (not silent)
        else:
            assert result.status == ("success" if silent else "robust")
            assert not silent or result.adversarial in silent
        statuses.add(result.status)
    assert "robust" in statuses
    assert len(statuses) == 2


def test_a_proof_sweeps_just_the_edits_that_could_be_silently_wrong():
    """A model that tells the clean text from all others is silently wrong wherever any can be."""
    swept = set()

    def recording(text):
        swept.add(text)
        return "no"

    alone = guarded(lambda text: str(text == TEXT), returns="label")
    could_break = silent_changes(alone, TEXT, sorted(neighbours(TEXT)), other_output)
    result = proof(guarded(recording, returns="label"))
    assert (result.status, result.queries) == ("robust", len(could_break))
    assert swept >= could_break
    assert COVERED in result.notes
    assert len(could_break) < len(neighbours(TEXT)) / 4


def test_a_proof_of_two_typos_sweeps_just_those_that_could_be_silently_wrong():
    text = "not one"
    edits = list(edits_of(text, ""))
    pairs = [(a, b) for a, b in combinations(edits, 2) if a[1] <= b[0]]
    edited = {typed_as(text, *each) for each in [*pairs, *zip(edits)]} - {text}
    alone = guarded(lambda each: str(each == text), "guard:typos=2", returns="label")
    could_break = silent_changes(alone, text, sorted(edited), other_output)
    constant = guarded(lambda _: "no", "guard:typos=2", returns="label")
    result = proof(constant, text, max_edits=2, edits="delete,swap")
    assert (result.status, result.queries) == ("robust", len(could_break))
    assert 0 < len(could_break) < len(edited) / 2
    one_typo = proof(
        guarded(lambda _: "no", returns="label"), text, max_edits=2, edits="delete,swap"
    )
    assert one_typo.queries > 2 * result.queries


@pytest.mark.parametrize(
    "name", [n for n, toy in TOYS.items() if not toy.has_gradients] + ["tagger"]
)
def test_no_typo_of_a_listed_word_breaks_any_task_in_silence(name):
    toy, flags = TOYS[name], 0
    least = toy.goal.get("min_change")
    model = seqfool.defend(toy.model, f"guard:change={least}" if least else "guard")
    row = toy.rows[0]
    (clean,) = seqfool.predict(model, [row])
    typos = [
        typed_as(row["text"], (at, at + 1, "Q"))
        for at in range(len(row["text"]) - 1)
        if row["text"][at : at + 2].isalpha() and at and row["text"][at - 1].isalpha()
    ]
    for text, seen in zip(
        typos, seqfool.predict(model, [row | {"text": t} for t in typos]), strict=True
    ):
        assert seen.flagged or not toy.is_broken(row, text), text
        flags += seen.flagged
    assert flags
    assert not clean.flagged


def test_each_candidate_stands_as_the_clean_text():
    class Falls(seqfool.Task):
        def default_goal(self):
            return lambda clean, edited: edited.value < clean.value

    for typo_gives, is_flagged in [(0, True), (2, False)]:
        model = guarded(lambda text, own=typo_gives: own if "x" in text else 1, task=Falls())
        assert model.reply(Input.of("nxte")).flagged == is_flagged


def test_an_entity_that_only_moves_is_not_flagged():
    def last_word(text):
        return [(text.rindex(" ") + 1, len(text), "LAST")] if " " in text else []

    model = guarded(last_word, returns="spans")
    assert not model.reply(Input.of("nxote tone")).flagged
    assert model.reply(Input.of("notetone")).flagged
    assert COVERED in proof(model, "note tone", non_word=True).notes


def drifting(text):
    """A typo leaves the label, and moves the scores."""
    return [0.9, 0.1] if text == TEXT else [0.6, 0.4]


def test_a_goal_that_the_guard_does_not_watch_is_swept():
    model = guarded(drifting, returns="probabilities")

    def less_sure(clean, edited):
        return edited.top[0]["probability"] < clean.top[0]["probability"] - 0.2

    assert proof(model, non_word=True).status == "robust"
    assert proof(model, non_word=True, target="1").queries == 0
    assert proof(model, non_word=True, goal=less_sure).status == "success"


@pytest.mark.parametrize(
    ("goal", "status"),
    [({"min_change": 0.1}, "success"), ({"min_change": 0.5}, "robust"), ({}, "failed")],
)
def test_a_smaller_threshold_than_the_guards_is_swept(goal, status):
    def number(text):
        return len(text) if "." in text else 1.0 if text == TEXT else 1.2

    model = guarded(number, "guard:change=0.5", returns="number")
    assert proof(model, non_word=True, **goal).status == status


def test_a_proof_says_when_the_guarantee_is_of_no_use():
    result = proof(guarded(lambda _: "a reply", returns="text"), non_word=True, any_change=True)
    assert result.status == "robust"
    assert NOT_COVERED in result.notes
    assert result.queries > 50


def test_an_answer_that_overlaps_the_clean_one_may_miss_the_label():
    def answer(question, _passage):
        return "red fox" if question == TEXT else "fox den"

    model, row = guarded(answer, task="qa"), {"text": TEXT, "pair": "old red fox den"}
    options = {"non_word": True, "field": "text"}
    assert proof(model, row | {"label": "red fox"}, **options).queries == 0
    assert proof(model, row | {"label": "old red"}, **options).status == "success"


def test_a_right_document_may_leave_the_top_while_the_best_stays():
    def scores(pairs):
        return [
            {"a": 3.0, "b": 2.0 if query == TEXT else 0.0}.get(text, 1.0) for query, text in pairs
        ]

    model = guarded(scores, task="ranking", top_k=2)
    row = {"text": TEXT, "candidates": ["a", "b", "c"]}
    assert proof(model, row | {"label": "a"}, non_word=True).queries == 0
    assert proof(model, row | {"label": "b"}, non_word=True).status == "success"


def test_a_column_of_the_template_is_swept():
    model = guarded(lambda text: str("tone" in text), returns="label", template="{topic}: {text}")
    row = {"text": TEXT, "topic": "tone"}
    assert proof(model, row, non_word=True).status == "robust"
    assert proof(model, row, non_word=True, field="topic").status == "success"


def test_a_pattern_around_a_guard_keeps_its_flags_and_sweeps_what_it_misses():
    def writer(text):
        return "After long thought, my answer is " + ("YES" if text == "Note on tent" else "yes")

    # The guard's judge passes over letter case, and the pattern's goal does not.
    picking = {"answer_pattern": "yes|YES$"}
    strict, usual = (
        guarded(writer, each, returns="text") for each in ("guard:change=any", "guard")
    )
    (seen,) = seqfool.predict(strict, ["Note on tent"], **picking)
    assert (seen.output, seen.flagged) == ("YES", True)
    assert proof(strict, non_word=True, **picking).queries == 0
    for goal in ({}, {"chrf": 40}):
        assert proof(usual, non_word=True, **picking, **goal).adversarial == "Note on tent"


def test_a_near_tie_is_settled_alone():
    class Rounding(Model):
        task = Regression()

        def predict(self, inputs):
            shift = 1e-5 if len(inputs) > 1 else 0
            return [number_reply(0.5 - shift if "x" in each.text else shift, "") for each in inputs]

    model = guarded(Rounding(), "guard:change=0.5")
    assert model.reply(Input.of("nxte")).flagged
    assert all(each.flagged for each in model.replies([Input.of("nxte"), Input.of("tonx")]))


def test_a_model_that_answers_at_random_is_not_proved():
    for seed in range(5):
        random, calls = Random(seed), count()

        def sampling(_text, random=random, calls=calls):
            return "yes" if next(calls) > 40 and random.random() < 0.15 else "no"

        result = proof(guarded(sampling, returns="label"), non_word=True)
        assert result.status != "robust"
        assert result.status != "failed" or SAMPLED in result.notes


@pytest.mark.parametrize("defence", ["guard:change=any", "unicode"])
def test_no_defence_hides_that_a_model_depends_on_its_batch(defence):
    def blurred(texts):
        return ["a reply" if len(texts) > 1 or text == TEXT else "zzz" for text in texts]

    model = guarded(seqfool.from_function(blurred, batched=True, returns="text"), defence)
    result = proof(model, non_word=True, any_change=True)
    assert (result.status, result.notes[-1]) == ("failed", DEPENDS_ON_BATCH)


@pytest.mark.parametrize("defence", ["guard", "unicode"])
def test_no_defence_hides_that_scores_depend_on_the_batch(defence):
    def blurred(texts):
        return [[0.1, 0.9] if len(texts) > 1 or text == TEXT else [0.4, 0.6] for text in texts]

    model = guarded(seqfool.from_function(blurred, batched=True, returns="probabilities"), defence)
    result = proof(model, non_word=True)
    assert (result.status, result.notes[-1]) == ("failed", DEPENDS_ON_BATCH)


def test_a_typo_that_crashes_the_model_is_flagged():
    def brittle(text):
        if text in {"nxte", "xxxxx", *neighbours(TEXT)}:
            raise KeyError(text)
        return "no"

    model = guarded(seqfool.from_function(brittle, returns="label", batched=False))
    assert model.reply(Input.of("nxte")).suspect["correction"] == "note"
    assert [each.flagged for each in model.replies([Input.of("nxte"), Input.of("on")])] == [
        True,
        False,
    ]
    with pytest.raises(Exception, match="xxxxx"):
        model.reply(Input.of("xxxxx"))
    assert proof(model, non_word=True).status == "robust"


def test_a_subclass_with_its_own_test_inherits_no_claim():
    class LessSure(OtherLabel):
        def is_met(self, clean, edited):
            return edited.top != clean.top

    assert proof(
        guarded(drifting, returns="probabilities"), non_word=True, goal=LessSure()
    ).distance
