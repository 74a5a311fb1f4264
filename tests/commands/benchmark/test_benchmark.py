"""The scores agree with brute force, and the protocol cannot change unnoticed."""

import json
import random
import re
from pathlib import Path

import mock_server
import pytest

import seqfool
from seqfool.commands.audit.built_in import NATURAL_TYPOS
from seqfool.commands.audit.search import RowSearch
from seqfool.commands.benchmark import protocol
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.edits.space import EditSpace
from seqfool.options.declaring import picked
from seqfool.options.shared import SearchOptions
from seqfool.search.plan import make_plan

FROZEN = {
    1: {"digest": "ac6d1b62c6e1cfbc", "edits": "876df6142a83362c", "rows": "b17f58d02b8908c1"}
}
"""Never change an entry. Raise the protocol's VERSION, add one, and measure the table again."""


def praise(text):
    return "positive" if {"wonderful", "great", "fun"} & set(text.split()) else "negative"


def plan_of(options):
    model = seqfool.from_function(praise, returns="label")
    return model, make_plan(picked(SearchOptions, protocol.EVERY_RUN | options), model)


def edited(text, options):
    model, plan = plan_of(options)
    space = EditSpace(model, Input.of(text), plan.rules)
    return sorted(each.input.text for each in space.at_distance(1))


def drawn(text):
    model, plan = plan_of({})
    search = RowSearch(model, Example(0, text), plan, NATURAL_TYPOS)
    draws = NATURAL_TYPOS.draws(search, 1, range(protocol.DRAWS), protocol.SAMPLED["rate"])
    return [each.input.text for each in draws]


def swaps(text):
    inner = (
        at
        for word in re.finditer("[A-Za-z']+", text)
        for at in range(word.start() + 1, word.end() - 2)
    )
    return sorted({text[:at] + text[at + 1] + text[at] + text[at + 2 :] for at in inner} - {text})


def rows_of(track):
    return protocol.data_of(protocol.TRACKS[track], Path("data")).rows


def run(model=praise, track="classification", out="result.json", **options):
    return seqfool.benchmark(model, track=track, out=out, **options)


def counts(record):
    return [score["count"] for score in record["scores"].values()]


def test_the_protocol_is_frozen():
    assert protocol.digest() == FROZEN[protocol.VERSION]["digest"]


def test_its_edits_and_draws_are_frozen():
    texts = [
        "it 's not a terribly original film , but Hollywood never minds",
        "Which French mathematician wasn't believed in 1640, according to McGregor?",
        "SHOUTING at a well-known café doesn't help anybody",
    ]
    edits = [[edited(t, protocol.SWEPT), edited(t, protocol.SEARCHED), drawn(t)] for t in texts]
    assert NATURAL_TYPOS.draws_a_size == protocol.DRAWS
    assert protocol.checksum(edits) == FROZEN[protocol.VERSION]["edits"]
    assert edits[1][0] == swaps(texts[1])


def test_its_reading_of_rows_is_frozen(data):
    sums = [track.checksum for track in protocol.TRACKS.values()]
    assert protocol.checksum(sums) == FROZEN[protocol.VERSION]["rows"]


def test_the_scores_agree_with_brute_force(data):
    record, rows = run(), rows_of("classification")
    truth = {row["text"]: protocol.SENTIMENTS[int(row["label"])] for row in rows}
    right = [text for text in truth if praise(text) == truth[text]]
    kept = sum(praise(each) == truth[text] for text in right for each in drawn(text))
    proved = [text for text in right if all(praise(each) == truth[text] for each in swaps(text))]
    # "fun" has no inner swap, and only the search finds its typos.
    assert counts(record) == [len(right), kept, len(proved), len(proved) - 1] == [4, kept, 3, 2]
    assert [each["trials"] for each in record["scores"].values()] == [5, 20, 5, 5]
    assert kept < 16
    assert json.loads(Path("result.json").read_text()) == record


def test_the_clock_changes_nothing(data, request):
    quick = run()
    request.getfixturevalue("costly")
    assert run(out="slow.json") == quick


def by_letters(texts):
    return [
        [text.lower().count(word) + 0.01 for word in ("curie", "bread", "comets")] for text in texts
    ]


def places(text):
    return [(*found.span(), "LOC") for found in re.finditer("Paris|Rio", text)]


def reader(question, passage):
    return passage.split()[0 if "born" not in question else -1]


def assistant(prompt):
    review = prompt.partition("Review: ")[2]
    # Another letter case is the same answer.
    return f"I found it {praise(review).upper() if 'really' in review else praise(review)}."


@pytest.mark.parametrize(
    ("track", "model", "options", "clean", "proved"),
    [
        ("retrieval", by_letters, {}, 3, 0),
        ("qa", reader, {}, 1, 0),
        ("tagging", places, {"returns": "spans"}, 2, 1),
        ("prompted", assistant, {}, 4, 3),
        ("classification", lambda text: int(praise(text) == "positive"), {}, 4, 3),
        (
            "classification",
            lambda text: {"positive": "up", "negative": "down"}[praise(text)],
            {"label_map": "negative=down,positive=up"},
            4,
            3,
        ),
    ],
)
def test_every_track_takes_a_function(data, track, model, options, clean, proved):
    scores = run(model, track, **options)["scores"]
    assert (scores["clean"]["count"], scores["every_swap"]["count"]) == (clean, proved)
    assert scores["every_swap"]["undecided"] == 0


