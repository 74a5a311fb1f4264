"""Synonyms: the bundled table, the user's own, and every command that takes them."""

import gzip
import itertools
import json
import math
from dataclasses import replace
from random import Random

import pandas as pd
import pytest
import toys

import seqfool
from seqfool.data.thesaurus import read_thesaurus
from seqfool.edits.languages import ENGLISH
from seqfool.edits.synonyms import article_for, synonyms_from

TABLE = {"film": ["movie", "story"], "good": ["dull", "excellent", "fine"]}


def strings_tried(text, synonyms="wordnet-unchecked", **options):
    """Every edited string that a model which cannot be broken is shown."""
    seen = set()

    def constant(texts):
        seen.update(texts)
        return [[0.9, 0.1] for _ in texts]

    model = seqfool.load(constant, returns="probabilities")
    seqfool.predict(model, text)
    before = set(seen)
    seqfool.attack(model, text, synonyms=synonyms, method="exhaustive", **options)
    return {each for each in seen - before if len(each.split()) == len(text.split())}


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("the movies", "the films"),
        ("it begins", "it starts"),
        ("it began", "it started"),
        ("Perhaps, but not so.", "Maybe, but not so."),
        ("THE MOVIE!", "THE FILM!"),
        ("A tremendous one", "An enormous one"),
        ("an enormous one", "a tremendous one"),
    ],
)
def test_wordnet_keeps_the_form_the_capitals_and_the_article(text, edited):
    assert edited in strings_tried(text)


@pytest.mark.parametrize(
    "text", ["it is not so", "hardly ten", "to Mary Story", "Film Threat", "the special effects"]
)
def test_a_row_of_stop_words_negations_numbers_names_or_fixed_phrases_is_untested(text):
    (result,) = seqfool.attack(
        toys.count_good, text, synonyms="wordnet-unchecked", method="exhaustive"
    )
    assert (result.status, result.queries) == ("untested", 0)


def test_wordnet_has_no_antonym_rare_sense_or_other_part_of_speech():
    table = synonyms_from("wordnet", ENGLISH).table
    pairs = {(word, each) for word, substitutes in table.items() for each in substitutes}
    assert len(pairs) > 5000
    wrong = "worst-greatest good-bad bad-great big-bigger movie-films hand-mitt toilet-john "
    wrong += "despite-contempt well-good say-tell figure-fig"
    assert not pairs & {tuple(pair.split("-")) for pair in wrong.split()}
    words = set(itertools.chain(*pairs))
    assert words <= ENGLISH.real_words() - ENGLISH.stop_words()
    assert not ENGLISH.count_negations(" ".join(words))


def test_wordnet_is_refused_for_another_language_and_a_table_keeps_its_articles():
    spanish = replace(ENGLISH, code="es", name="Spanish")
    with pytest.raises(seqfool.InputError, match=r"WordNet is English.*--synonyms FILE"):
        synonyms_from("wordnet", spanish)
    (slot,) = synonyms_from({"ver": ["observar"]}, spanish).slots("voy a ver", spanish)
    assert (slot.start, slot.replacements) == (6, ["observar"])


def test_an_article_goes_by_the_sound():
    for (
        word
    ) in "honest hour unusual unimportant onerous utter upbeat eerie urgent uninspired".split():
        assert article_for(word) == "an"
    for word in "unique useful usual euphoric one-off huge utopian unanimous ubiquitous".split():
        assert article_for(word) == "a"


def test_a_proof_tries_just_the_strings_that_the_table_makes():
    starts = ["A good", "A dull", "An excellent", "A fine"]
    expected = {f"{a} ({b})." for a in starts for b in ["Film", "Movie", "Story"]}
    assert strings_tried("A good (Film).", TABLE, max_edits=2) == expected - {"A good (Film)."}
    assert strings_tried("a good one", TABLE, keep_stop_words=True) == {"a dull one", "a fine one"}
    assert strings_tried("a good film", TABLE, position=1) == {
        f"{each.lower()} film" for each in starts[1:]
    }
    assert strings_tried("us or US", {"US": ["America"]}) == {"us or America"}
    for word, typed in itertools.permutations(["caf\u00e9", "cafe\u0301"]):
        assert strings_tried(f"the {typed}", {word: ["bar"]}) == {"the bar"}


