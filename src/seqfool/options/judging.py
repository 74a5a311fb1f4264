"""These options say what decides whether a written output has changed. See docs/replies.md."""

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
JudgeUrl = Annotated[
    str | None, Option("The OpenAI-compatible server of --reply-judge server:NAME.", "URL")
]


@section(REPLIES)
class JudgeOptions(TypedDict, total=False):
    reply_judge: JudgeName
    reply_judge_url: JudgeUrl
    strict_judge: Annotated[
        bool, Option("A reply that the judge is unsure of is broken, as it is for any gate.")
    ]
    chrf_only: Annotated[bool, Option("Go by chrF alone, even if a number or a negation changes.")]
