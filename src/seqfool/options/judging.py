"""These options say what decides whether a written output has changed."""

from typing import Annotated, TypedDict

from seqfool.options.declaring import NameOrPath, Option, section

REPLIES = "Free replies"
NLI, RULES, SERVER = "nli", "rules", "server:"
"""`--reply-judge` takes the first two as they are, and the last before a model's name."""

JudgeName = Annotated[
    NameOrPath | None,
    Option(
        "What decides, after the rules, if a reply's meaning changed: nli, another NLI model, "
        "server:NAME, or rules for nothing more. Default: nli; any change for certify.",
        "JUDGE",
    ),
]
"""The rules go first, and find another number, name, date, negation or refusal. A judge can miss,
so a row on which a reply changed is never proved.

- `nli` is `cross-encoder/nli-deberta-v3-xsmall`. It needs the `hf` extra and English, and is a
  download of 280 MB.
- Another NLI model is given by its name or folder.
- `server:NAME` is a model at `--reply-judge-url`.
- `rules` calls every pair that they leave open unsure.
"""
JudgeUrl = Annotated[
    str | None, Option("The OpenAI-compatible server of --reply-judge server:NAME.", "URL")
]
"""Its key goes in the variable `SEQFOOL_JUDGE_KEY`. A pair takes one request, up to 10,000 a job.
The address is not stored, so give it again to resume.
"""


@section(REPLIES)
class JudgeOptions(TypedDict, total=False):
    reply_judge: JudgeName
    reply_judge_url: JudgeUrl
    strict_judge: Annotated[
        bool, Option("A reply that the judge is unsure of is broken, as it is for any gate.")
    ]
    """Make a baseline with it if later audits will have a gate, since both need the same judge."""
    chrf_only: Annotated[bool, Option("Go by chrF alone, even if a number or a negation changes.")]