def test_a_server_gets_the_frozen_prompt_and_its_address_is_not_kept(data, cli):
    with mock_server.running() as server:
        server.model = lambda prompt: praise(prompt.partition("Review: ")[2])
        command = ["benchmark", "/srv/private/chat.gguf", "--track", "prompted", "--out", "a.json"]
        outcome = cli(*command, "--base-url", server.url)
    assert "Every swap (proved)" in outcome.out
    assert protocol.PROMPTED["template"].format(**rows_of("prompted")[0]) in server.prompts
    *_, (_, _, body) = server.requests
    assert 256 in (body.get("max_tokens"), body.get("max_completion_tokens"))
    written = Path("a.json").read_text()
    assert counts(json.loads(written))[::2] == [4, 3]
    assert json.loads(written)["model"]["name"] == "chat.gguf"
    assert not re.search(r"127\.0|private|wonderful", written)


@pytest.mark.parametrize("track", ["prompted", "classification"])
def test_an_endpoint_is_measured_too(data, track):
    with mock_server.running() as server:
        server.model = lambda prompt: praise(prompt.rpartition("Review: ")[2])
        body = {"messages": [{"role": "user", "content": "{text}"}]}
        url = f"{server.url}/chat/completions"
        record = run("mine", track, url=url, request_file=body, yes=True)
    assert ("Review: " in server.prompts[-1]) == (track == "prompted")
    assert counts(record)[::2] == [4, 3]


def test_a_guards_flags_are_counted_apart_and_its_file_is_not_named_in_full(data):
    (data / "own.txt").write_text("Kubelet runs the pods\n")
    record = run(defence=f"guard:learn={data / 'own.txt'}")
    swept, natural = record["scores"]["every_swap"], record["scores"]["natural_typos"]
    assert (record["defence"], record["may_flag"]) == ("guard:learn=own.txt", True)
    assert swept["count"] == 4
    assert swept["flagged"] >= 1
    assert natural["count"] == run(out="bare.json")["scores"]["natural_typos"]["count"]
    assert natural["count"] + natural["flagged"] == 16


def test_a_model_that_was_defended_earlier_is_recorded_so(data):
    record = run(seqfool.defend(praise, ["unicode"]))
    assert (record["model"]["name"], record["defence"]) == (
        run(out="b.json")["model"]["name"],
        "unicode",
    )


def test_errors_and_sampling_never_count_as_withstood(data):
    def failing(text):
        if "happens" in text:
            raise ValueError("no")
        return praise(text)

    scores = run(failing)["scores"]
    assert [scores["clean"][name] for name in ("count", "rows", "undecided")] == [3, 5, 1]
    assert scores["every_swap"]["count"] == 2
    chance = random.Random(0)
    record = run(lambda text: praise(text if chance.random() < 0.9 else ""), out="random.json")
    assert record["model"]["samples"]
    assert record["scores"]["every_swap"]["count"] == 0


def test_it_resumes(data, monkeypatch):
    asked, stops = [], [True]

    def counting(text):
        asked.append(text)
        return praise(text)

    def stopping(*arguments, **options):
        if options["method"] == "guided" and stops and stops.pop():
            raise KeyboardInterrupt
        return attack(*arguments, **options)

    whole, total, attack = run(counting, out="whole.json"), len(asked), seqfool.attack
    monkeypatch.setattr(seqfool, "attack", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(counting)
    assert not Path("result.json").exists()
    asked.clear()
    assert run(counting, same_model=True)["scores"] == whole["scores"]
    assert len(asked) < total
    with pytest.raises(seqfool.InputError):
        run(lambda text: "negative")
    assert json.loads(Path("result.json").read_text())["scores"] == whole["scores"]


def test_rows_count_by_their_content(data):
    expected, lines = rows_of("classification"), (data / "dev.tsv").read_text().splitlines()[1:]
    rows = [dict(zip(("sentence", "label"), line.split("\t"), strict=True)) for line in lines]
    rows += [{"sentence": "a longer copy has further rows like this", "label": "1"}]
    rows = [{"sentence": row["sentence"].strip(), "label": int(row["label"])} for row in rows]
    (data / "copy.jsonl").write_text("\n".join(map(json.dumps, rows)))
    track = protocol.TRACKS["classification"]
    assert protocol.data_of(track, data / "copy.jsonl").rows == expected
    (data / "dev.tsv").write_text((data / "dev.tsv").read_text().replace("hours \t0", "hours \t1"))
    with pytest.raises(seqfool.InputError, match=r"lacks the rows of SST-2.*Download dev\.tsv"):
        run()


def test_other_word_lists_are_refused(data, monkeypatch):
    monkeypatch.setattr(protocol, "HUMAN_KINDS", protocol.HUMAN_KINDS[1:])
    with pytest.raises(seqfool.InputError, match="makes other typos"):
        run()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_queries": 1}, "Unknown option"),
        ({"template": "{text}"}, "Unknown option"),
        ({"prefix": "Be right. ", "track": "prompted"}, "would change the protocol"),
        ({"request_file": {"messages": []}}, "would change the protocol"),
        ({"label_map": "negative=down"}, "both labels"),
        ({"model": lambda texts: [[0.2, 0.3, 0.5]] * len(texts)}, "has 3 labels"),
        ({"data": "nowhere"}, "Download dev.tsv from https"),
        ({"out": "notes.json"}, "is there already"),
        ({"out": "data"}, "must name a JSON file"),
    ],
)
def test_what_would_change_the_protocol_or_lose_a_file_is_refused(data, options, message):
    Path("notes.json").write_text("{}")
    with pytest.raises(seqfool.InputError, match=message):
        run(**options)
    assert sorted(each.name for each in Path().iterdir()) == ["data", "notes.json"]
