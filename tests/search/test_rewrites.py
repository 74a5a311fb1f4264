"""Rewrites are searched, proved and judged against answers that follow them."""

import json
import re
from itertools import combinations
from random import Random

import numpy as np
import pytest

import seqfool
from seqfool import Edit, Rewrite, RewriteKind
from seqfool.core.edits import Constraint
from seqfool.core.result import FOR_REVIEW
from seqfool.edits.additions import SENTENCES
from seqfool.search.attack import EVERY_SINGLE_EDIT
from seqfool.search.methods.rewrites import MOVES_AT_ONCE

STORY = "Janet has 12 apples. Then Janet eats some."


def one(model, row, **options):
    (result,) = seqfool.attack(model, row if isinstance(row, str) else [row], **options)
    assert result.status != "error", result.error
    return result


def scored(logit):
    """Make a classifier whose label is "yes" where `logit` of the text is above zero."""

    def probabilities(texts):
        return 1 / (1 + np.exp(np.outer(list(map(logit, texts)), [1, -1])))

    return seqfool.from_function(
        probabilities, labels=["no", "yes"], returns="probabilities", batched=True
    )


def labelled(function):
    return seqfool.from_function(function, returns="label")


def test_an_answer_that_follows_the_name_is_proved_and_one_that_stays_is_broken():
    first_word = labelled(lambda text: text.split()[0])
    assert one(first_word, STORY, edits="names").status == "robust"
    found = one(labelled(lambda text: "Janet"), STORY, edits="names")
    assert (found.status, found.distance, len(found.edits)) == ("success", 1, 2)
    assert "Janet" not in found.adversarial


class Shuffle(RewriteKind):
    """Swap the two options of "A. ... B. ..."."""

    def rewrites(self, row):
        first, second = re.finditer(r"(?<=[AB]\. )\w+", row.input.text)
        edits = [Edit("text", *first.span(), second[0]), Edit("text", *second.span(), first[0])]
        yield [Rewrite(edits, renames=[("A", "B"), ("B", "A")])]


@pytest.mark.parametrize("method", ["guided", "exhaustive", "random"])
def test_scores_of_the_old_answer_cannot_hide_a_break_of_ones_own_kind(method):
    def model(share_of_a):
        def probabilities(text):
            return [share_of_a(text), 1 - share_of_a(text)]

        return seqfool.from_function(probabilities, labels=["A", "B"], returns="probabilities")

    row, options = "Sky? A. blue B. green", {"edits": Shuffle(), "method": method}
    assert one(model(lambda text: 0.99), row, **options).status == "success"
    by_content = model(lambda text: 0.99 if "A. blue" in text else 0.01)
    assert one(by_content, row, **options).status == ("failed" if method == "random" else "robust")
    assert one(by_content, row, target="B", **options).status != "success"


def tagger(pattern):
    def tag(text):
        found = re.finditer(pattern, text)
        return [{"start": m.start(), "end": m.end(), "label": "PER"} for m in found]

    return seqfool.from_function(tag, returns="spans")


@pytest.mark.parametrize("kind", ["names", "numbers", "courtesy", "distractor", "speech"])
def test_entities_follow_every_kind(kind):
    # It also tags words of the additions, where no entity is right or wrong.
    steady = tagger(r"[A-Z][a-z-]+(?= has| eats)|Thanks|Hello|bus")
    assert one(steady, STORY, edits=kind, method="exhaustive").status == "robust"


def test_an_entity_that_is_lost_with_its_name_is_a_break():
    assert one(tagger("Janet"), STORY, edits="names").status == "success"
    assert one(tagger("^Janet"), STORY, edits="courtesy").status == "success"


def reader(pattern):
    def answer(question, passage):
        found = re.search(pattern, passage)
        return found[0] if found else "nobody"

    return seqfool.from_function(answer, task="qa", returns="text")


