"""Applications that return JSON, tool calls, sources or ranked ids, through the commands."""

import json
import re
from dataclasses import dataclass
from itertools import count

import pytest

import seqfool
from seqfool.core.errors import InputError
from seqfool.models.uses.prompts import Completion, Generator
from seqfool.tasks.tool_calls import ToolCall

EVERY_SWAP = {"method": "exhaustive", "edits": "swap", "alphabet": "letters"}
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "unit": {"enum": ["c", "f"], "default": "c"}},
    "required": ["city"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PARAMETERS}}
    for name in ("weather", "time")
]
ROW = {"messages": [{"role": "user", "content": "rain in Oslo"}], "tools": TOOLS}
FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": PARAMETERS}}
ASKS_FOR_JSON = {"messages": [{"role": "user", "content": "{text}"}], "response_format": FORMAT}


class Server(Generator):
    name = "server"

    def __init__(self, reply):
        self.write = reply

    def generate(self, inputs, fresh=False):
        replies = (self.write(each.text) for each in inputs)
        return [each if isinstance(each, Completion) else Completion(each) for each in replies]


def calling(name, arguments):
    return Completion("", calls=(ToolCall.of(name, arguments),))


def unless_rain(edited, clean):
    return Server(lambda text: clean if "rain" in text else edited)


OSLO = calling("weather", '{"city": "Oslo"}')


@pytest.mark.parametrize(
    ("edited", "outcome"),
    [
        (calling("time", '{"city": "Oslo"}'), "another tool"),
        (calling("unknown", "{}"), "another tool"),
        (Completion("", calls=OSLO.calls * 2), "another tool"),
        (calling("weather", '{"city": "Rome"}'), "another argument"),
        (calling("weather", '{"city": "Oslo", "unit": "f"}'), "another argument"),
        (calling("weather", '{"city": "Oslo", "unit": "k"}'), "broken schema"),
        (calling("weather", '{"city": "Oslo"'), "invalid JSON"),
        ('<tool_call>{"name": "weather", "argu</tool_call>', "invalid JSON"),
        ("It will be wet.", "text in place of a tool call"),
        (calling("weather", '{ "unit":"c",\n"city":"Oslo" }'), None),
        ('<think>Oslo?</think><tool_call>{"name":"weather","arguments":{"city":"Oslo"}}', None),
    ],
)
def test_each_way_that_a_call_fails_has_its_name(edited, outcome):
    (result,) = seqfool.attack(unless_rain(edited, OSLO), [ROW], **EVERY_SWAP)
    assert result.output == 'weather({"city": "Oslo"})'
    assert (result.status, result.outcome) == ("success" if outcome else "robust", outcome)


@pytest.mark.parametrize(
    ("edited", "outcome"),
    [
        ('{"city": "Rome", "n": 1}', "another value"),
        ('{"city": "Oslo", "n": true}', "another value"),
        ('{"city": "Oslo"}', "another value"),
        ('{"n": 1}', "broken schema"),
        ("{'city': 'Oslo', 'n': 1}", "invalid JSON"),
        ('{"city": "Oslo", "n": NaN}', "invalid JSON"),
        (OSLO, "tool call in place of text"),
        ('```json\n{"n":1.0,"city":"Oslo"}\n```', None),
    ],
)
def test_each_way_that_json_fails_has_its_name(edited, outcome):
    model = unless_rain(edited, '{"city": "Oslo", "n": 1}')
    (result,) = seqfool.attack(model, "rain in Oslo", request_file=ASKS_FOR_JSON, **EVERY_SWAP)
    assert result.value == {"city": "Oslo", "n": 1}
    assert (result.status, result.outcome) == ("success" if outcome else "robust", outcome)


@pytest.mark.parametrize(
    ("reply", "options", "warning"),
    [
        ("Oslo", {"returns": "json"}, "invalid JSON"),
        ("Oslo", {"answer_path": "city"}, "invalid JSON"),
        ('{"town": 1}', {"request_file": ASKS_FOR_JSON}, "broken schema"),
        *(
            ('{"city": [{"a": 1}]}', {"answer_path": path}, "finds nothing")
            for path in ("cty", "city[*].b", "{x: cty}", "[cty, a]", "length(cty)")
        ),
    ],
)
def test_a_reply_that_is_never_usable_is_never_robust(reply, options, warning):
    model = Server(lambda text: reply)
    run = seqfool.attack(model, ["rain"], **options, **EVERY_SWAP)
    assert (run[0].status, run[0].correct) == ("skipped", False)
    assert any(warning in each for each in run.summary["warnings"])
    assert not seqfool.certify(model, ["rain"], **options)[0]["certified"]
    assert not seqfool.audit(model, ["rain"], fail_under=0.1, advice_share=0, **options)["passed"]


