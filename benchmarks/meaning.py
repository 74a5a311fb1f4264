"""How often breaks keep the meaning, and how often `same_meaning` is right.

The paraphrases are the default generator's, with its prompts. They are written in batches and in
bfloat16, which is several times quicker, and kept in build/runs.

A language model read each break, and meaning_labels.tsv has its verdicts. A break that has none is
printed, to be read and added. The file names only the changed words, and no whole text.
"""

import csv
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers
from common import DISTILBERT, RUNS, arguments, header, rate, remembered, row, sst2_rows
from defences import banking_rows, router

import seqfool
from seqfool.core.utils import in_batches
from seqfool.edits.rewording import FEWEST_WORDS, MOST_WORDS, sentence_spans
from seqfool.models import rewording
from seqfool.options.rewrites import DEFAULT_PARAPHRASER
from seqfool.reporting.wording import changed_words

LABELS = Path(__file__).with_name("meaning_labels.tsv")
ROWS_A_CALL, PROMPTS_A_BATCH = 20, 36
SENTIMENTS = {"0": "NEGATIVE", "1": "POSITIVE"}
BREAKS_READ = {
    "default": {"DistilBERT": 50, "Router": 50},
    "synonym": {"Router, least sure": 25, "DistilBERT, least sure": 6},
    "paraphrase": {"Router, least sure": 19},
}


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def model_and_rows(name: str, data: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Nothing was tuned on these rows. Where breaks are rare, the least sure come first."""
    if name.startswith("DistilBERT"):
        model, rows = seqfool.load(DISTILBERT), sst2_rows(data)[100 * (name == "DistilBERT") :]
    else:
        model, rows = seqfool.load(router(data)), banking_rows(data, "test")
        rows = Random(0).sample(rows, len(rows))
    if name.endswith("least sure"):
        said = seqfool.predict(model, [each["text"] for each in rows])
        leads = [each.top[0]["probability"] - each.top[1]["probability"] for each in said]
        truths = (SENTIMENTS.get(str(each["label"]), each["label"]) for each in rows)
        right = (number for number, truth in enumerate(truths) if said[number].output == truth)
        rows = [rows[number] for number in sorted(right, key=leads.__getitem__)]
    return model, rows


@cache
def generator() -> tuple[Any, Any]:
    name = DEFAULT_PARAPHRASER
    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    return transformers.AutoTokenizer.from_pretrained(name, padding_side="left"), module


def paraphrases(rows: Sequence[Any]) -> dict[str, list[str]]:
    tokenizer, module = generator()
    sentences = {each["text"][a:b] for each in rows for a, b in sentence_spans(each["text"])}
    replies: dict[str, list[str]] = {
        each: [] for each in sentences if FEWEST_WORDS <= len(each.split()) <= MOST_WORDS
    }
    by_length = sorted(replies, key=lambda each: (len(each), each))
    asked = [(each, prompt) for each in by_length for prompt in rewording.prompts_for(each)]
    system = {"role": "system", "content": rewording.SYSTEM}
    for batch in in_batches(asked, PROMPTS_A_BATCH):
        chats = [[system, {"role": "user", "content": prompt}] for _, prompt in batch]
        settings = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"}
        ids = tokenizer.apply_chat_template(chats, return_dict=True, **settings)
        # A reply that is far longer than its sentence would fail the check.
        longest = 12 + 3 * len(tokenizer.encode(batch[-1][0])) // 2
        written = module.generate(**ids, max_new_tokens=longest, do_sample=False)
        for (sentence, _), reply in zip(
            batch, written[:, ids["input_ids"].shape[1] :], strict=True
        ):
            if tokenizer.eos_token_id in reply:
                replies[sentence].append(tokenizer.decode(reply, skip_special_tokens=True))
    return {sentence: rewording.drafts_in(sentence, own) for sentence, own in replies.items()}


def results(part: str, name: str, data: Path) -> Iterator[seqfool.Result]:
    model, rows = model_and_rows(name, data)
    for number, some in enumerate(in_batches(rows, ROWS_A_CALL)):
        options: dict[str, Any] = {} if part == "default" else {"edits": part}
        if part == "paraphrase":
            RUNS.mkdir(parents=True, exist_ok=True)
            title = f"Paraphrases for {name} {number}"
            options["paraphrases"] = remembered(RUNS, title, partial(paraphrases, some))
        yield from seqfool.attack(model, some, **options)


def breaks(part: str, name: str, wanted: int, data: Path) -> None:
    labels = {tuple(each.values())[:-1]: each["keeps_meaning"] for each in table(LABELS)}
    tried = found = kept = 0
    for number, result in enumerate(results(part, name, data)):
        tried += result.status != "skipped"
        if result.status == "success":
            key = (part, name, str(number), "; ".join(changed_words(result)))
            found, kept = found + 1, kept + (labels.get(key) == "yes")
            if key not in labels:
                print("Unread:", *key, " ".join(result.adversarial.split()), sep="\t", flush=True)
        if found == wanted:
            break
    row(f"`{part}`", name, f"{found} of {tried}", f"{kept} of {found}", rate(kept, found))


def check(data: Path, count: int | None) -> None:
    rows = table(data / "queries/rewordings.tsv")[:count]
    truth = [each["keeps_meaning"] == "True" for each in rows]
    said = seqfool.same_meaning(*([each[name] for each in rows] for name in ("text", "rewording")))
    both = sum(map(min, truth, said))
    header("Rewordings", "Keep the meaning", "Pass", "Precision", "Recall")
    row(len(rows), sum(truth), sum(said), rate(both, sum(said)), rate(both, sum(truth)))


def main() -> None:
    given = arguments(__doc__, ["check", *BREAKS_READ])
    if "check" in given.parts:
        check(given.data, given.rows)
    if parts := [part for part in BREAKS_READ if part in given.parts]:
        header("Edits", "Model", "Rows broken", "Keep the meaning", "Share")
    for part in parts:
        for name, wanted in BREAKS_READ[part].items():
            breaks(part, name, given.rows or wanted, given.data)


if __name__ == "__main__":
    main()