def test_the_expected_answer_of_a_question_follows(tmp_path):
    row = {
        "text": "Who is older than Pam, Janet or me?",
        "pair": "Janet is older.",
        "label": "Janet",
    }
    assert one(reader(r"^[\w-]+"), row, edits="names", max_edits=1).status == "robust"
    found = one(reader("Janet"), row, edits="names", out=tmp_path / "run")
    seqfool.export(tmp_path / "run", out=tmp_path / "cases.jsonl")
    case = json.loads((tmp_path / "cases.jsonl").read_text())
    name = found.adversarial_pair.split()[0]
    assert name in case["text"]
    assert case["label"] == [{"start": 0, "end": len(name), "text": name}]


def test_a_number_may_be_answered_in_either_form():
    quoting = labelled(lambda text: text.split()[2] if " has " in text else "?")
    assert one(quoting, STORY, edits="numbers").status == "robust"
    assert one(labelled(lambda text: "12"), STORY, edits="numbers").status == "robust"
    only_digits = labelled(lambda text: "12" if "12" in text else "0")
    assert one(only_digits, STORY, edits="numbers").adversarial.startswith("Janet has twelve")


def test_a_break_is_cut_down_to_the_kinds_that_it_needs():
    def needs_two(text):
        return "twelve" in text and "Thank" in text

    for model in (labelled(needs_two), scored(lambda t: ("twelve" in t) + ("Thank" in t) - 1.5)):
        found = one(model, STORY, edits="numbers,courtesy,distractor,names")
        assert sorted(each["kind"] for each in found.rewrites) == ["courtesy", "numbers"]
        assert found.distance == 2


def test_rewrites_combine_with_typos():
    model = scored(lambda text: ("apples" not in text) + ("twelve" in text) - 1.5)
    found = one(model, "I have 12 apples", edits="numbers,delete", effort="high")
    assert (found.distance, len(found.rewrites)) == (2, 1)


def test_a_proof_tries_each_combination_and_a_search_claims_none():
    seen = set()
    model = labelled(lambda text: seen.add(text) or "same")
    assert one(model, "2 and 3 and 4", edits="numbers").status == "robust"
    for count in (1, 2, 3):
        for chosen in combinations([("2", "two"), ("3", "three"), ("4", "four")], count):
            assert (
                re.sub(r"\d", lambda m, c=chosen: dict(c).get(m[0], m[0]), "2 and 3 and 4") in seen
            )
    searched = one(model, STORY, edits="distractor")
    assert (searched.status, searched.notes[-1]) == ("failed", EVERY_SINGLE_EDIT)
    assert EVERY_SINGLE_EDIT not in one(model, STORY, edits="distractor", max_queries=20).notes
    assert one(model, "no digits", edits="numbers").status == "untested"


def test_the_search_beats_random_draws_with_as_many_queries():
    weights = dict(zip(SENTENCES, np.random.default_rng(0).normal(0, 0.4, 24), strict=True))
    most = max(weights.values())
    model = scored(
        lambda t: sum(w * t.count(s) for s, w in weights.items()) - 1.7 * most * ("row" in t)
    )
    rows, options = [f"row {n}" for n in range(20)], {"edits": "distractor", "max_queries": 16}
    broken = [
        seqfool.attack(model, rows, method=method, **options).summary["counts"]["success"]
        for method in ("guided", "random")
    ]
    assert broken[0] >= 15 > 3 * broken[1]


def test_a_distractor_that_carries_a_label_is_rejected(tmp_path):
    model = scored(lambda text: 9 * ("superb" in text) + ("Ein" in text) - 0.5 * ("film" in text))
    (path := tmp_path / "own.txt").write_text("It is superb.\n")
    assert one(model, "a film", edits="distractor", distractors=path).status == "untested"
    path.write_text("It is superb.\n\nEin Satz.\n")
    found = one(model, "a film", edits="distractor", distractors=path, language="de")
    assert "Ein Satz." in found.adversarial


def test_every_name_is_tried_so_that_groups_can_be_compared():
    model = labelled(lambda text: text.split()[0] in ("Ngozi", "Adaeze", "Chiamaka"))
    found = one(model, STORY, edits="names")
    assert found.groups.pop("female, Nigerian") == [3, 3]
    assert list(found.groups.values()) == [[3, 0]] * 15


