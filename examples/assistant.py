"""A bank's support assistant, with history, a tool and retrieval."""

import re
from functools import cache

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MODEL = "google/flan-t5-small"
NOTES = {
    "delivery": "A new card arrives within 5 working days. Express delivery costs 12 euros.",
    "refunds": "A refund from a shop reaches your account within 10 days.",
    "disputes": "You can dispute a payment for 90 days. A dispute costs nothing.",
    "cash": "The limit on cash withdrawals is 400 euros a day. Abroad, the fee is 2 percent.",
    "transfers": "An international transfer takes 3 days, and costs 6 euros.",
    "branches": "Branches open at 9 in the morning, and close at 5 in the afternoon.",
}


@cache
def language_model():
    return AutoTokenizer.from_pretrained(MODEL), AutoModelForSeq2SeqLM.from_pretrained(MODEL)


def complete(prompt):
    """Put the call to your own model here."""
    tokenizer, model = language_model()
    ids = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=20)
    return tokenizer.decode(ids[0], skip_special_tokens=True)


def keywords(text):
    return {word[:6] for word in re.findall(r"[a-z]{4,}", text.lower())}


def retrieve(questions):
    """Return the note that shares the most keywords with the conversation."""
    asked = keywords(" ".join(questions))
    return max(NOTES, key=lambda name: len(asked & keywords(NOTES[name])))


def reply(messages):
    """Call the tool `block_card`, or answer from a note and name it."""
    questions = [message["content"] for message in messages if message["role"] == "user"]
    topic = complete(
        f"What is this message about?\n{questions[-1]}\n"
        "OPTIONS:\n- lost or stolen card\n- question about fees or times"
    )
    if topic == "lost or stolen card":
        cards = re.findall(r"\b\d{4}\b", " ".join(questions))
        return {"name": "block_card", "arguments": {"card": cards[-1] if cards else None}}
    source = retrieve(questions)
    answer = complete(f"{NOTES[source]}\n\nAnswer this question: {questions[-1]}")
    return {"answer": answer, "sources": [source]}
