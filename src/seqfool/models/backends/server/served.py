"""Generate replies on an OpenAI-compatible server, at /chat/completions or /completions.

The user's own request is sent as it is. Otherwise a probe finds which fields the server takes.
No `seed` or `n` is added: OpenAI promises nothing for a seed, and its newer models refuse `n`.
"""

import hashlib
import logging
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from seqfool.core.capabilities import REMOTE_NOISE
from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError, JobError, OutputTypeError
from seqfool.core.inputs import Input
from seqfool.core.request import samples
from seqfool.models.backends.server.connection import Address, Connection
from seqfool.models.backends.server.protocol import completion_in
from seqfool.models.session import Asked, RefusedError, TryAgain
from seqfool.models.uses.prompts import Completion, Generator, Prompting

log = logging.getLogger("seqfool")

PROBE = "Make up a name for a boat, and say why."
"""The probe has no one right answer, so a server that samples hardly ever repeats its reply."""
ALTERNATIVES = (20, 5, 0)
"""Servers refuse more log-probabilities than they allow, and some refuse any."""
CHAT, COMPLETION = "/chat/completions", "/completions"
ONE_AT_A_TIME = (
    "llama.cpp's replies depend on the requests beside them, so it gets one at a time. "
    "--concurrency overrides that."
)
CACHE_VARIES = (
    "llama.cpp's prompt cache can change a reply even at temperature 0. The model is then tested "
    'as one that samples, at many times the cost. To prevent that, add "cache_prompt": false to '
    "the request."
)


class Settings(NamedTuple):
    """Hold all of a request but its prompt."""

    model: str
    chat: bool
    system: str | None
    max_tokens: int
    alternatives: int = 0
    """Each step gets log-probabilities for this many tokens."""
    limit_field: str = "max_tokens"
    sets_temperature: bool = True
    sets_limit: bool = True
    avoids_cache: bool = False

    def after_refusal(self, message: str) -> "Settings | None":
        """Drop the field that a refusal names. Servers of reasoning models refuse these two."""
        if self.limit_field == "max_tokens" and re.search("max_(completion_)?tokens", message):
            if not self.sets_limit:  # A few servers insist on one.
                return self._replace(sets_limit=True)
            return self._replace(limit_field="max_completion_tokens")
        if self.sets_temperature and "temperature" in message.lower():
            return self._replace(sets_temperature=False)
        return None

    def request(self, strings: Input) -> tuple[str, dict[str, Any]]:
        body: dict[str, Any] = {"model": self.model}
        body |= {self.limit_field: self.max_tokens} if self.sets_limit else {}
        body |= {"temperature": 0} if self.sets_temperature else {}
        body |= {"cache_prompt": False} if self.avoids_cache else {}
        if not self.chat:
            wanted = {"logprobs": self.alternatives} if self.alternatives else {}
            return COMPLETION, {**body, "prompt": strings.seen(), **wanted}
        system = [{"role": "system", "content": self.system}] if self.system else []
        conversation = strings.body() or {MESSAGES: [*system, *strings.messages()]}
        wanted = {"logprobs": True, "top_logprobs": self.alternatives} if self.alternatives else {}
        return CHAT, {**body, **conversation, **wanted}


class Server(Connection):
    """Watch a server's replies for sampling, and remember what it takes."""

    has_varied = is_llama_cpp = False

    def __init__(
        self, name: str, address: Address, max_requests: int | None, concurrency: int | None
    ) -> None:
        super().__init__(name, address, max_requests, concurrency)
        self._probed: dict[tuple[Settings, bool], Settings] = {}
        self._may_slow_down = concurrency is None

    def attempt(self, request: Any) -> Any:
        reply = super().attempt(request)
        if not isinstance(reply, TryAgain) and completion_in(reply) is None:
            raise OutputTypeError(
                f"The answer from {self.address.url}{request[0]} is no completion "
                f"({self.quoted(reply or 'it is empty')}). Give the address of an "
                "OpenAI-compatible server, which usually ends in /v1."
            )
        if not self.is_llama_cpp and isinstance(reply, dict) and "timings" in reply:
            self.is_llama_cpp = True
            self._keep_repeatable(request[1])
        return reply

    def _keep_repeatable(self, body: dict[str, Any]) -> None:
        """Its rounding depends on the batch and on the cache, and tips a reply at any near-tie."""
        if samples(body) is not False:
            return
        if self._may_slow_down:
            self.concurrency = 1
            log.info("%s", ONE_AT_A_TIME)
        if not self.probes and body.get("cache_prompt") is not False:
            log.warning("%s", CACHE_VARIES)

    def compare(self, before: Any, now: Any) -> None:
        """Note if two replies differ by more than the rounding that most servers have."""
        one, other = completion_in(before), completion_in(now)
        if one is None or other is None:
            self.has_varied |= one is not other
            return
        firsts = [math.exp(max(e.steps[0].log_probs.values())) for e in (one, other) if e.steps]
        has_moved = bool(firsts) and max(firsts) - min(firsts) > REMOTE_NOISE
        self.has_varied |= has_moved or one._replace(steps=()) != other._replace(steps=())

    def completions(self, asked: Sequence[Asked], fresh: bool) -> list[Completion]:
        # The first reply shows which server this is, and so how many it may be sent at a time.
        alone = 0 if self._has_answered else 1
        replies = [*self.replies(asked[:alone], fresh), *self.replies(asked[alone:], fresh)]
        return [completion_in(each) or Completion("") for each in replies]

    def probed(self, settings: Settings, wants_log_probs: bool) -> Settings:
        """Return `settings` as the server takes them, with all the log-probabilities it gives."""
        if (settings, wants_log_probs) not in self._probed:
            self._probed[settings, wants_log_probs] = self._probe(settings, wants_log_probs)
        return self._probed[settings, wants_log_probs]

    def _probe(self, settings: Settings, wants_log_probs: bool) -> Settings:
        self.probes = 2
        for count in ALTERNATIVES if wants_log_probs else [0]:
            asked = settings._replace(alternatives=count)
            outcome = self._reply_to_the_probe(asked)
            while isinstance(outcome, str) and (changed := asked.after_refusal(outcome)):
                asked, outcome = changed, self._reply_to_the_probe(changed)
            if isinstance(outcome, Completion):
                asked = asked._replace(avoids_cache=self.is_llama_cpp)
                for _ in range(asked.sets_temperature * (1 + asked.avoids_cache)):
                    self._reply_to_the_probe(asked)
                return asked if outcome.steps else asked._replace(alternatives=0)
        remedy = "try without --system, or with --no-chat" if settings.chat else "try with --chat"
        if "token" in str(outcome):
            remedy = "lower --max-new-tokens"
        raise JobError(f"{outcome} Check that MODEL is its name there, or {remedy}.")

    def _reply_to_the_probe(self, settings: Settings) -> Completion | str:
        """Return the reply, or the message with which the server refused."""
        try:
            return self.completions([Asked(settings.request(Input.of(PROBE)))], fresh=True)[0]
        except RefusedError as refusal:
            return str(refusal)