FILES = {
    "tabs.tsv": "good\tfine\tdull\texcellent\nfilm\tmovie\tstory\n",
    "pairs.csv": "Word;Synonym\r\ngood;fine\r\ngood;dull\r\n\r\ngood;excellent\r\nfilm;movie|story",
    "title.csv": 'Ours, by hand\nword,synonyms\ngood,"fine, dull",excellent\nfilm,movie,story,,\n',
    "columns.csv": 'id,synonyms,word,note\n1,"fine, dull, excellent",good,x\n2,movie|story,film,\n',
    "spaces.txt": "good fine dull excellent good\nfilm movie story\nalone\n",
    "table.json": json.dumps(TABLE, indent=1),
    "rows.jsonl": "\n".join(json.dumps({"word": w, "synonyms": s}) for w, s in TABLE.items()),
}


@pytest.mark.parametrize("name", FILES)
def test_a_table_is_the_same_however_it_is_written(name, tmp_path):
    for content in (FILES[name].encode("utf-16"), gzip.compress(FILES[name].encode("utf-8-sig"))):
        (tmp_path / name).write_bytes(content)
        assert read_thesaurus(tmp_path / name) == TABLE


def test_entries_are_not_taken_for_a_header_nor_a_header_for_entries(tmp_path):
    table = {letter: ["x"] for letter in "abcdefghij"} | {"word": ["synonym"], "substitute": ["y"]}
    path = tmp_path / "table"
    for text in (json.dumps(table), "\n".join(f"{word},{one}" for word, (one,) in table.items())):
        path.write_text(text)
        assert read_thesaurus(path) == table
    path.write_text("id,term,synonyms\n1,good,fine\n")
    with pytest.raises(seqfool.InputError, match="no column named word"):
        read_thesaurus(path)


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet", "json"])
def test_a_table_that_pandas_saved(kind, tmp_path):
    path = tmp_path / f"table.{kind.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame(TABLE.items(), columns=["word", "synonyms"]), f"to_{kind}")(path)
    assert read_thesaurus(path) == TABLE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"synonyms": "wordent"}, "no file 'wordent'.*wordnet"),
        ({"synonyms": {}}, "no single word"),
        ({"synonyms": {"very good": ["fine"]}}, "no single word"),
        ({"synonyms": {"good": [1]}}, "list of words"),
        ({"synonyms": ["good", "fine"]}, "not a list"),
        ({"synonyms": TABLE, "unit": "char"}, "Leave out --unit char"),
        ({"synonyms": TABLE, "keep_ends": True}, "--keep-ends.*Leave it out"),
        ({"synonyms": TABLE, "edits": "delete"}, "Add that to --edits"),
        ({"synonyms": TABLE, "vocabulary": ["fine"]}, "chooses the words"),
        ({"method": "pwws", "unit": "char"}, "Leave out --unit char"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_remedy(options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.attack(toys.count_good, "good", **options)


def test_a_run_resumes_with_the_same_table_in_any_form_and_with_no_other(tmp_path):
    path, options = tmp_path / "table.tsv", {"out": tmp_path / "run", "figures": False}
    path.write_text(FILES["tabs.tsv"])
    (first,) = seqfool.attack(toys.count_good, ["good good good good"], synonyms=path, **options)
    assert (first.status, first.distance) == ("success", 4)
    assert list(seqfool.attack(toys.count_good, [first.text], synonyms=TABLE, **options)) == [first]
    path.write_text("good\tfine\n")
    with pytest.raises(seqfool.InputError, match="--synonyms was"):
        seqfool.attack(toys.count_good, [first.text], synonyms=path, **options)
    with pytest.raises(seqfool.InputError, match="again with --synonyms"):
        seqfool.attack(toys.count_good, [first.text], config=tmp_path / "run")


def test_a_certificate_covers_the_table():
    rows = ["a good film", "good , good film", "nothing here"]
    found = seqfool.certify(toys.count_good, rows, synonyms=TABLE)
    assert [each["certified"] for each in found] == [False, True, False]
    assert "synonyms" in found[1]["covers"]


def test_the_control_of_a_transfer_draws_from_the_table_of_the_run():
    seen, table = [], {"good": ["fine"]}

    def receiver(texts):
        seen.extend(texts)
        return toys.count_good(texts)

    run = seqfool.attack(toys.count_good, ["one good zebra"], synonyms=table)
    for other in (None, TABLE):
        with pytest.raises(seqfool.InputError, match="Give that table with --synonyms"):
            seqfool.transfer(run, receiver, synonyms=other)
    seqfool.transfer(run, receiver, synonyms=table)
    edited = {each for each in seen if each.startswith("one ") or each.endswith(" zebra")}
    assert edited == {"one good zebra", "one fine zebra"}


@pytest.mark.parametrize("method", ["attack", "typos"])
def test_hardening_trains_on_the_synonyms(method, tmp_path):
    seen = set()

    def encode(text):
        seen.add(text)
        return toys.to_bytes(text)

    (tmp_path / "table.csv").write_text("zebra,horse\n")
    options = {"synonyms": tmp_path / "table.csv", "steps": 1, "audit_rows": 0, "method": method}
    model = seqfool.from_torch(toys.Bag(classes=2), encode)
    seqfool.harden(model, [("one zebra", 1)], out=tmp_path / "new", **options)
    assert {each for each in seen if each.startswith("one ")} == {"one zebra", "one horse"}


@pytest.mark.parametrize("name", ["wordnet", "wordnet-unchecked"])
def test_a_training_that_stored_plain_wordnet_resumes(name, tmp_path, monkeypatch):
    def harden(synonyms):
        options = {"steps": 1, "audit_rows": 0, "method": "typos", "out": tmp_path}
        return seqfool.harden(model, [("one movie", 1)], synonyms=synonyms, **options)

    model = seqfool.from_torch(toys.Bag(classes=2), toys.to_bytes)
    with monkeypatch.context() as patch:
        patch.setattr("seqfool.search.plan.usual_wordnet", lambda: "wordnet")
        first = harden("wordnet")
    assert harden(name) == first


@pytest.mark.parametrize("name", toys.NAMES)
@pytest.mark.parametrize("method", ["guided", "pwws"])
def test_a_search_finds_the_single_synonym_that_brute_force_does(name, method):
    model, text = toys.model(name), "the film is good"
    edited = [text.replace(word, each) for word in TABLE for each in TABLE[word]]
    clean, *outputs = toys.outputs(model, [text, *edited])
    breaking = [each for each, output in zip(edited, outputs, strict=True) if output != clean]
    options = {"synonyms": TABLE, "method": method, "max_edits": 1, "any_change": True}
    (result,) = seqfool.attack(model, text, **options)
    assert result.adversarial in (breaking or [None])
    assert result.queries > 0
    assert (result.gradients > 0) == (method == "guided" and name not in toys.BLACK_BOXES)


def pwws_by_the_paper(probabilities, words, table):
    clean = probabilities(words)
    label = clean.index(max(clean))

    def loss(at, word):
        return clean[label] - probabilities([*words[:at], word, *words[at + 1 :]])[label]

    saliencies = [math.exp(loss(at, "[UNK]")) for at in range(len(words))]
    best = [max((loss(at, each), each) for each in table[word]) for at, word in enumerate(words)]
    scores = [s / sum(saliencies) * lost for s, (lost, _) in zip(saliencies, best, strict=True)]
    edited = list(words)
    for at in sorted(range(len(words)), key=lambda at: -scores[at]):
        edited[at] = best[at][1]
        if (now := probabilities(edited))[label] < max(now):
            return " ".join(edited)
    return None


def test_pwws_follows_the_paper_with_four_labels():
    words = [f"w{number}" for number in range(8)]
    table = {word: [f"{word}{letter}" for letter in "abc"] for word in words}
    lead, distances = [2, 0, 0, 0], set()
    for seed in range(25):

        def probabilities(tokens, seed=seed):
            def weight(*key):
                return Random(repr((seed, *key))).gauss(0, 0.3)

            odds = [
                math.exp(sum(weight(t, label) for t in tokens) + lead[label]) for label in range(4)
            ]
            return [each / sum(odds) for each in odds]

        model = seqfool.load(
            lambda texts, one=probabilities: [one(text.split()) for text in texts],
            returns="probabilities",
        )
        (result,) = seqfool.attack(model, " ".join(words), method="pwws", synonyms=table)
        assert result.adversarial == pwws_by_the_paper(probabilities, words, table)
        distances.add(result.distance)
    assert {1, 2, 3} <= distances


def test_pwws_takes_wordnet_by_default_and_loses_no_break_to_a_small_budget(monkeypatch):
    monkeypatch.setattr("seqfool.models.rewording.can_check", lambda: False)

    def says_movie(texts):
        return [[0.5, float("movie" in text)] for text in texts]

    (result,) = seqfool.attack(says_movie, "the movie", method="pwws")
    assert result.adversarial == "the film"
    options = {"method": "pwws", "synonyms": TABLE, "max_queries": 1}
    assert seqfool.attack(toys.count_good, "good film", **options)[0].adversarial == "dull film"


@pytest.mark.hub
def test_a_synonym_breaks_distilbert_as_its_own_pipeline_confirms():
    from transformers import pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    (result,) = seqfool.attack(name, "The jokes are cheap.", synonyms="wordnet-unchecked")
    assert result.gradients > 0
    before, after = pipeline(model=name)([result.text, result.adversarial])
    assert before["label"] != after["label"]
