"""Tagging, against transformers' own pipeline and against cases worked out by hand."""

import re
from types import SimpleNamespace

import pytest
import torch
import toys
import transformers
from hypothesis import given
from hypothesis import strategies as st
from task_toys import spans
from task_toys.spans import TAGS, found_by, names, pipeline_of, tagged_rows, tagger, tiny

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import input_of
from seqfool.tasks.spans import aligned
from seqfool.tasks.tagging import TaggedText, changes, entity_in, is_edited

TEXTS = [
    "he said the catt sat on mat, thee's film",
    "a  dul \u00e9t\u00e9 st\u200bory!",
    "x",
    "we " * 70,
]
FIRST = "he said the cat sat on mat"
pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")


def triples(entities):
    return [(each["start"], each["end"], each["label"]) for each in entities]


def marked(written):
    """From "in [Paris/LOC]" to the text and its entities."""
    text, entities = "", []
    for before, inside, label in re.findall(r"([^[]*)(?:\[(.*?)/(\w+)\])?", written):
        text += before + inside
        if label:
            entities.append(entity_in(text, (len(text) - len(inside), len(text)), label))
    return text, entities


def changes_between(clean, edited):
    (before, old), (after, new) = marked(clean), marked(edited)
    return changes(aligned(before, after), old, new)


def untrained(labels=TAGS, byte_pairs=False):
    model, tokenizer = tiny(transformers.BertForTokenClassification, labels)
    if byte_pairs:
        tokenizer = toys.byte_pair_tokenizer()
        tokenizer.pad_token = tokenizer.eos_token
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return model, tokenizer


@pytest.mark.parametrize("strategy", ["simple", "first", "max", "average"])
@pytest.mark.parametrize(
    ("pair", "options"),
    [
        ({}, {}),
        ({"byte_pairs": True}, {}),
        ({}, {"ignore_labels": ["O", "LOC"]}),
        ({}, {"stride": 20}),
        ({"labels": ["NOUN", "VERB", "DET"]}, {}),
        ({"labels": ["O", "B-X", "I-X", "E-X", "S-X"]}, {}),
    ],
)
def test_entities_are_those_of_the_pipeline(strategy, pair, options):
    pipeline = pipeline_of(untrained(**pair), aggregation_strategy=strategy, **options)
    model, texts = seqfool.load(pipeline), [*TEXTS, " ".join(toys.CORPUS * 2)]
    wanted = [found_by(pipeline, text) for text in texts]
    assert any(wanted)
    assert [triples(each.value) for each in seqfool.predict(model, texts)] == wanted
    assert [triples(each.value) for each in model.replies(list(map(Input.of, texts)))] == wanted
    assert repr(strategy) in model.output_type


def test_a_folder_and_a_pipeline_without_aggregation_give_whole_words(tmp_path):
    for part in tagger():
        part.save_pretrained(tmp_path)
    for given_as in (tmp_path, pipeline_of(tagger())):
        model = seqfool.load(given_as, device="cpu")
        found = [triples(each.value) for each in seqfool.predict(model, TEXTS)]
        assert found == list(map(spans.found_by_network, TEXTS))
        assert "first token" in model.output_type


def test_parts_of_speech_are_one_span_a_word():
    pair = untrained(["NOUN", "VERB", "DET"])
    tags = [each["entity"] for each in pipeline_of(pair)(FIRST)]
    assert len(set(tags)) < len(tags) == 7
    scores = seqfool.evaluate(pair, [{"tokens": FIRST.split(), "pos_tags": tags}])
    assert (scores["accuracy"], scores["f1"]) == (1, 1)


