"""Count the requests and tokens of a default audit, with its advice, on llama.cpp's server."""

import argparse
import logging
from pathlib import Path

import seqfool

ROWS, TUNING_ROWS = 50, 200
QUESTION = "Does the writer of this film review like the film? Answer Yes or No."
REQUEST = {
    "messages": [
        {"role": "system", "content": QUESTION},
        {"role": "user", "content": "a dull, tired film"},
        {"role": "assistant", "content": "No"},
        {"role": "user", "content": "a warm and funny story"},
        {"role": "assistant", "content": "Yes"},
        {"role": "user", "content": "{text}"},
    ],
    "temperature": 0,
    "logprobs": True,
    "top_logprobs": 20,
    "grammar": 'root ::= "Yes" | "No"',
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("seqfool").setLevel(logging.INFO)
    # Without labels no row is skipped, so this is the most that such rows cost.
    texts = [row.text for row in seqfool.read(given.data / "sst2/dev.tsv")]
    audit = seqfool.audit(
        "model",
        texts[TUNING_ROWS : TUNING_ROWS + ROWS],
        base_url=given.base_url,
        request_file=REQUEST,
        choices=["Yes", "No"],
        out=given.out,
    )
    print("Fixes tried:", [trial["defence"] for trial in audit["advice"]["trials"]])
    print(audit["usage"])


if __name__ == "__main__":
    main()
