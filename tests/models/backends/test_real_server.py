"""A real OpenAI-compatible server on loopback, against the same model in its own library."""

import os
import socket
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
import torch
from task_toys import prompted
from task_toys.prompted import CHAT, PATTERN, TEXTS

import seqfool

SECONDS_TO_START = 300
NEW_TOKENS = 8


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def served(tmp_path, monkeypatch):
    """`transformers serve` with a tiny chat model: the model's name there, and the address."""
    if not all(map(find_spec, ["fastapi", "uvicorn", "transformers.cli"])):
        pytest.skip("This needs the server of transformers 5: pip install 'transformers[serving]'.")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    folder, log = tmp_path / "model", tmp_path / "server.log"
    for part in prompted.chat_llama():
        part.save_pretrained(folder)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(folder)]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server,
    ):
        try:
            deadline = time.monotonic() + SECONDS_TO_START
            while not is_listening(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield str(folder), f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def own_reply(text):
    return prompted.chat_reply({}, text, NEW_TOKENS)


def own_completion(text):
    module, tokenizer = prompted.chat_llama()
    ids = torch.tensor([tokenizer.encode(text)])
    written = module.generate(ids, do_sample=False, max_new_tokens=NEW_TOKENS, pad_token_id=0)
    return tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True).strip()


def test_answers_breaks_and_proofs_are_those_of_the_model_itself(served):
    """One test, so that the server starts once however many workers run the tests."""
    name, url = served
    server = {"base_url": url, "max_new_tokens": NEW_TOKENS}

    replies = seqfool.predict(name, TEXTS, **server, **CHAT)
    assert [each.output for each in replies] == list(map(own_reply, TEXTS))
    completions = seqfool.predict(name, TEXTS[1:], **server, chat=False)
    assert [each.output for each in completions] == list(map(own_completion, TEXTS[1:]))

    text = TEXTS[0]
    (result,) = seqfool.attack(name, text, **server, **CHAT, choices=prompted.REPLIES)
    assert (result.status, result.output) == ("success", own_reply(text))
    assert not own_reply(result.adversarial).startswith(result.output)

    model, statuses = seqfool.load(name, **server, **CHAT, answer_pattern=PATTERN), set()
    for at in range(len(text)):
        (result,) = seqfool.attack(model, text, method="exhaustive", edits="delete", position=at)
        answer = prompted.picked(own_reply(text[:at] + text[at + 1 :]))
        assert result.status == ("robust" if answer == "good" else "success")
        statuses.add(result.status)
    assert statuses == {"robust", "success"}
