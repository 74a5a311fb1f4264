import pytest

from seqfool.reporting.figures import Drawing, Figure


@pytest.fixture(scope="module")
def without_drawing():
    """Drawing takes most of a small job's time, so tests that read no picture go without it."""

    def blank(_figure, formats):
        return Drawing(None, "", ""), dict.fromkeys(formats, b"seqfool")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "render", blank)
        yield