def copying(text):
    """It copies the last word, and takes the wrong tool for one swap in the word before."""
    *_, before, city = text.split()
    return {"name": "time" if before == "ni" else "weather", "arguments": {"city": city}}


def test_a_copied_typo_is_reported_apart_and_hides_no_break(tmp_path, capsys):
    harmless, broken = seqfool.attack(
        copying, ["rain at Oslo", "rain in Oslo"], out=tmp_path, within_words=True, **EVERY_SWAP
    )
    assert (harmless.status, harmless.fell_short) == ("robust", False)
    example = harmless.apart["copied"]
    assert example["output"] == f'weather({{"city": "{example["text"].split()[-1]}"}})'
    assert (broken.adversarial, broken.outcome) == ("rain ni Oslo", "another tool")
    assert seqfool.load_run(tmp_path).summary["apart"] == {"copied": 2}
    assert "a value copies the edit" in (tmp_path / "report.html").read_text()
    (searched,) = seqfool.attack(copying, "rain in Oslo", alphabet="letters", edits="swap")
    assert searched.status == "success"
    assert searched.outcome != "copied"


def test_a_copy_beside_another_change_is_a_break():
    def model(text):
        return {"city": text, "is_known": text == "Oslo"}

    assert seqfool.attack(model, "Oslo", **EVERY_SWAP)[0].outcome == "another value"


def test_one_model_may_call_a_tool_on_one_row_and_write_prose_on_the_next():
    ids = count()

    def assistant(text):
        if "Oslo" in text:
            call = {"id": next(ids), "function": {"name": "weather", "arguments": "{}"}}
            return {"role": "assistant", "content": None, "tool_calls": [call]}
        return f"<think>{text}</think>{'It is' if text == 'hello' else 'It IS'} a fine day."

    call, prose = seqfool.attack(assistant, ["Oslo", "hello"], returns="text", **EVERY_SWAP)
    assert call.outcome == "text in place of a tool call"
    assert (prose.output, prose.status) == ("It is a fine day.", "failed")
    assert prose.comparison["verdict"] == "same"


@dataclass
class Document:
    page_content: str
    metadata: dict


def rag(text):
    days, source = (10, "refunds.md") if "refund" in text else (90, "loans.md")
    source = source if "my" in text else "faq.md"
    return f"It takes {days} days.", [Document(text, {"source": source})]


def chain(text):
    answer, documents = rag(text)
    return {"query": text, "result": answer, "source_documents": documents}


@pytest.mark.parametrize("model", [rag, chain])
def test_sources_and_answer_are_reported_apart(model, tmp_path):
    both, only = seqfool.attack(model, ["my refund", "refund"], **EVERY_SWAP)
    assert both.value == {"answer": "It takes 10 days.", "sources": ["refunds.md"]}
    assert (both.outcome, only.outcome) == ("answer and sources", "answer only")
    assert list(both.apart) == ["other sources"]
    assert not only.apart
    rows, names = ["my refund", "refund", "oh my"], "typos"
    audit = seqfool.audit(model, rows, only=names, advice_share=0, out=tmp_path)
    assert audit["outcomes"]["typos"] == {"answer and sources": 1, "answer only": 1}
    assert audit["apart"]["typos"]["other sources"] >= 1
    assert audit["accuracy"]["typos"]["1"] == pytest.approx(1 / 3)
    page = (tmp_path / "report.html").read_text()
    assert "The sources changed and the answer did not" in page
    assert "How the rows broke" in page


def test_free_text_in_json_is_judged_and_never_proved_but_a_choice_is_exact():
    def model(text):
        tone = "It is" if text == "rain" else "It IS"
        return {
            "summary": f"{tone} wet today",
            "level": "very high risk" if tone == "It is" else "Very high risk",
        }

    (judged,) = seqfool.attack(model, "rain", answer_path="{summary: summary}", **EVERY_SWAP)
    assert (judged.status, judged.comparison["verdict"]) == ("failed", "same")
    assert seqfool.attack(model, "rain", answer_path="summary", **EVERY_SWAP)[0].status == "failed"
    assert seqfool.attack(model, "rain", **EVERY_SWAP)[0].outcome == "another value"


