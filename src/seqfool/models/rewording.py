"""Run the models behind `paraphrase` and `synonym`: a generator, a masked model and the check.

They run on the CPU, and each answer is kept, since a row's edits are listed more than once. One
that fails raises a JobError, so that the job stops and no row is blamed.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from itertools import compress

from seqfool.core.errors import InputError, JobError, NoAnswerError, SeqfoolError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Span
from seqfool.edits.rewording import Paraphrase
from seqfool.metrics.reply_rules import words_of
from seqfool.models import meaning
from seqfool.models.backends.server import chat_client
from seqfool.models.loading import load
from seqfool.models.uses.prompts import Prompting
from seqfool.options.judging import SERVER

log = logging.getLogger("seqfool")

KEY_VARIABLE = "SEQFOOL_PARAPHRASER_KEY"
FITTING_WORDS = 8
SENTENCES_KEPT = 4096
LONGEST_REPLY = 96
SYSTEM = "You rewrite text. Reply with only the rewritten text."
PROMPTS = (
    'Write a {noun} that has the same meaning as "{sentence}"',
    'Edit this text, replacing a few words with synonyms: "{sentence}"',
    'Rephrase this {noun} more formally: "{sentence}"',
)
"""Each gives one rewording. They are decoded greedily, so that every run gets the same ones."""
_QUESTION = re.compile(r"\?\W*$|^(?:how|what|when|where|which|who|why)\b", re.IGNORECASE)
_QUOTED = re.compile('["\u201c]([^"\u201c\u201d]+)["\u201d]')
_verdicts: dict[meaning.Pair, bool] = {}


@contextmanager
def _stopping_the_job(what: str) -> Iterator[None]:
    try:
        yield
    except JobError:
        raise
    except SeqfoolError as error:
        raise JobError(f"{what} failed. {error}") from error


@cache
def can_check() -> bool:
    """Tell whether the models of the check load. If they do not, warn once."""
    try:
        meaning.load_models("cpu")
    except InputError as error:
        log.warning(
            "WordNet's synonyms go unchecked, so many will change the meaning. %s "
            "--synonyms wordnet-unchecked does without the check.",
            str(error).partition("\n")[0],
        )
        return False
    return True


def passing(original: str, drafts: Sequence[str]) -> list[str]:
    with _stopping_the_job("The check of the meaning"):
        pairs = [(original, draft) for draft in drafts]
        return list(compress(drafts, meaning.checked(pairs, "cpu", _verdicts)))


@lru_cache(SENTENCES_KEPT)
def fitting(sentence: str, *places: Span) -> list[set[str]]:
    """Return the words that fit each place best, in lower case.

    The model reads the whole sentence before the masked one, so that it favours words of the same
    sense, as in Qiang et al. 2020.
    """
    shift = len(sentence) + 1
    later = [(start + shift, end + shift) for start, end in places]
    with _stopping_the_job("The masked model of --edits synonym"):
        found = meaning.masked_model("cpu").fill(f"{sentence} {sentence}", later, FITTING_WORDS)
    return [set(map(str.lower, words)) for words in found]


def reworded(kind: Paraphrase, sentence: str) -> list[str]:
    return _reworded(kind.generator, kind.url, sentence)


@lru_cache(SENTENCES_KEPT)
def _reworded(name: str, url: str | None, sentence: str) -> list[str]:
    prompts = [Input.of(prompt) for prompt in prompts_for(sentence)]
    with _stopping_the_job("--paraphraser"):
        return drafts_in(sentence, list(_replies(_generator(name, url), prompts)))


def prompts_for(sentence: str) -> list[str]:
    # A small model answers a question unless it is asked for another one.
    noun = "question" if _QUESTION.search(sentence) else "sentence"
    return [prompt.format(noun=noun, sentence=sentence) for prompt in PROMPTS]


def drafts_in(sentence: str, replies: Sequence[str]) -> list[str]:
    drafts = (_written_like(sentence, reply) for reply in replies)
    return [
        each for each in dict.fromkeys(drafts) if words_of(each) not in ([], words_of(sentence))
    ]


@lru_cache(maxsize=1)
def _generator(name: str, url: str | None) -> Model:
    if url is None:
        loaded = partial(load, name, device="cpu", template="{text}", max_new_tokens=LONGEST_REPLY)
        with suppress(InputError):  # Only a chat model takes a system message.
            return loaded(system=SYSTEM)
        return loaded()
    client = chat_client(name.removeprefix(SERVER), url, KEY_VARIABLE, "--paraphraser-url")
    return client.configured(Prompting(system=SYSTEM), wants_log_probs=False)


def _replies(generator: Model, prompts: Sequence[Input]) -> Iterator[str]:
    """Yield the replies, but for any that is cut off or empty."""
    try:
        yield from [reply.output for reply in generator.predict(prompts)]
    except NoAnswerError:
        for prompt in prompts:
            with suppress(NoAnswerError):
                yield generator.predict([prompt])[0].output


def _written_like(sentence: str, reply: str) -> str:
    """Take the rewording out of a reply, and give it the original's capitals and full stop.

    Otherwise a break that only the letter case causes would be blamed on the wording.
    """
    quoted = [] if _QUOTED.search(sentence) else _QUOTED.findall(reply)
    lines = [line for line in reply.splitlines() if line.strip() and not line.endswith(":")]
    draft = next(iter([*quoted, *lines]), "").strip()
    if sentence.islower():
        draft = draft.lower()
    return draft.rstrip(".!?") if sentence[-1].isalnum() else draft
