"""A model on a server, whose answer is its reply."""

import hashlib
from abc import abstractmethod
from collections.abc import Hashable, Sequence

from seqfool.core.errors import NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Reply
from seqfool.models.server.protocol import Completion, Settings
from seqfool.models.server.session import VARIES, Session
from seqfool.tasks.reply import FreeReply


class ServedModel(Model):
    is_remote = True
    depends_on_columns = True
    default_field = "text"

    def __init__(self, session: Session, request: Settings) -> None:
        self.session, self.request, self.name = session, request, request.model

    @abstractmethod
    def reply_from(self, completion: Completion, strings: Input) -> Reply: ...

    def completions(self, inputs: Sequence[Input]) -> list[Completion]:
        return self.session.completions(self.request, [strings.seen() for strings in inputs])

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self.reply_from, self.completions(inputs), inputs))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self.reply_from(self.session.fresh_completion(self.request, strings.seen()), strings)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return [(strings.seen(), strings.choices) for strings in inputs]

    def is_repeatable(self, strings: Input) -> bool:
        return self.session.is_repeatable(self.request, strings.seen())

    def measure_noise(self) -> None:
        """Since the last job, the server may have been given another model of the same name."""
        self.session.forget()

    def remarks(self, strings: Input) -> list[str]:
        return [VARIES] if self.session.has_varied else []

    def fingerprint(self) -> str:
        """Without the address, so that a job can resume on another port."""
        return hashlib.sha256(repr(("server", *self.request)).encode()).hexdigest()

    def why_untrainable(self) -> str:
        return (
            f"{self.name} is on a server, where seqfool cannot train it. Give its Hugging Face "
            "name or folder, without --base-url."
        )


class ServedReplies(ServedModel):
    task = FreeReply()

    def __init__(self, session: Session, request: Settings) -> None:
        super().__init__(session, request)
        self.reading = f"the server's reply, of up to {request.max_tokens} tokens"

    def reply_from(self, completion: Completion, strings: Input) -> Reply:
        if not completion.text.strip():
            # Otherwise a model that never gets to its answer would look robust.
            raise NoAnswerError(
                f"{self.name} gave an empty reply. If it thinks before it answers, raise "
                "--max-new-tokens."
            )
        return Reply(Answer(completion.text.strip(), ()))
