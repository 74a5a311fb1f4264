"""Post the user's own request to the user's own endpoint, which may reply in any shape.

An endpoint may act on what it gets, so it is sent nothing but the job's rows and their edits.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Self

from seqfool.core.errors import InputError, JobError
from seqfool.core.inputs import Input
from seqfool.core.request import samples
from seqfool.models.backends.server.connection import Connection
from seqfool.models.backends.server.protocol import completion_in
from seqfool.models.backends.server.served import RemoteGenerator
from seqfool.models.session import Asked
from seqfool.models.uses.prompts import Completion, Prompting

NEEDS_A_REQUEST = (
    "--url needs the body to post. Give --request-file a JSON file with {text} in one of its "
    'strings, as in {"question": "{text}"}.'
)


class Endpoint(RemoteGenerator):
    noun = "endpoint"
    training_refusal = "{name} is an endpoint, which seqfool cannot train. Give the model itself."

    def __init__(self, name: str, session: Connection) -> None:
        self.name, self.session = name, session

    def configured(self, prompting: Prompting, wants_log_probs: bool) -> Self:
        if prompting.max_new_tokens is not None or prompting.chat is not None:
            raise InputError("An endpoint gets only --request-file. Put all its settings there.")
        own = super().configured(prompting, wants_log_probs)
        own.output_type = "the endpoint's reply"
        return own

    @property
    def reply_limit(self) -> None:
        return None

    def generate(self, inputs: Sequence[Input], fresh: bool = False) -> list[Completion]:
        asked = [Asked(("", strings.body()), strings.sample) for strings in inputs]
        if any(each.request[1] is None for each in asked):
            raise JobError(NEEDS_A_REQUEST)
        return list(map(self._completion, self.session.replies(asked, fresh)))

    def _completion(self, reply: Any) -> Completion:
        if isinstance(reply, str):
            return Completion(reply)
        if isinstance(reply, dict) and reply.get("error"):
            # Taken for an answer, one error for every text would look robust.
            return Completion(
                "", problem=f"{self.name} gave an error: {self.session.quoted(reply)}"
            )
        return (completion_in(reply, is_a_servers=False) or Completion(""))._replace(value=reply)

    def is_sampling(self) -> bool:
        return bool(samples(self.own_request))

    def fingerprint(self) -> str:
        """Leave out the address, so that a job can resume on another port."""
        return hashlib.sha256(repr(("endpoint", self.name)).encode()).hexdigest()
