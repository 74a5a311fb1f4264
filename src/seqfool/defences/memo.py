"""What the model behind a defence has answered. Most typos are mended into a few strings."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.ratings import Ratings
from seqfool.core.replies import Answer, Reply

MOST_CHARACTERS = 20_000_000
CHARACTERS_OF_AN_ENTRY = 500

Found = TypeVar("Found")
Question = tuple[Input, Answer | None]


class Memo:
    """It runs each distinct input of a call once. Within `kept`, that holds across calls too."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: dict[Hashable, Any] | None = None
        self._size = 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        if self._known is not None:
            yield
            return
        self._known, self._size = {}, 0
        try:
            yield
        finally:
            self._known = None

    def replies(self, inputs: Sequence[Input]) -> list[Reply]:
        questions = [(strings, None) for strings in inputs]
        return self._answered(questions, lambda new: self._model.replies([s for s, _ in new]))

    def rate(self, inputs: Sequence[Input], answers: Sequence[Answer]) -> list[Ratings]:
        """A row for each input."""

        def run(new: list[Question]) -> list[Ratings]:
            assert self._model.scores  # Or the wrapper has none either, and nothing calls this.
            ratings = self._model.scores.rate([s for s, _ in new], [a for _, a in new if a])
            return [Ratings(*row) for row in zip(*ratings, strict=True)]

        return self._answered(list(zip(inputs, answers, strict=True)), run)

    def _answered(
        self, questions: Sequence[Question], run: Callable[[list[Question]], list[Found]]
    ) -> list[Found]:
        if self._known and self._size > MOST_CHARACTERS:
            self._known, self._size = {}, 0
        known = {} if self._known is None else self._known
        if new := [each for each in dict.fromkeys(questions) if each not in known]:
            known.update(zip(new, run(new), strict=True))
            self._size += sum(strings.length() + CHARACTERS_OF_AN_ENTRY for strings, _ in new)
        return [known[each] for each in questions]
