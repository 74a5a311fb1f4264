"""What counts as a local generator's answer, on models whose every next word is set by hand."""

import copy
import math

import pytest
import torch
import toys
import transformers
from task_toys import prompted
from tokenizers import Tokenizer, models, pre_tokenizers

import seqfool
from seqfool.core.errors import NoAnswerError

SWEEP = {"method": "exhaustive", "edits": "delete"}
CHAT = {"template": "{text}"}
END, UNKNOWN = "<end>", "<unk>"
RAMBLES = {"well": "so", "so": "well"}
THINKS = {"<think>": "7", "7": "</think>", "</think>": "12", "12": END}


def scripted(script, chat_template="{{ messages[0].content }} ", special=()):
    """`script` gives what follows each word: one word, or the probabilities of several."""
    script = {w: {then: 1.0} if isinstance(then, str) else then for w, then in script.items()}
    words = list(dict.fromkeys([END, UNKNOWN, *script, *(w for p in script.values() for w in p)]))
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, UNKNOWN))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=END, unk_token=UNKNOWN, chat_template=chat_template
    )
    tokenizer.add_tokens(list(special), special_tokens=True)
    config = transformers.LlamaConfig(
        vocab_size=32, hidden_size=32, intermediate_size=4, num_hidden_layers=1,
        num_attention_heads=1, max_position_embeddings=64, eos_token_id=0, rms_norm_eps=0.0,
    )  # fmt: skip
    module = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    for weight in module.model.layers.parameters():
        weight.zero_()
    module.model.embed_tokens.weight.copy_(torch.eye(32))
    module.model.norm.weight.fill_(32**-0.5)
    module.lm_head.weight.fill_(-40)[0] = -30
    for word, following in script.items():
        for then, probability in following.items():
            module.lm_head.weight[words.index(then), words.index(word)] = math.log(probability)
    return module, tokenizer


@pytest.mark.parametrize("options", [{}, {"max_new_tokens": 3}, {"answer_pattern": "well"}])
def test_a_clean_reply_that_is_cut_off_gets_no_verdict(options):
    model = seqfool.load(scripted({UNKNOWN: "well", **RAMBLES}), **CHAT, **options)
    (result,) = seqfool.attack(model, ["film"], **SWEEP)
    assert (result.status, result.output) == ("error", None)
    assert "Raise --max-new-tokens" in result.error
    assert not seqfool.certify(model, ["film"])[0]["certified"]


@pytest.mark.parametrize("goal", [{}, {"answer_pattern": "well"}, {"target": "never"}, {"chrf": 1}])
def test_an_edit_that_gets_the_reply_cut_off_is_not_withstood(goal):
    """The reply that never ends opens as the clean one does."""
    script = {"film": "well,", "well,": END, "fil": "well", UNKNOWN: "well,", **RAMBLES}
    (result,) = seqfool.attack(scripted(script), "film", **CHAT, **goal, **SWEEP)
    assert (result.status, result.adversarial, result.adversarial_output) == (
        "success",
        "fil",
        None,
    )
    assert "Raise --max-new-tokens" in result.crash


def test_by_default_a_reply_may_finish_but_takes_no_room_from_the_prompt():
    count = {str(number): str(number + 1) for number in range(25)} | {"25": END}
    model = seqfool.load(scripted(count), **CHAT)
    whole = " ".join(map(str, range(1, 26)))
    (found,) = seqfool.predict(model, "a " * 31 + "0")
    assert (found.output, found.notes) == (whole, [])
    assert toys.outputs(model, ["0"], max_new_tokens=26) == [whole]
    assert toys.outputs(model, ["0"], max_new_tokens=25) == [None]
    with pytest.raises(NoAnswerError, match="cut off at 63 tokens"):
        seqfool.predict(scripted(RAMBLES), "so", **CHAT)


def test_a_language_model_outside_a_chat_continues_for_its_number_of_tokens():
    script = {UNKNOWN: "well", **RAMBLES}
    plain, chatting = scripted(script, chat_template=None), scripted(script)
    assert toys.outputs(plain, ["film"], task="seq2seq") == ["well so " * 15 + "well so"]
    for model in (plain, chatting):
        (result,) = seqfool.attack(model, "film", max_new_tokens=3, **SWEEP)
        assert (result.output, result.status) == ("well so well", "robust")
    assert toys.outputs(chatting, ["film"], task="seq2seq") == [None]


@pytest.mark.parametrize(("pattern", "output"), [("so", "so"), ("so .*", None), ("never", None)])
def test_a_pattern_must_end_before_a_continuation_does(pattern, output):
    model = scripted(RAMBLES, chat_template=None)
    assert toys.outputs(model, ["so"], max_new_tokens=3, answer_pattern=pattern) == [output]


@pytest.mark.parametrize("is_made_to_end", [False, True])
def test_an_encoder_decoder_that_hits_its_limit_gives_no_answer(is_made_to_end):
    module, tokenizer = copy.deepcopy(prompted.t5())
    if is_made_to_end:
        module.generation_config.forced_eos_token_id = tokenizer.eos_token_id
    text = prompted.TEXTS[0]
    assert toys.outputs((module, tokenizer), [text], max_new_tokens=6) == [text]
    assert toys.outputs((module, tokenizer), [text], max_new_tokens=3) == [None]


