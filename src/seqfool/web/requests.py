"""What the page may ask for. A model, a defence or a kind of edit is only picked from a list."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

LONGEST_TEXT = 5000
LONGEST_LESSON = 200
MOST_FINDS = 500

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Index = Annotated[int, Field(ge=0)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Row(Strict):
    text: Text
    pair: Text | None = None
    columns: dict[str, JsonValue] = {}
    label: Any = None
    """Only where it says what the goal is about, as a query's document does."""


class Settings(Strict):
    """The first entry of each list is what the command was given."""

    model: Index = 0
    defence: Index | None = None
    edits: Index = 0
    effort: Literal["low", "medium", "high", "max"] | None = None
    max_edits: Annotated[int, Field(ge=1, le=1000)] | None = None
    target: Annotated[str, Field(min_length=1, max_length=200)] | None = None


class AboutARow(Strict):
    row: Row
    settings: Settings = Settings()


class AboutAPlace(AboutARow):
    field: str
    start: Index
    end: Index


class Saving(Strict):
    finds: Annotated[list[str], Field(min_length=1, max_length=MOST_FINDS)]


class Lesson(Strict):
    text: Annotated[str, Field(max_length=LONGEST_LESSON)]
    offset: Index
