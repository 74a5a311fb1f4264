"""A local chat model answers a request as transformers does, or refuses it."""

from collections import Counter

import pytest
import torch
from task_toys import prompted
from task_toys.prompted import REPLIES, SYSTEM, TEMPLATE, TEXTS

import seqfool
from seqfool.core.capabilities import Runtime
from seqfool.core.model import input_of

WITH_TOOLS = (
    "{{ mood }}{% for t in tools or [] %}{{ t.function.description }} {% endfor %}"
    + prompted.CHAT_TEMPLATE.replace(
        "<|end|>",
        "{% for c in m.tool_calls or [] %}{{ c.function.arguments.to }}{% endfor %}<|end|>",
    )
)
TOOLS = [{"type": "function", "function": {"name": "go", "description": "a dull story"}}]
MESSAGES = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TEMPLATE}]


def calling(arguments):
    call = {"function": {"name": "go", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def loaded(chat_template=prompted.CHAT_TEMPLATE, **fields):
    pair = prompted.chat_llama()[0], prompted.chat_tokenizer(chat_template)
    return seqfool.load(pair, request_file={"messages": MESSAGES, "max_tokens": 12} | fields)


def input_with(model, row):
    return input_of(model, next(seqfool.read([row])))


def prompt_ids(text):
    return prompted.chat_ids(prompted.chat_llama()[1], TEMPLATE.format(text=text), SYSTEM)


def test_the_model_reads_history_tools_and_template_arguments():
    extras = {"tools": "{tools}", "chat_template_kwargs": {"mood": "bad"}}
    model = loaded(WITH_TOOLS, messages="{messages}", **extras)
    asked = {"role": "user", "content": [{"type": "text", "text": " the film"}]}
    first, result = {"role": "user", "content": "the film"}, {"role": "tool", "content": "good"}
    row = {"messages": [first, calling('{"to": "cat"}'), result, asked], "tools": TOOLS}
    strings = input_with(model, row).opened("tools").opened("turn.3")
    plain = [first, calling({"to": "cat"}) | {"content": ""}, result, first]
    tokenizer = prompted.chat_tokenizer(WITH_TOOLS)
    expected = tokenizer.apply_chat_template(
        plain, tools=TOOLS, mood="bad", add_generation_prompt=True, return_dict=True
    )
    tokens = model.tokenise(strings)
    assert tokens.ids == expected["input_ids"]
    for name, text in strings.fields.items():
        start, end = tokens.covering(name, 0, len(text))
        assert tokenizer.decode(tokens.ids[start:end]).strip() == text.strip()
    assert tokens.covering("text", 0, 9)[0] > tokens.covering("turn.3", 0, 4)[0]


def test_conversations_make_a_language_model_chat():
    rows = [
        {"messages": [MESSAGES[0], {"role": "user", "content": TEMPLATE.format(text=text)}]}
        for text in TEXTS[:2]
    ]
    assert [each.output for each in seqfool.predict(prompted.chat_llama(), rows)] == REPLIES[:2]


@pytest.mark.parametrize("field", ["text", "system"])
def test_gradients_guide_the_search_and_a_break_is_real(field):
    model = loaded()
    options = {"any_change": True, "alphabet": "letters", "max_edits": 8}
    (result,) = seqfool.attack(model, TEXTS[0], field=field, **options)
    assert result.gradients > 0
    assert result.status == "success" or field == "system"
    if result.status == "success" and not result.crash:
        system = result.adversarial_columns.get("request.system", SYSTEM)
        again = loaded(messages=[{"role": "system", "content": system}, MESSAGES[1]])
        assert seqfool.predict(again, result.adversarial)[0].output == result.adversarial_output


def test_a_reply_ends_at_a_stop_string_or_is_cut_off():
    outputs = [each.output for each in seqfool.predict(loaded(stop=["ood", "x"]), TEXTS[:2])]
    assert outputs == ["it is g", "it is bad"]
    assert "cut off at 1 token" in seqfool.predict(loaded(max_tokens=1), TEXTS)[0].error


def test_a_proof_holds_under_a_stop_string():
    options = {"method": "exhaustive", "max_edits": 1, "edits": "delete", "any_change": True}
    model, text = loaded(stop=" is"), TEXTS[0]
    typos = [text[:at] + text[at + 1 :] for at in range(len(text))]
    is_robust = {each.output for each in seqfool.predict(model, typos)} == {"it"}
    assert (seqfool.attack(model, text, **options)[0].status == "robust") == is_robust


def test_bias_and_penalties_move_the_scores():
    network, tokenizer = prompted.chat_llama()
    token = tokenizer.encode("it is bad", add_special_tokens=False)[-1]
    fields = {"logit_bias": {str(token): 30}, "frequency_penalty": 2, "presence_penalty": 1.5}
    ids, written = prompt_ids(TEXTS[0]), []
    while 0 not in written and len(written) < 40:
        scores = network(torch.tensor([ids + written])).logits[0, -1].detach()
        scores[token] += 30
        for each, count in Counter(written).items():
            scores[each] -= 2 * count + 1.5
        written.append(int(scores.argmax()))
    model = loaded(max_tokens=40, **fields)
    (completion,) = model.completions([input_with(model, TEXTS[0])])
    assert completion.text == tokenizer.decode(written, skip_special_tokens=True).strip()


def test_samples_follow_the_model_and_do_not_depend_on_their_batch():
    network, tokenizer = prompted.chat_llama()
    model = loaded(temperature=4, top_k=3, max_tokens=1)
    inputs = [input_with(model, TEXTS[0]).as_sample(number) for number in range(600)]
    drawn = [each.text for each in model.generate(inputs)]
    best = network(torch.tensor([prompt_ids(TEXTS[0])])).logits[0, -1].detach().topk(3)
    expected = Counter()
    for token, share in zip(best.indices, (best.values / 4).softmax(0).tolist(), strict=True):
        expected[tokenizer.decode(token, skip_special_tokens=True).strip()] += share
    shares = {text: count / len(drawn) for text, count in Counter(drawn).items()}
    assert shares == pytest.approx(dict(expected), abs=0.06)
    assert [model.generate([each])[0].text for each in inputs[:20]] == drawn[:20]
    assert Runtime.of(model).is_sampling()
    assert not Runtime.of(loaded()).is_sampling()
    seeded = loaded(temperature=4, max_tokens=3, seed=1)
    assert len({each.text for each in seeded.generate(inputs[:20])}) == 1


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"n": 2}, "request's n"),
        ({"guided_regex": "a+"}, "guided_regex"),
        ({"reasoning_effort": "low"}, "reasoning_effort"),
        ({"tools": TOOLS}, "tools, which its chat template leaves out"),
        ({"tools": TOOLS, "tool_choice": "required"}, "tool_choice"),
        ({"messages": [calling("{}"), MESSAGES[1]]}, "an earlier tool call"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}, MESSAGES[1]]}, "image"),
        ({"temperature": "hot"}, "temperature is 'hot'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_one_line(fields, named):
    with pytest.raises(seqfool.InputError, match=named) as error:
        seqfool.predict(loaded(**fields), TEXTS[0])
    assert "\n" not in str(error.value)


def test_fields_without_effect_are_taken():
    model = loaded(model="any", stream=True, n=1, user="u", top_p=0.9, temperature=0, tools=[])
    assert seqfool.predict(model, TEXTS[0])[0].output == REPLIES[0]


def test_a_model_that_samples_keeps_its_window_and_is_never_proved():
    greedy, model = loaded(), loaded(temperature=0.01)
    long = input_with(model, "the film " * 100)
    assert model.visible(long) == greedy.visible(long) != {"text": (0, len(long.text))}
    assert model.reserved == greedy.reserved
    options = {"edits": "delete", "alphabet": "letters", "max_edits": 1, "samples": 8}
    (result,) = seqfool.attack(model, "good", any_change=True, **options)
    assert result.status in ("success", "failed")


def test_special_tokens_that_mark_a_call_are_kept():
    model = loaded(WITH_TOOLS, tools=TOOLS)
    answer = model.answer("<|turn|>go")
    assert answer.text == "go"
    assert model._with_markers(answer, input_with(model, "a")).text == "<|turn|>go"
