"""Retrieval under typos, in XQuAD's five languages. Each question must find its own paragraph."""

import json
from pathlib import Path
from random import Random
from typing import Any

from common import RUNS, arguments, header, rate, row

import seqfool

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LANGUAGES = ("en", "de", "es", "ru", "zh")
QUESTIONS = 50


def xquad(data: Path, language: str) -> tuple[list[dict[str, Any]], list[str]]:
    """The questions, in one random order for every language, and the paragraphs."""
    articles = json.loads((data / "xquad" / f"xquad.{language}.json").read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    by_id = {
        asked["id"]: {"text": asked["question"], "label": number}
        for number, paragraph in enumerate(paragraphs)
        for asked in paragraph["qas"]
    }
    questions = [by_id[key] for key in Random(0).sample(sorted(by_id), len(by_id))]
    return questions, [paragraph["context"] for paragraph in paragraphs]


def main() -> None:
    given = arguments(__doc__, LANGUAGES)
    count = given.rows or QUESTIONS
    header(
        "Language",
        "Rows",
        "Clean",
        "One random typo",
        "The worst typo",
        "The worst edit",
        "Three typos",
        "s / row",
    )
    for language in given.parts:
        questions, corpus = xquad(given.data, language)
        out = RUNS / f"XQuAD {language} {count}"
        audit = seqfool.audit(
            MODEL, questions[:count], corpus=corpus, language=language, out=out, only="all"
        )
        if audit["errors"]:
            raise RuntimeError(f"{audit['errors']} rows of {out} are in error.")
        rows, accuracy = audit["rows"], audit["accuracy"]
        shares = [
            audit["clean_accuracy"],
            accuracy["typos"]["1"],
            accuracy["any_edit"]["1"],
            accuracy["typos"]["3"],
        ]
        clean, *attacked = (rate(round(share * rows), rows) for share in shares)
        # A mean of several draws a row, so it is no whole number of rows.
        at_random = f"{accuracy['random_typos']['1']:.1%}"
        row(language, rows, clean, at_random, *attacked, f"{audit['seconds'] / rows:.1f}")


if __name__ == "__main__":
    main()