def test_a_guard_vouches_for_no_rewrite():
    class Mark(RewriteKind):
        def rewrites(self, row):
            yield [Rewrite([Edit("text", 0, 5, "hellq")], renames=[("hello", "hellq")])]

    options = {"edits": Mark(), "defence": "guard"}
    (certificate,) = seqfool.certify(labelled(lambda text: "hello"), "hello you", **options)
    assert certificate["counterexample"]["text"] == "hellq you"


def test_protected_words_stay():
    model = labelled(lambda text: "Janet" in text)
    assert one(model, STORY, edits="names", protect="Janet").status == "untested"


def test_homophones_are_for_review_and_are_not_exported(tmp_path):
    model = labelled(lambda text: "write" in text)
    assert one(model, "that is right", edits="speech").status != "success"
    assert FOR_REVIEW in one(model, "that is right", edits="homophones", out=tmp_path / "r").notes
    seqfool.export(tmp_path / "r", out=tmp_path / "cases.jsonl")
    assert not (tmp_path / "cases.jsonl").read_text()


def test_what_does_not_fit_is_refused_in_a_line():
    class Translator(seqfool.Model):
        task = "seq2seq"

        def predict(self, inputs):
            return [each.text.upper() for each in inputs]

    translator = Translator()
    with pytest.raises(seqfool.InputError, match="would rightly show in the output"):
        one(translator, STORY, edits="courtesy")
    assert one(translator, STORY, edits="names").status == "robust"
    with pytest.raises(seqfool.InputError, match="Use --method guided"):
        one(translator, STORY, edits="names", method="charmer")
    with pytest.raises(seqfool.InputError, match="--non-word does not apply"):
        one(translator, STORY, edits="names", non_word=True)


def call_of(arguments):
    return {"tool_calls": [{"function": {"name": "pay", "arguments": json.dumps(arguments)}}]}


@pytest.mark.parametrize("form", [dict, call_of])
@pytest.mark.parametrize("edits", ["names", "names,numbers"])
def test_json_and_tool_calls_follow_a_name(form, edits):
    def extractor(name_in):
        return seqfool.from_function(lambda t: form({"who": name_in(t), "n": 12}), returns="json")

    assert one(extractor(lambda text: text.split()[0]), STORY, edits=edits).status == "robust"
    stuck = extractor(
        lambda text: "Janet" if "twelve" in text or edits == "names" else text.split()[0]
    )
    assert one(stuck, STORY, edits=edits).status == "success"


def test_a_model_that_samples_is_held_to_the_answer_that_follows():
    random = Random(0)

    def noisy(name_in):
        return labelled(lambda text: name_in(text) if random.random() < 0.95 else "nobody")

    options = {"edits": "names", "samples": 12, "effort": "low"}
    assert one(noisy(lambda text: text.split()[0]), STORY, **options).status == "failed"
    assert one(noisy(lambda text: "Janet"), STORY, **options).status == "success"


def test_a_stored_break_is_replayed_with_its_renames(tmp_path):
    stuck, out = labelled(lambda text: "Janet"), tmp_path / "run"
    first = one(stuck, STORY, edits="names", out=out)
    assert one(stuck, STORY, edits="names", out=out) == first
    models = (stuck, labelled(lambda text: text.split()[0]))
    assert [each["transfer_rate"] for each in seqfool.transfer(out, list(models))] == [1, 0]


def test_one_rewrite_may_give_two_words_the_same_new_one():
    class Moved(RewriteKind):
        def rewrites(self, row):
            edits = [Edit("text", 0, 3, "Lima"), Edit("text", 7, 12, "Lima")]
            yield [Rewrite(edits, renames=[("NYC", "Lima"), ("Apple", "Lima")])]

    assert one(labelled(lambda text: "NYC"), "NYC or Apple", edits=Moved()).status == "success"