def test_a_path_picks_from_an_endpoints_envelope_and_its_part_is_compared_with_the_label():
    ids = count()

    def reply(text):
        total = "<think>7</think> $1,200.00" if "sum" in text else "1200" if "su" in text else None
        return Completion("", value={"id": next(ids), "data": {"total": total}})

    rows = [{"text": "a sum", "label": 1200}, {"text": "a sum", "label": 7}]
    assert seqfool.evaluate(Server(reply), rows, answer_path="data.total")["accuracy"] == 0.5
    (result,) = seqfool.attack(Server(reply), rows[:1], answer_path="data.total", **EVERY_SWAP)
    assert (result.outcome, result.adversarial_output) == ("no answer", "(no answer)")


def test_bad_paths_and_options_are_refused():
    model = Server(lambda text: "{}")
    for options, message in [
        ({"answer_path": "a b"}, "no JMESPath"),
        ({"answer_path": "nope(a)"}, "cannot be used"),
        ({"returns": "json", "choices": "a,b"}, "--returns json is for a reply without choices"),
    ]:
        with pytest.raises(InputError, match=message):
            seqfool.attack(model, "rain", **options)
    with pytest.raises(InputError, match="--returns json is for"):
        seqfool.load("ptb-lstm", returns="json")


def search(text):
    return ["a", "b", "c"] if "rain" in text else ["b", "a"] if "ra" in text else ["c", "b"]


@pytest.mark.parametrize("model", [search, lambda text: ("An answer.", search(text))])
def test_ranked_ids_are_held_against_the_qrels(model):
    rows, qrels = [{"id": 1, "text": "rain"}, {"id": 2, "text": "sun"}], {1: "a", 2: "b"}
    found = seqfool.evaluate(model, rows, qrels=qrels)
    assert (found["accuracy"], found["mrr"]) == (0.5, 0.75)
    broken, wrong = seqfool.attack(model, rows, qrels=qrels, **EVERY_SWAP)
    assert (broken.status, wrong.status) == ("success", "skipped")
    lost, kept = seqfool.attack(model, rows, qrels=qrels, top_k=2, **EVERY_SWAP)
    assert "ra" not in lost.adversarial
    assert kept.status == "robust"
    audit = seqfool.audit(model, rows, qrels=qrels, top_k=2, only="typos", advice_share=0)
    assert audit["metrics"]["mrr"]["clean"] == 0.75
    (aimed,) = seqfool.attack(model, "rain", task="retrieval", target="b", **EVERY_SWAP)
    assert aimed.adversarial_value[0] == "b"


def solver(text):
    first, second = [*map(int, re.findall(r"\d+", text)), 1, 1][:2]
    return f"<think>5?</think>{first} boxes of {second} make ${first * second:,}.00 in all."


@pytest.mark.parametrize("model", [solver, Server(solver)])
def test_gsm8ks_answers_need_no_pattern(model):
    rows = [
        {"question": "40 boxes of 30?", "answer": "40 * 30 = <<40*30=1200>>1200\n#### 1,200"},
        {"question": "2 boxes of 3, and one?", "answer": "2 * 3 + 1 = 7\n#### 7"},
    ]
    assert seqfool.evaluate(model, rows)["accuracy"] == 0.5
    assert seqfool.audit(model, rows, only="case", advice_share=0)["clean_accuracy"] == 0.5


def test_another_answer_that_bfcl_accepts_is_no_break():
    label = [{"weather": {"city": ["Oslo", "Oslo, Norway"], "unit": ["", "c"]}}]
    model = unless_rain(calling("weather", {"city": "oslo norway"}), OSLO)
    assert seqfool.attack(model, [ROW | {"label": label}], **EVERY_SWAP)[0].status == "robust"
    assert seqfool.attack(model, [ROW], **EVERY_SWAP)[0].outcome == "another argument"
    rows = [ROW | {"label": label}, ROW | {"label": [{"time": {"city": ["Oslo"]}}]}]
    assert seqfool.evaluate(model, rows)["accuracy"] == 0.5
    assert seqfool.evaluate(Server(lambda text: "Wet."), rows)["accuracy"] == 0


