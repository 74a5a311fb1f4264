"""SmolLM2 on llama.cpp's server, against the same model in transformers."""

import json
import shutil

import pytest

import seqfool

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = "Is this about the weather? {text} Answer Yes or No."
TEXTS = ["It rains.", "My card is lost.", "What a sunny day!"]
CHOICES = ["Yes", "No"]

pytestmark = [
    pytest.mark.hub,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="This needs llama.cpp's server."),
]


@pytest.fixture
def url(tmp_path, monkeypatch):
    from llama_server import convert, llama_server

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    # The server closes a connection after a stream, and a request that races that is sent twice.
    monkeypatch.setenv("SEQFOOL_HEADERS", "Connection: close")
    convert(NAME, path := tmp_path / "model.gguf")
    with llama_server(path) as address:
        yield address
    path.unlink()


def own_shares(tokenizer, module, text):
    """Return the share of Yes among the first tokens Yes and No, and the prompt's length."""
    messages = [{"role": "user", "content": TEMPLATE.format(text=text)}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    logits = module(ids["input_ids"]).logits[0, -1].detach()
    yes, _ = logits[tokenizer.convert_tokens_to_ids(CHOICES)].softmax(0).tolist()
    return yes, ids["input_ids"].shape[1]


def test_probabilities_streams_json_and_costs_are_those_of_the_model_itself(url):
    """One test, so that the server starts once however many workers run the tests."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    module = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    shares, lengths = zip(*(own_shares(tokenizer, module, text) for text in TEXTS), strict=True)

    # The grammar ends each reply at once, and the log-probabilities are from before it.
    body = {"messages": [{"role": "user", "content": TEMPLATE}], "temperature": 0}
    body |= {"grammar": 'root ::= "Yes" | "No"', "logprobs": True, "top_logprobs": 20}
    for stream in ({}, {"stream": True, "stream_options": {"include_usage": True}}):
        model = seqfool.load("smol", base_url=url, request_file=body | stream, choices=CHOICES)
        tops = [
            {e["answer"]: e["probability"] for e in p.top} for p in seqfool.predict(model, TEXTS)
        ]
        assert [top["Yes"] for top in tops] == pytest.approx(shares, abs=0.05)
        used = seqfool.evaluate(model, [{"text": text, "label": "Yes"} for text in TEXTS])["usage"]
        assert (used["requests"], used["prompt_tokens"], used["estimated"]) == (3, sum(lengths), 0)

    # seqfool's own request, after its probe.
    model = seqfool.load(
        "smol", base_url=url, template=TEMPLATE, choices=CHOICES, max_new_tokens=20
    )
    assert "log-probabilities" in model.output_type
    assert "gives no" not in model.output_type
    assert not model.is_sampling()

    schema = {"properties": {"weather": {"type": "boolean"}}, "required": ["weather"]}
    form = {
        "type": "json_schema",
        "json_schema": {"name": "a", "schema": schema | {"type": "object"}},
    }
    body = {
        "messages": body["messages"],
        "temperature": 0,
        "response_format": form,
        "max_tokens": 40,
    }
    endpoint = {"url": f"{url}/chat/completions", "yes": True, "request_file": body}
    (answer,) = seqfool.predict("smol", TEXTS[0], **endpoint)
    assert isinstance(json.loads(answer.output)["weather"], bool)
    (cut,) = seqfool.predict("smol", TEXTS[:1], base_url=url, request_file=body | {"max_tokens": 2})
    assert "cut off" in cut.error
    (long,) = seqfool.predict("smol", ["rain " * 3000], base_url=url, request_file=body)
    assert "refused the request (400" in long.error
