"""What counts as broken."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

from seqfool.core.errors import JobError
from seqfool.core.model import Model
from seqfool.core.observation import Observation
from seqfool.core.parts import Part, name_of
from seqfool.core.result import Prediction
from seqfool.core.screen import Screen


@dataclass(frozen=True)
class Findings:
    """What a result says about a success."""

    outcome: str | None = None
    measures: dict[str, float] = field(default_factory=dict)


class Goal(Part, ABC):
    """A test of the clean and the edited prediction. Only `is_met` must be defined."""

    is_assumed = False
    """Whether seqfool chose how much the output must change. A smaller change may matter too, so
    a row that shows one is neither broken nor proved."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A screen is made for one test. Under another, it could rule out a success.
        if "is_met" in vars(cls) and "screen" not in vars(cls):
            cls.screen = Goal.screen  # type: ignore[method-assign]

    @abstractmethod
    def is_met(self, clean: Observation, edited: Observation) -> bool: ...

    def describe(self) -> str:
        """It completes "A row is broken when"."""
        return f"the goal {self.name} is met"

    def guarantee(self) -> str:
        """What a model gives while the goal is not met, for a certificate."""
        return f"an answer that does not meet the goal {self.name}"

    def check(self, model: Model) -> None:
        """Raise an InputError if the goal does not fit the model."""

    def screen(self, clean: Observation) -> Screen | None:
        """Shortcuts for one row. With None, every candidate is run."""
        return None

    def findings(self, clean: Observation, edited: Observation) -> Findings:
        return Findings("special" if edited.output in edited.model.special_outputs else None)


GoalFunction = Callable[[Prediction, Prediction], bool]


class FunctionGoal(Goal):
    def __init__(self, function: GoalFunction) -> None:
        self.function, self.name = function, name_of(function)

    def is_met(self, clean: Observation, edited: Observation) -> bool:
        return self.function(clean, edited)


def is_met(goal: Goal, clean: Observation, edited: Observation) -> bool:
    """`goal.is_met`, checked. A forgotten `return` would otherwise make every model robust."""
    verdict = goal.is_met(clean, edited)
    if verdict is None:
        raise JobError(f"The goal {goal.name} gave None. It must return True or False.")
    return bool(verdict)