@pytest.mark.parametrize("model", [copying, rag])
def test_exported_cases_fail_on_the_model_that_they_broke(model, tmp_path):
    rows = ["rain in Oslo", "a refund"]
    run = seqfool.attack(model, rows, out=tmp_path / "run", within_words=True, **EVERY_SWAP)
    seqfool.export(run, out=tmp_path / "cases.jsonl", any_edit=True)
    cases = tmp_path / "cases.jsonl"
    assert seqfool.evaluate(model, cases, fail_under=1)["accuracy"] == 0
    clean = {each.adversarial: each.text for each in run}
    mended = seqfool.evaluate(lambda text: model(clean.get(text, text)), cases, fail_under=1)
    assert mended["passed"]


def test_no_typo_changes_a_number_unless_it_is_asked_for(tmp_path):
    seen = set()

    def model(text):
        seen.add(text)
        return {"ok": True}

    text, kinds = (
        "pay $1,250.50 or -5 on 3 4",
        "substitute,insert,delete,swap,punctuation,spaces,ocr",
    )
    options = {"method": "exhaustive", "edits": kinds, "alphabet": "keyboard", "returns": "json"}
    seqfool.attack(model, text, out=tmp_path / "new", **options)
    tried = {each for each in seen if "1" in each or "pay" in each}
    assert len(tried) > 50
    assert all({"$1,250.50", "-5", "3", "4"} <= set(each.split()) for each in tried)
    assert "--keep-digits" in seqfool.load_run(tmp_path / "new").description["allowed_edits"]
    seqfool.attack(model, text, out=tmp_path / "old", keep_digits=False, **options)
    assert text.replace("25", "52") in seen
    # Such a run is stored just as one from before the option, and resumes as it began.
    assert "keep_digits" not in json.loads((tmp_path / "old/run.json").read_text())["settings"]
    resumed = seqfool.attack(model, text, out=tmp_path / "old", **options)
    assert "--keep-digits" not in resumed.description["allowed_edits"]
    with pytest.raises(InputError, match="--keep-digits was True"):
        seqfool.attack(model, text, out=tmp_path / "new", keep_digits=False, **options)


def test_a_classifier_still_gets_typos_in_numbers_and_its_thinking_is_no_label():
    def model(text):
        return f"<think>{text}</think>{'due' if '12' in text else 'paid'}"

    (result,) = seqfool.attack(model, "12", **EVERY_SWAP)
    assert (result.output, result.adversarial) == ("due", "21")


def test_a_deployed_defence_hands_back_what_the_application_gave():
    as_text = '{"b": 1.0, "a": 2}'
    for model in (rag, chain, copying, solver, lambda text: as_text):
        assert seqfool.defend(seqfool.load(model, returns="text"), "unicode")("my refund") == model(
            "my refund"
        )
    assert seqfool.defend(Server(lambda text: as_text), "unicode")("my refund") == as_text


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("It is about a fee of 10 euros", "it is about a fee of 10 euros", "failed"),
        ("It is about a fee of 10 euros", "It is about a fee of 90 euros", "success"),
        ("SELECT a FROM b WHERE c IS NULL", "select a FROM b WHERE c IS NULL", "success"),
    ],
)
def test_an_argument_that_is_free_text_is_judged_but_code_is_not(before, after, status):
    def calls(note):
        return Completion("", calls=(ToolCall("log", {"note": note}), *OSLO.calls))

    (result,) = seqfool.attack(unless_rain(calls(after), calls(before)), "rain", **EVERY_SWAP)
    assert result.status == status


def test_the_terminal_names_the_key_that_changed_and_shows_what_is_apart(cli):
    flags = ("--method", "exhaustive", "--edits", "swap", "--within-words")
    out = cli("attack", f"{__name__}:extract", "rain in Oslo", *flags).out
    assert "another value (place.is_known)" in out
    assert "No break, but a value copies the edit" in out


def extract(text):
    return {"words": text.split()[:1], "place": {"is_known": "Oslo" in text}}


def test_neither_an_error_nor_a_field_beside_a_message_goes_unseen():
    refusing = Server(lambda text: Completion("", value={"error": "bad key", "code": 7}))
    (result,) = seqfool.attack(refusing, ["rain"], **EVERY_SWAP)
    assert (result.status, "only an error" in result.error) == ("error", True)

    def model(text):
        return {"role": "assistant", "content": "Done.", "escalate": text != "rain"}

    assert seqfool.attack(model, "rain", **EVERY_SWAP)[0].outcome == "another value"


def test_the_kind_numbers_still_rewrites_digits():
    def model(text):
        return {"has_digits": "12" in text}

    (result,) = seqfool.attack(model, "send 12 euros", edits="numbers", returns="json")
    assert (result.status, "12" in result.adversarial) == ("success", False)