@pytest.mark.parametrize(
    ("clean", "edited", "change"),
    [
        ("in [Paris/L] now", "inn [Pxris/L] now", None),
        ("in [Paris/L] now", "in [xParis/L] now", None),
        ("in [Paris/L] now", "in x[Paris/L] now", None),
        ("in [Paris/L] now", "in [aris/L] now", None),
        ("in [Paris/L] now", "in [Par is/L] now", None),
        ("in [Paris/L] now", "[inParis/L] now", None),
        ("in [Paris/L] now", "inP [aris/L] now", None),
        ("in [Paris/L] now", "in [Pari/L] snow", None),
        ("in [Paris/L], now", "in [Parisx/L] now", None),
        ("in [Paris/L], now", "inn [Paris,/L] now", None),
        ("in [New York/L]", "in [NewYork/L]", None),
        ("[Peter/P] [Paul/L]", "[Paul/L]", None),
        ("ask [X/P] now", "ask  now", None),
        ("ask [X/P] now", "ask [q/P] now", None),
        ("在[北京/L]住", "在北[北京/L]住", None),
        ("ask [X/P] now", "ask q now", "lost"),
        ("ask [X/P] now", "ask  Xnow", "lost"),
        ("in [Paris/L] now", "inParis now", "lost"),
        ("in [Paris/L] now", "in [Pxris/P] now", "retyped"),
        ("in [Paris/L] now", "in [Paris/L] [nxw/P]", "gained"),
        ("ask [X/P] now", "ask  [now/P]", "gained"),
        ("in [Paris/L] now", "in [Paris nxw/L]", "resized"),
        ("in [Paris/L] now", "in [Paris n/L] ow", "resized"),
        ("in [Paris/L] , now", "in [Paris x/L] now", "resized"),
        ("in [Paris/L] now", "in [Par/L] is now", "resized"),
        ("a [Paris/L]-based", "aa [Paris-based/L]", "resized"),
        ("in [New York/L]", "in Nxw [York/L]", "resized"),
        ("in [New York/L]", "in [Nxw/L] [York/L]", "resized"),
        ("[Ann/P] [Bob/P]", "[AnnBob/P]", "resized"),
        ("在[北京/L]住着", "在[北京住/L]", "resized"),
    ],
)
def test_spans_are_followed_through_edits(clean, edited, change):
    assert changes_between(clean, edited) == ({change: 1} if change else {})


def test_an_entity_that_moves_to_its_twin_is_lost():
    assert changes_between("[May/P] in May", "May inn [May/P]") == {"lost": 1, "gained": 1}


@given(
    st.lists(st.tuples(st.text("abc", min_size=3, max_size=5), st.booleans()), max_size=5),
    st.data(),
)
def test_a_typo_inside_a_word_changes_nothing_and_a_dropped_tag_does(words, data):
    def written(own):
        return " ".join(f"[{word}/X]" if is_entity else word for word, is_entity in own)

    at = data.draw(st.integers(0, len(words)))
    typo = data.draw(st.sampled_from(sorted(toys.one_edit_away("abc", "abc"))))
    clean = written([*words[:at], ("abc", True), *words[at:]])
    assert not changes_between(clean, written([*words[:at], (typo, True), *words[at:]]))
    assert changes_between(clean, written([*words[:at], (typo, False), *words[at:]])) == {"lost": 1}


@pytest.mark.parametrize(
    ("edited", "is_inside"),
    [("in Pris now", True), ("in Pariss now", True), ("inParis now", True), ("i Paris no", False)],
)
def test_an_edit_is_inside_an_entity_if_its_word_changes(edited, is_inside):
    text, (entity,) = marked("in [Paris/L] now")
    assert is_edited(aligned(text, edited), entity) == is_inside


def test_results_tell_the_context_from_the_entity():
    def after_in(text):
        return [(*found.span(1), "LOC") for found in re.finditer(r"\bin ([A-Z]\w+)", text)]

    options = {"returns": "spans", "method": "exhaustive", "edits": "delete"}
    found = [seqfool.attack(after_in, "in Paris", position=at, **options)[0] for at in (0, 3, 5)]
    assert [(each.status, each.outcome, each.measures) for each in found] == [
        ("success", "edit of the context only", {"entities_lost": 1}),
        ("success", "edit inside an entity", {"entities_lost": 1}),
        ("robust", None, {}),
    ]
    assert not found[2].fell_short


def test_a_target_makes_a_new_entity_of_its_type():
    (result,) = seqfool.attack(tagger(), FIRST, target="misc")
    assert "MISC" in [label for *_, label in spans.found_by_network(result.adversarial)]
    (result,) = seqfool.attack(names, "mat and mast", returns="spans", target="LOC")
    assert result.adversarial == "mat and mat"
    with pytest.raises(seqfool.InputError, match="PER, LOC, MISC"):
        seqfool.attack(tagger(), FIRST, target="DATE")


