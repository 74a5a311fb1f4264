"""Asking a server about many prompts: a few at a time, each once, and watching for randomness."""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from seqfool.core.errors import JobError, ReadingError
from seqfool.core.model import REMOTE_NOISE
from seqfool.models.server.connection import Connection, RefusedError
from seqfool.models.server.protocol import Completion, Settings

log = logging.getLogger("seqfool")

PROBE = "Make up a name for a boat, and say why."
"""It has no one right answer, so a server that samples hardly ever repeats its reply."""
ALTERNATIVES = (20, 5, 0)
"""Servers refuse more log-probabilities than they allow, and some refuse any."""
VARIES = (
    "The server gave different answers to the same request. No row is proved robust, and a break "
    "may be chance. Turn off its sampling, or try --concurrency 1."
)
SAMPLES = (
    "The server refuses temperature 0, so it may sample. No row is proved robust, and a break may "
    "be chance."
)

Outcome = Completion | str
"""A string is the message with which the server refused the prompt."""


class Session:
    """Every use of one loaded model shares it, and so its cap."""

    def __init__(self, connection: Connection, concurrency: int) -> None:
        self.connection, self.concurrency = connection, concurrency
        self.has_varied = False
        self._known: dict[tuple[Settings, str], Outcome] = {}
        self._probed: dict[tuple[Settings, bool], Settings] = {}

    def forget(self) -> None:
        self._known = {}

    def probed(self, settings: Settings, wants_log_probs: bool) -> Settings:
        """`settings` as the server takes them, with all the log-probabilities that it gives."""
        if (settings, wants_log_probs) not in self._probed:
            self._probed[settings, wants_log_probs] = self._probe(settings, wants_log_probs)
        return self._probed[settings, wants_log_probs]

    def _probe(self, settings: Settings, wants_log_probs: bool) -> Settings:
        for count in ALTERNATIVES if wants_log_probs else [0]:
            asked = settings._replace(alternatives=count)
            outcome = self._send(asked, PROBE)
            while isinstance(outcome, str) and (changed := asked.after_refusal(outcome)):
                asked, outcome = changed, self._send(changed, PROBE)
            if isinstance(outcome, Completion):
                if asked.sets_temperature:
                    self._send(asked, PROBE)
                else:
                    log.warning("%s", SAMPLES)
                return asked if outcome.steps else asked._replace(alternatives=0)
        remedy = "try without --system, or with --no-chat" if settings.chat else "try with --chat"
        if "token" in str(outcome):
            remedy = "lower --max-new-tokens"
        raise JobError(f"{outcome} Check that MODEL is its name there, or {remedy}.")

    def completions(self, settings: Settings, prompts: Sequence[str]) -> list[Completion]:
        """Only prompts that have not been sent before are paid for."""
        new = [each for each in dict.fromkeys(prompts) if (settings, each) not in self._known]
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            requests = [pool.submit(self._send, settings, prompt) for prompt in new]
            wait(requests, return_when=FIRST_EXCEPTION)
        finally:
            pool.shutdown(cancel_futures=True)
        errors = [
            error for each in requests if not each.cancelled() and (error := each.exception())
        ]
        if errors:
            raise max(errors, key=lambda error: isinstance(error, JobError))
        return [_completion(self._known[settings, prompt]) for prompt in prompts]

    def fresh_completion(self, settings: Settings, prompt: str) -> Completion:
        """Always a real request."""
        return _completion(self._send(settings, prompt))

    def is_repeatable(self, settings: Settings, prompt: str) -> bool:
        if self.has_varied or not settings.sets_temperature:
            return False
        self._send(settings, prompt)
        return not self.has_varied

    def _send(self, settings: Settings, prompt: str) -> Outcome:
        outcome: Outcome
        try:
            outcome = self._read(
                settings, self.connection.post(settings.path, settings.body(prompt))
            )
        except RefusedError as refusal:
            outcome = str(refusal)
        before = self._known.get((settings, prompt), outcome)
        self._known[settings, prompt] = outcome
        if not self.has_varied and _differ(before, outcome):
            self.has_varied = True
            log.warning("%s", VARIES)
        return outcome

    def _read(self, settings: Settings, answer: object) -> Completion:
        completion = settings.completion_in(answer)
        if completion is None:
            raise ReadingError(
                f"The answer from {self.connection.url}{settings.path} is no completion "
                f"({self.connection.quoted(answer or 'it is empty or malformed')}). Give the "
                "address of an OpenAI-compatible server, which usually ends in /v1."
            )
        if completion.finish_reason in ("abort", "error"):
            raise self.connection.outage("broke off its reply")
        return completion


def _completion(outcome: Outcome) -> Completion:
    if isinstance(outcome, str):
        raise RefusedError(outcome)
    return outcome


def _differ(one: Outcome, other: Outcome) -> bool:
    """Rounding moves the probabilities of most servers a little, which alone is no difference."""
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is not type(other)
    firsts = [math.exp(max(e.steps[0].log_probs.values())) for e in (one, other) if e.steps]
    has_moved = bool(firsts) and max(firsts) - min(firsts) > REMOTE_NOISE
    return (one.thinking, one.text) != (other.thinking, other.text) or has_moved