class RemoteGenerator(Generator):
    """This is what a server and an endpoint have in common."""

    is_remote = True
    session: Connection

    @property
    def own_request(self) -> Any:
        """Return the body of `--request-file`, or None."""
        return self.use.request.given if self.use.request else None

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        own = super().configured(prompting, wants_log_probs)
        if isinstance(body := own.own_request, dict):
            counts = (body.get(name) for name in ("top_logprobs", "logprobs"))
            own.gives_log_probs = any(type(each) is int and each > 1 for each in counts)
        return own

    def measure_noise(self) -> None:
        self.session.start_job()


class ServedModel(RemoteGenerator):
    noun = "server"
    training_refusal = (
        "{name} is on a server, where seqfool cannot train it. Give its Hugging Face name or "
        "folder, without --base-url."
    )
    session: Server

    def __init__(self, name: str, session: Server) -> None:
        self.name, self.session = name, session
        self.settings = Settings(name, True, None, self.max_new_tokens)

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        own = super().configured(prompting, wants_log_probs)
        if own.own_request is not None:
            own._require_a_fitting_request()
            own.output_type = "the server's reply"
            return own
        chat = prompting.chat is not False
        # A chat model ends its own reply, after thinking for as long as it needs.
        sets_limit = not chat or prompting.max_new_tokens is not None
        wanted = Settings(
            own.name, chat, prompting.system, own.max_new_tokens, sets_limit=sets_limit
        )
        own.settings = self.session.probed(wanted, wants_log_probs)
        own.gives_log_probs = own.settings.alternatives > 0
        own.output_type = own.output_type if own.reply_limit else "the server's reply"
        return own

    @property
    def reply_limit(self) -> int | None:
        is_set = self.own_request is None and self.settings.sets_limit
        return self.max_new_tokens if is_set else None

    def _require_a_fitting_request(self) -> None:
        body = self.own_request
        if not (isinstance(body, dict) and body.keys() & {MESSAGES, "prompt"}):
            raise InputError(
                'For --base-url, the request needs "messages" or a "prompt". To post another '
                "body, give the endpoint's whole address as --url."
            )
        if body.get("model", self.name) != self.name:
            raise InputError(
                f"The request is for the model {body['model']!r:.80}, and is sent as it is. Give "
                f'that as MODEL, or take "model" out of the request to send it to {self.name}.'
            )

    def generate(self, inputs: Sequence[Input], fresh: bool = False) -> list[Completion]:
        asked = [Asked(self._request(strings), strings.sample) for strings in inputs]
        return self.session.completions(asked, fresh)

    def _request(self, strings: Input) -> tuple[str, dict[str, Any]]:
        if self.own_request is None:
            return self.settings.request(strings)
        body = {"model": self.name} | strings.body()
        return CHAT if MESSAGES in body else COMPLETION, body

    def is_sampling(self) -> bool:
        if self.own_request is None:
            return self.session.has_varied or not self.settings.sets_temperature
        # Without a temperature, every such server samples.
        return self.session.has_varied or samples(self.own_request) is not False

    def is_repeatable(self, strings: Input) -> bool:
        if not self.is_sampling():
            self.generate([strings], fresh=True)
        return not self.is_sampling()

    def fingerprint(self) -> str:
        """Leave out the address, so that a job can resume on another port."""
        asked = self.settings
        stored = ("server", asked.model, asked.chat, asked.system, asked.max_tokens)
        return hashlib.sha256(repr((*stored, asked.alternatives)).encode()).hexdigest()