@pytest.mark.parametrize("special", [(), ("<think>", "</think>")])
def test_thinking_is_no_part_of_the_answer(special):
    script = {"sum": "<think>", UNKNOWN: "8", "8": "</think>", **THINKS}
    model = scripted(script, special=special)
    for options in ({}, {"answer_pattern": r"\d+"}, {"answer_pattern": r"</think>\s*(\d+)"}):
        (result,) = seqfool.attack(model, "sum", **CHAT, **options, **SWEEP)
        assert (result.output, result.status) == ("12", "robust")
    assert toys.outputs(model, ["sum"], chat=False, max_new_tokens=2) == [None]


def test_the_thinking_of_a_function_is_not_searched_for_the_answer():
    replies = ["<think>Is it 7?</think> 12", "<think>Is it 7"]
    assert toys.outputs(lambda text: text, replies, answer_pattern=r"\d+") == ["12", None]


def test_a_prompt_that_opens_the_thinking_is_known():
    model = scripted(THINKS, "{{ messages[0].content }} <think>\n")
    assert toys.outputs(model, ["sum"], **CHAT) == ["12"]
    assert toys.outputs(
        scripted({"<think>": "7"}, "{{ messages[0].content }} <think>"), ["a"], **CHAT
    ) == [None]
    with pytest.raises(seqfool.InputError, match="think before it answers"):
        seqfool.load(model, **CHAT, choices="7,12")


@pytest.mark.parametrize(
    ("opening", "cause"),
    [
        ({"Sorry": 1.0, "yes": 1e-8, "no": 1e-9}, "next to no probability"),
        ({"<think>": 0.9, "yes": 0.09, "no": 0.01}, "opens with thinking"),
    ],
)
def test_choices_that_the_reply_would_not_open_with_are_no_answer(opening, cause):
    script = {"film": {"yes": 0.9, "no": 0.1}, UNKNOWN: opening}
    model = seqfool.load(scripted(script), **CHAT, choices="no,yes")
    edited, clean = seqfool.attack(model, ["film", "play"], **SWEEP)
    assert (edited.status, clean.status) == ("success", "error")
    assert cause in edited.crash
    assert cause in clean.error


@pytest.mark.parametrize(
    ("choices", "template", "shares"),
    [
        ("yes,no", "{text}", {"yes": 0.21 / 0.23, "no": 0.02 / 0.23}),
        ("Yes,No", "{text}", {"Yes": 0.21 / 0.23, "No": 0.02 / 0.23}),
        ("yes,no", "YES or NO {text}", {"yes": 0.21 / 0.63, "no": 0.42 / 0.63}),
        ("yes,Yes", "{text}", {"yes": 0.01 / 0.21, "Yes": 0.2 / 0.21}),
        ("A,B", "{text}", {"A": 0.03 / 0.07, "B": 0.04 / 0.07}),
    ],
)
def test_a_choice_has_the_probability_of_its_usual_spellings(choices, template, shares):
    opening = {"yes": 0.01, "Yes": 0.2, "no": 0.02, "NO": 0.4, "A": 0.03, "B": 0.04, "a": 0.2}
    model = scripted({"film": opening | {UNKNOWN: 0.1}, "No": END})
    (found,) = seqfool.predict(model, "film", template=template, choices=choices)
    assert {each["answer"]: each["probability"] for each in found.top} == pytest.approx(shares)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("1,200", "1200", True),
        ("29.00", "29", True),
        ("$1,234,567.50.", "1234567.5", True),
        ("\u2212.5", "-0.50", True),
        ("-3", "3", False),
        ("1,20", "120", False),
        ("007", "7", False),
        ("$5", "£5", False),
        ("5%", "5", False),
        ("9007199254740993", "9007199254740992", False),
    ],
)
def test_numbers_are_compared_by_value(one, other, is_same):
    model = seqfool.load(lambda text: one if text == "sum" else other, answer_pattern=".+")
    assert seqfool.evaluate(model, [{"text": "sum", "label": other}])["accuracy"] == is_same
    assert seqfool.attack(model, "sum", **SWEEP)[0].status == ("robust" if is_same else "success")


def test_any_of_several_labels_is_right():
    rows = [{"text": text, "label": ["Rome", "Roma"]} for text in ("roma", "Oslo")]
    assert seqfool.evaluate(lambda text: text, rows, answer_pattern=".+")["accuracy"] == 0.5


@pytest.mark.parametrize("column", ["label", "reference", "other"])
def test_a_right_answer_may_change_its_letter_case(column):
    def model(text):
        return "It is negative" if text == "bad" else "Negative, I say"

    options = {"returns": "text", "answer_pattern": "(?i)negative", "max_edits": 1, **SWEEP}
    rows = [{"text": "bad", column: "negative"}]
    assert seqfool.attack(model, rows, any_change=True, **options)[0].status == "success"
    status = "success" if column == "other" else "robust"
    assert seqfool.attack(model, rows, **options)[0].status == status