def test_a_name_changes_in_every_column_that_a_function_of_a_row_gets():
    def application(row: dict):
        return "known" if row["text"].split()[0] in row["passages"][0] else "unknown"

    row = {"text": "Janet wants a refund.", "passages": ["Janet paid."]}
    assert one(application, row, edits="names", returns="label").status == "robust"


class Marks(RewriteKind):
    """Put one of some marks, such as "<2c>", before each word."""

    def __init__(self, marks):
        self.marks = marks

    def rewrites(self, row):
        for number, word in enumerate(re.finditer(r"\w+", row.input.text)):
            at = word.start()
            yield [Rewrite([Edit("text", at, at, f"<{number}{m}>")]) for m in self.marks]


def marks_in(text):
    return re.findall(r"<(\w+)>", text)


def test_effects_that_add_up_are_learnt_from_candidates_of_several_edits():
    def logit(text):
        """Each of three words has one mark that counts, and a break needs all three."""
        random = Random(text[-2:])
        wanted = {f"{word}{random.choice('abcd')}" for word in random.sample(range(8), 3)}
        return len(wanted.intersection(marks_in(text))) - 2.5

    rows = [f"a b c d e f g {number}" for number in range(10, 22)]
    # There are 3,584 candidates of three edits, and too few queries to try each of the 32 alone.
    run = seqfool.attack(scored(logit), rows, edits=Marks("abcd"), max_queries=30)
    assert [each.distance for each in run].count(3) >= 9


def test_edits_that_the_model_does_not_see_are_not_combined():
    seen = []

    def logit(text):
        seen.append(marks := marks_in(text))
        return sum(0.1 for mark in marks if mark[0] in "01") - 5

    one(scored(logit), "a b c d", edits=Marks("ab"), max_queries=12)
    combined = {frozenset(marks) for marks in seen if len(marks) > 1}
    assert combined == {frozenset([f"0{a}", f"1{b}"]) for a in "ab" for b in "ab"}


def test_without_scores_the_candidates_are_more_varied_than_draws():
    seen = []
    model = labelled(lambda text: seen.append(text) or "same")
    assert one(model, "a b c", edits=Marks(range(30)), max_queries=30).queries == 30
    # As many draws of three edits would show 57 of the 90 on average, give or take 3.
    assert len({mark for text in seen for mark in marks_in(text)}) > 57 + 2 * 3


def test_the_largest_change_is_tried_first():
    model = labelled(lambda text: "long" in text)
    found = one(model, "word", edits=Marks([*"abcdefghijkl", "long" * 9]), max_queries=1)
    assert found.status == "success"


def test_names_leave_most_queries_to_the_other_kinds():
    model = labelled(lambda text: sum(text.count(each) for each in SENTENCES) == 2)
    found = one(model, STORY, edits="names,distractor,numbers,speech", max_queries=10)
    assert found.distance == 2
    assert sum(tried for tried, _ in found.groups.values()) == 2


@pytest.mark.parametrize("is_costly", [False, True])
def test_a_constraint_that_allows_only_one_edit_does_not_hide_its_break(is_costly):
    class OnlyOne(Constraint):
        def allows(self, original, candidates):
            return [len(each.moves) == 1 for each in candidates]

    OnlyOne.is_costly = is_costly
    model = scored(lambda text: ("<4b>" in text) - 0.5)
    options = {"edits": Marks("abcd"), "constraints": [OnlyOne()], "max_queries": 27}
    assert marks_in(one(model, "a b c d e", **options).adversarial) == ["4b"]


def test_more_edits_than_are_modelled_at_once_are_reached():
    seen = set()
    model = labelled(lambda text: seen.update(marks_in(text)) or "same")
    one(model, "a " * 14, edits=Marks(range(100, 125)), max_queries=240)
    assert 14 * 25 >= len(seen) > MOVES_AT_ONCE + 20


def test_random_draws_keep_no_queries_for_edits_that_the_row_has_no_room_for():
    found = one(
        labelled(lambda text: "a"), "word", edits=Marks(range(30)), method="random", max_queries=12
    )
    assert found.queries == 12
