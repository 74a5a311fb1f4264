"""What an audit says of people's own typos and ways of writing, and of where a model is weak."""

import json
from functools import partial

import pytest
import toys
from scipy.stats import fisher_exact

import seqfool
from seqfool.commands.audit.rows import rows_of
from seqfool.search import gradients

audit_of = partial(seqfool.audit, advice_share=0)
whole_audit_of = partial(audit_of, only="all")


def has_prize(text):
    return [0.5, float("prize" in text.split())]


def test_a_weakness_that_only_an_attacker_finds_spares_the_human_lines():
    def reads_first_letters(text):
        return [0.5, float(text.startswith("w"))]

    accuracy = whole_audit_of(reads_first_letters, ["wonderful films"])["accuracy"]
    assert accuracy["typos"]["1"] == 0
    assert accuracy["human_typos"] == accuracy["natural_typos"] == {"1": 1, "2": 1, "3": 1}


def test_the_worst_human_typos_are_counted_by_size():
    rows = [" and ".join(["good"] * count) for count in (1, 2, 3, 4)]
    assert whole_audit_of(toys.count_good, rows)["accuracy"]["human_typos"] == {
        "1": 0.75,
        "2": 0.5,
        "3": 0.25,
    }


def test_natural_typos_fall_on_the_stated_share_of_words(costly):
    """One word of five matters, so the accuracy is the chance that this word is spared."""
    rows = [f"prize winter garden mirror yellow {number}" for number in range(60)]
    audit = whole_audit_of(has_prize, rows, rate=0.25)
    assert audit["rate"] == 0.25
    expected = {"1": 0.75, "2": 0.5, "3": 0.25}
    assert audit["accuracy"]["natural_typos"] == pytest.approx(expected, abs=0.08)


def test_the_searches_of_a_row_share_its_clean_gradients(monkeypatch):
    taken, take_gradient = [], gradients.take_gradient

    def recorded(model, answer, request):
        if request.offset is None:
            taken.append((request.input.text, request.fade))
        return take_gradient(model, answer, request)

    monkeypatch.setattr(gradients, "take_gradient", recorded)
    monkeypatch.setattr("seqfool.commands.audit.search.RowSearch.can_try_all", lambda *_: False)
    rows = ["the film is good", "a bad movie"]
    audit_of(toys.model("bert"), rows)
    for text in rows:
        fades = [fade for own, fade in taken if own == text]
        assert 0 < len(fades) == len(set(fades))


def test_a_shortlist_takes_few_queries_and_what_is_read_in_few_ways_is_proved(
    tmp_path, no_page, costly
):
    model, texts = toys.model("bert"), ["the film is good", "so good a cat", "a good film"]
    audit = audit_of(model, texts, only="human_typos,confusables", out=tmp_path)
    for row in rows_of(seqfool.load_run(tmp_path)):
        found = row.findings["human_typos"]
        assert (found.searches, found.queries <= 4) == (["shortlist"], True)
        assert toys.outputs(model, [found.example["adversarial"]]) != [row.result.output]
    certified = [each["certified"] for each in seqfool.certify(model, texts, edits="confusables")]
    assert audit["variations"]["confusables"]["proved"] == sum(certified) / 3 > 0


def test_each_variation_has_its_own_row():
    def is_forgiving(text):
        return [0.5, float("prize" in text.lower().replace(" ", ""))]

    rows = ["it's a prize!"]
    strict, lenient = (audit_of(model, rows)["variations"] for model in (has_prize, is_forgiving))
    assert strict["accents"] | {"description": ""} == {
        "description": "",
        "rows": 0,
        "broke": 0,
        "accuracy": None,
        "interval": None,
        "proved": None,
    }
    # Without its mark, `prize!` is the word that the strict model waits for.
    assert {name for name in strict if strict[name]["broke"]} == {"punctuation", "spaces"}
    assert {name for name in lenient if lenient[name]["broke"]} == {"forms", "ocr", "confusables"}
    assert (lenient["case"]["accuracy"], lenient["case"]["proved"]) == (1, 1)


def test_a_variation_is_also_tried_on_the_whole_text():
    audit = audit_of(
        lambda text: [0.5, float(text.isupper())], ["a fine film"], gate="case", fail_under=1
    )
    assert (audit["variations"]["case"]["accuracy"], audit["variations"]["case"]["proved"]) == (
        0,
        0,
    )
    assert audit["examples"][0]["result"]["adversarial"] == "A FINE FILM"


def test_the_bound_from_below_is_what_a_certificate_proves():
    model = seqfool.from_function(toys.count_good)
    rows = ["good film", "good and good", "so good good"]
    audit = whole_audit_of(model, rows)
    for line, options in (
        ("typos", {"non_word": True}),
        ("human_typos", {"alphabet": "human"}),
        ("any_edit", {}),
    ):
        certified = [each["certified"] for each in seqfool.certify(model, rows, **options)]
        assert audit["proved"][line] == audit["accuracy"][line]["1"] == sum(certified) / 3
    assert (audit["proved"]["typos"], audit["proved"]["any_edit"]) == (2 / 3, 1 / 3)


def test_a_human_typo_that_the_attack_missed_counts_against_the_attackers_lines_too(
    tmp_path, costly
):
    def hides_its_weakness(text):
        return [float(text == "definately"), 0.5]

    audit = whole_audit_of(hides_its_weakness, ["definitely"], rate=1, out=tmp_path)
    (result,) = seqfool.load_run(tmp_path)
    assert not any(stage["broke"] for stage in audit["stages"])
    assert (result.status, result.adversarial) == ("success", "definately")
    assert [audit["accuracy"][f]["1"] for f in ("human_typos", "typos", "any_edit")] == [0, 0, 0]