def test_metrics_count_entities(tmp_path):
    path = tmp_path / "rows.conll"
    path.write_text("we B-PER\nsat O\nmat B-PER\n\nstory B-LOC\n\nhe B-PER\nsaid O\n")
    scores = seqfool.evaluate(names, path, returns="spans")
    metrics = [scores[name] for name in ("accuracy", "precision", "recall", "f1")]
    assert metrics == pytest.approx([1 / 3, 2 / 3, 2 / 4, 4 / 7], abs=1e-4)


def test_an_audit_follows_the_other_entities_past_its_typo():
    audit = seqfool.audit(
        names, [{"text": "story and mat", "label": names("story and mat")}], returns="spans"
    )
    assert audit["metrics"]["recall"] == {"clean": 1, "typo": 0.5}
    assert audit["metrics"]["precision"] == {"clean": 1, "typo": 1}


def test_a_type_that_the_data_never_marks_is_left_out_and_named(caplog, tmp_path):
    row = {"text": "we were watching film", "label": [(0, 2, "PER")]}
    assert seqfool.evaluate(tagger(), [row])["precision"] == 1
    assert "No row is labelled with MISC" in caplog.text
    (result,) = seqfool.attack(tagger(), [row], out=tmp_path)
    assert (result.status, result.correct) == ("success", True)
    assert "MISC" in result.notes[0]
    assert result.notes[0] in seqfool.audit(tagger(), [row])["warnings"]
    assert seqfool.transfer(tmp_path, tagger())[0]["transferred"] == 1
    assert seqfool.evaluate(tagger(), [row | {"entity_types": ["PER", "MISC"]}])["precision"] == 0.5
    other = {"text": "film", "label": [(0, 4, "MISC")]}
    assert seqfool.attack(tagger(), [row, other])[0].correct is False


def test_tag_numbers_are_the_models_unless_they_are_named(caplog, tmp_path):
    row = {"tokens": FIRST.split(), "ner_tags": [0, 0, 1, 2, 0, 0, 3]}
    assert seqfool.evaluate(tagger(), [row])["f1"] == 1
    assert "in the model's order: O, B-PER" in caplog.text
    seqfool.attack(tagger(), [row], out=tmp_path)
    assert seqfool.transfer(tmp_path, tagger())[0]["transferred"] == 1
    renamed = seqfool.read([row], label_map={0: "O", 1: "B-LOC", 2: "I-LOC", 3: "B-PER"})
    assert seqfool.evaluate(tagger(), renamed)["f1"] == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "we", "label": "PER"}, "holds no entities"),
        ({"text": "we", "label": [(0, 9, "PER")]}, "does not fit"),
        ({"text": "we", "label": [{"start": 0, "end": 2}]}, "no type"),
        ({"text": "we", "label": [(0, 2, "PERSON")]}, "--label-map"),
        ({"text": "we", "label": [1]}, "as many `tokens`"),
        ({"tokens": ["we"], "tags": [9]}, "no tag number 9"),
    ],
)
def test_a_label_that_cannot_be_read_is_an_error(row, message):
    assert message in seqfool.attack(tagger(), [row])[0].error


def test_a_prefix_shifts_no_span_and_a_template_is_refused():
    whole = spans.found_by_network(FIRST)
    (own,) = seqfool.predict(tagger(), FIRST[8:], prefix=FIRST[:8])
    assert triples(own.value) == [(start - 8, end - 8, label) for start, end, label in whole]
    (own,) = seqfool.predict(names, "a story", prefix="we saw ", returns="spans")
    assert own.value == [{"start": 2, "end": 7, "text": "story", "label": "LOC"}]
    with pytest.raises(seqfool.InputError, match="--template"):
        seqfool.load(tagger(), template="tag {text}")


def test_behind_defences_spans_point_into_the_raw_text():
    defences = ["unicode", lambda text: text.replace("um, ", "").replace("storyy", "story")]
    model = seqfool.defend(seqfool.load(names, returns="spans"), defences)
    raw = "um, \u200bthe m\u200bat um, storyy"
    wanted = [entity_in(raw, (9, 13), "LOC"), entity_in(raw, (18, 24), "LOC")]
    assert seqfool.predict(model, raw)[0].value == model.replies([Input.of(raw)])[0].value == wanted


def as_records(text):
    return [
        {"start": a, "end": b, "entity_group": label, "score": 0.9} for a, b, label in names(text)
    ]


