"""The jobs of tests/fixtures/replies-format-1, which a cap stopped. Never edit them."""

import seqfool

TEXT = "what a waste of an evening that was"
SWEEP = {"method": "exhaustive", "edits": "delete", "alphabet": "letters", "figures": False}
REQUEST = {"messages": [{"role": "user", "content": "{text}"}], "temperature": 0}
ASKED = []


def assistant(messages: list[dict]):
    ASKED.append(text := messages[-1]["content"])
    return f"It takes {10 if text.endswith('was') else 90} days.", ["refunds.md"]


def of_a_function(out, **options):
    return seqfool.attack(assistant, [TEXT], out=out, **SWEEP, **options)


def of_a_server(out, **options):
    return seqfool.attack("tiny", [TEXT], request_file=REQUEST, out=out, **SWEEP, **options)
