"""What a function takes is read from its code, before any call and without running any of it."""

import pytest
from unannotated import TAKING, TAKING_PAIRS, many, one

import seqfool
from seqfool.models.backends.function.arguments import argument_of


@pytest.mark.parametrize(
    ("function", "pairs", "takes"),
    [
        pytest.param(function, pairs, takes, id=f"{takes} {'of pairs ' * pairs}{number}")
        for pairs, table in enumerate((TAKING, TAKING_PAIRS))
        for takes, functions in table.items()
        for number, function in enumerate(functions)
    ],
)
def test_the_argument_is_followed_through_the_code(function, pairs, takes):
    if takes == "unclear":
        with pytest.raises(seqfool.InputError, match=r"\(--takes \w+\) or .* or annotate it\.$"):
            seqfool.from_function(function)
    else:
        found = argument_of(function, None, None, bool(pairs))
        assert found.kind + "s" * found.batched == takes


@pytest.mark.parametrize(("inner", "kind"), [(one, str), (many, list)])
def test_a_function_without_source_that_only_passes_its_argument_on_gets_one_type(inner, kind):
    seen, names = [], {"inner": inner}
    exec("def f(x):\n    seen.append(x)\n    return inner(x)", names := names | {"seen": seen})
    assert [each.output for each in seqfool.predict(names["f"], ["good", "a"])] == ["yes", "no"]
    assert set(map(type, seen)) == {kind}


class Opaque:
    """It hides the function behind a property, so only a name can say what that takes."""

    def __init__(self, function):
        self.given, self._function = set(), function

    @property
    def ask(self):
        return lambda given: self.given.add(type(given)) or self._function(given)


@pytest.mark.parametrize(
    ("hidden", "problem"),
    [
        (lambda texts: texts.copy(), "failed on every test sentence"),
        (lambda texts: [0.5 for _ in texts], "an answer for each character"),
    ],
)
def test_a_list_function_that_is_named_for_one_text_is_refused_and_not_tried_again(hidden, problem):
    service = Opaque(hidden)
    with pytest.raises(seqfool.InputError, match=f"{problem}.*--takes texts.*annotate"):
        seqfool.predict(lambda text: service.ask(text), "good")  # noqa: PLW0108
    assert service.given == {str}


@pytest.mark.parametrize("options", [{}, {"max_requests": 99}])
@pytest.mark.parametrize(
    ("hidden", "problem"),
    [
        (one, "failed on every test sentence"),
        (lambda text: [0.5, float("good" in text)], "gave 2 answers for 1"),
        (lambda text: ["good" in text], "gave 1 answers for 2"),
    ],
)
def test_a_text_function_that_is_named_for_a_list_is_refused_and_not_tried_again(
    hidden, problem, options
):
    service = Opaque(hidden)
    with pytest.raises(seqfool.InputError, match=rf"{problem}.*--takes text\).*annotate"):
        seqfool.predict(lambda texts: service.ask(texts), ["good", "a"], **options)  # noqa: PLW0108
    assert service.given == {list}


@pytest.mark.parametrize(
    "function",
    [lambda dialogue: "refund" in dialogue, lambda lyrics: iter([0.5, lyrics.count("love")])],
)
def test_a_function_of_one_text_that_is_not_read_so_is_told_the_remedy(function):
    with pytest.raises(seqfool.InputError, match=r"one text \(--takes text\)"):
        seqfool.predict(function, "good")


def test_a_function_of_a_message_and_a_history_is_told_to_take_one_argument():
    def respond(message, history):
        return [*history, message]

    with pytest.raises(seqfool.InputError, match=r"'history'.*Wrap it in a function of one"):
        seqfool.predict(respond, "good")