def test_protected_words_are_left_alone_by_every_line():
    for options in ({"protect": ["prize"]}, {"protect_pattern": "pr.ze"}):
        audit = whole_audit_of(has_prize, ["claim your prize today"], rate=0.5, **options)
        assert {rate for track in audit["accuracy"].values() for rate in track.values()} == {1}
        assert not any(each["broke"] for each in audit["variations"].values())
        assert "Protected words" in audit["threat_model"]


def test_a_row_that_can_take_no_human_typo_is_not_withstood():
    audit = audit_of(has_prize, ["go on"], gate="natural_typos", fail_under=0.1)
    assert (audit["accuracy"]["typos"]["1"], audit["accuracy"]["natural_typos"]["1"]) == (1, 0)
    assert (audit["passed"], audit["failure"]) == (False, "no row could be tested")
    assert "can take a typo that people make" in " ".join(audit["warnings"])


@pytest.mark.parametrize(
    ("gate", "passes"),
    [
        ("typos", False),
        ("human_typos", True),
        ("case", False),
        ("accents", False),
    ],
)
def test_the_gate_holds_the_line_that_is_named(gate, passes, tmp_path, no_page):
    audit = audit_of(
        lambda text: [0.5, float(text.startswith("w"))],
        ["wonderful"],
        gate=gate,
        fail_under=1,
        out=tmp_path,
    )
    assert (audit["gate"], audit["passed"]) == (gate, passes)
    page = seqfool.report(tmp_path, tmp_path / "again.html").read_text()
    assert (">Pass: " in page, ">Fail: " in page) == (passes, not passes)
    assert "The gate asks for 100%." in page


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"gate": "typo"}, "Choose from: typos"),
        ({"by": "topics"}, "Did you mean topic"),
        ({"rate": 5}, "at most 1"),
    ],
)
def test_a_wrong_option_is_refused_before_any_row_is_run(options, remedy):
    with pytest.raises(seqfool.InputError, match=remedy):
        audit_of(lambda text: pytest.fail("it ran"), [{"text": "a film", "topic": "x"}], **options)


def test_another_rate_does_not_resume_a_folder(tmp_path, no_page):
    audit_of(has_prize, ["a prize"], out=tmp_path, rate=0.2)
    with pytest.raises(seqfool.InputError, match=r"--rate was 0\.2"):
        audit_of(has_prize, ["a prize"], out=tmp_path)
    assert audit_of(has_prize, ["a prize"], out=tmp_path, config=tmp_path)["rate"] == 0.2


def groups_of(audit, by):
    (grouping,) = (each for each in audit["groupings"] if each["by"] == by)
    return {group["name"]: group for group in grouping["groups"]}


def test_it_finds_the_weak_class_length_and_column(tmp_path, no_page, costly):
    spam = [{"text": f"prize {n}", "label": 1, "via": "<b>sms", "age": n} for n in range(7)]
    ham = [
        {"text": f"see you at {n} today", "label": 0, "via": "mail", "age": 50 + n}
        for n in range(8)
    ]
    ham[0] |= {"label": 1, "via": ""}
    audit = audit_of(has_prize, spam + ham, by=["via", "age"], out=tmp_path)
    classes, vias = groups_of(audit, "Class"), groups_of(audit, "via")
    assert [(g["rows"], g["clean_accuracy"], g["typos"]) for g in classes.values()] == [
        (8, 7 / 8, 0),
        (7, 1, 1),
    ]
    assert fisher_exact([[0, 7], [7, 1]], alternative="less").pvalue * 3 < 0.05
    assert {name: g["is_weaker"] for name, g in vias.items()} == {
        "<b>sms": True,
        "mail": False,
        "(empty)": False,
    }
    assert list(groups_of(audit, "Length")) == ["2 words", "5 words"]
    assert list(groups_of(audit, "age")) == ["0 to 4", "5 to 52", "53 to 57"]
    assert audit["fragile_words"] == {"prize": 7}
    assert len({each["result"]["id"] for each in audit["examples"]}) == 3
    for each in audit["examples"]:
        assert has_prize(each["result"]["adversarial"]) == [0.5, 0]
    page = seqfool.report(tmp_path, tmp_path / "again.html").read_text()
    assert "&lt;b&gt;sms *" in page
    assert json.loads((tmp_path / "audit.json").read_text()) == audit


def test_a_tagger_is_grouped_by_entity_type():
    def tag(text):
        names = {"Paris": "LOC", "Anna": "PER"}
        found = [(text.find(name), name) for name in names if name in text]
        return [{"start": at, "end": at + len(name), "label": names[name]} for at, name in found]

    audit = audit_of(tag, ["Anna in Paris", "Anna sings"], returns="spans")
    assert {name: g["rows"] for name, g in groups_of(audit, "Entity type").items()} == {
        "LOC": 1,
        "PER": 2,
    }


def test_the_smallest_of_many_groups_are_joined(costly):
    shops = [f"shop {number}" for number in (0, *range(14))]
    audit = audit_of(has_prize, [{"text": "ox", "shop": shop} for shop in shops], by="shop")
    rows = {name: group["rows"] for name, group in groups_of(audit, "shop").items()}
    assert (len(rows), rows["shop 0"], rows["(all others)"]) == (12, 2, 3)