def as_spacy_spans(text):
    return tuple(
        SimpleNamespace(start=0, end=1, start_char=a, end_char=b, label=7, label_=c)
        for a, b, c in names(text)
    )


def as_pieces(text):
    assert isinstance(text, str)
    pieces = [(8, 11, "B-PER"), (12, 14, "I-PER"), (14, 15, "B-PER"), (23, 26, "B-LOC")]
    return [{"start": a, "end": b, "entity": tag} for a, b, tag in pieces if text == FIRST]


@pytest.mark.parametrize(
    "function",
    [
        as_records,
        as_spacy_spans,
        as_pieces,
        lambda text: [(text[a:b], a, b, label) for a, b, label in names(text)],
        lambda text: [{"type": c, "start": a, "end": b} for a, b, c in names(text)],
        lambda text: names(FIRST) if "cat sat" in text else [],
        lambda texts: [as_records(text) for text in texts],
        lambda texts: (as_spacy_spans(text) for text in texts),
    ],
)
def test_a_function_may_give_entities_in_any_usual_form(function):
    assert triples(seqfool.predict(function, FIRST, returns="spans")[0].value) == names(FIRST)


def test_a_function_that_flattens_its_list_is_refused():
    def capitals(texts):
        return [(*m.span(), "X") for text in texts for m in re.finditer(r"[A-Z]\w+", text)]

    with pytest.raises(seqfool.InputError, match=r"0 answers for 1 strings.*one for each"):
        seqfool.load(capitals, returns="spans")


@pytest.mark.parametrize(
    "output",
    [
        "PER",
        ["PER"],
        [(0, 99, "X")],
        [{"start": 0, "end": 1, "text": "we", "label": "X"}],
        [{"start_position": 0, "end_position": 2, "tag": "X"}],
        {"entities": []},
    ],
)
def test_a_function_that_gives_something_else_stops_the_job(output):
    model = seqfool.from_function(lambda _: output, batched=False, returns="spans")
    with pytest.raises(seqfool.InputError, match="gave"):
        seqfool.attack(model, ["we sat", "we ran"])


def test_the_loss_follows_entities_into_an_edited_text():
    pair, edited = untrained(), "he the cat on mat"
    clean, entities = marked("he said [the cat/PER] on [mat/LOC]")
    losses = seqfool.load(pair).losses([Input.of(edited)], [TaggedText.of(clean, entities)])
    chances = pair[0](**pair[1](edited, return_tensors="pt")).logits[0, 1:-1].softmax(dim=1)
    right = [chances[at, tags].sum() for at, tags in enumerate([[0], [1, 2], [2], [0], [3, 4]])]
    assert torch.allclose(losses, -torch.stack(right).log(), atol=1e-5)


def test_hardening_learns_the_labels_and_keeps_the_pipelines_settings(tmp_path):
    pipeline = pipeline_of(untrained(), aggregation_strategy="average")
    options = {"steps": 80, "learning_rate": 1e-2, "audit_rows": 0, "method": "typos"}
    assert seqfool.evaluate(pipeline, tagged_rows())["f1"] < 0.5
    seqfool.harden(pipeline, tagged_rows(), out=tmp_path, **options)
    assert seqfool.evaluate(tmp_path, tagged_rows())["f1"] == 1
    assert seqfool.load(tmp_path).output_type == seqfool.load(pipeline).output_type


def test_hardening_keeps_a_type_that_the_data_never_marks():
    model = seqfool.load(tagger())
    (row,) = seqfool.read([{"text": "we were watching film", "label": [], "entity_types": ["PER"]}])
    assert model.right_answer(row, input_of(model, row)).text == "film [MISC]"


@pytest.mark.hub
def test_a_real_tagger_is_read_as_its_pipeline_reads_it():
    name, text = "dslim/bert-base-NER", "Wolfgang Kurz joined Siemens in New York."
    pipeline = transformers.pipeline("ner", name, aggregation_strategy="first", device="cpu")
    (result,) = seqfool.attack(name, text, device="cpu", max_queries=60)
    assert result.output == "Wolfgang Kurz [PER], Siemens [ORG], New York [LOC]"
    assert triples(result.value) == found_by(pipeline, text)
    assert triples(result.adversarial_value) == found_by(pipeline, result.adversarial)
