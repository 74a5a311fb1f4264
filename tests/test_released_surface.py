"""A program written against any release keeps working: the public surface only grows."""

import inspect
import json
import typing
from collections.abc import Sequence
from functools import partial

import pytest
from released import c7a5b1e, jobs, surface

import seqfool

RELEASES = {
    folder.name: json.loads((folder / "surface.json").read_text())
    for folder in (jobs.FIXTURES, c7a5b1e.FIXTURES)
}
FIRST = RELEASES[jobs.FIXTURES.name]


def in_every_release(part):
    return [(release, name) for release in RELEASES for name in RELEASES[release][part]]


def accepts(function, keyword):
    parameters = inspect.signature(function, eval_str=True).parameters
    if keyword in parameters:
        return parameters[keyword].kind is not inspect.Parameter.POSITIONAL_ONLY
    rest = next((each for each in parameters.values() if each.kind is each.VAR_KEYWORD), None)
    if rest is None:
        return False
    if typing.get_origin(rest.annotation) is typing.Unpack:
        (options,) = typing.get_args(rest.annotation)
        return keyword in options.__required_keys__ | options.__optional_keys__
    # Only a call can tell. It fails in any case, since 0 is no model, but names are checked first.
    with pytest.raises((seqfool.InputError, TypeError)) as refusal:
        function(0, "a text", **{keyword: "1"})
    return f"Unknown option {keyword!r}" not in str(refusal.value)


def test_every_name_is_still_exported():
    assert {name for _, name in in_every_release("names")} <= set(seqfool.__all__)
    assert all(callable(getattr(seqfool, name)) for name in FIRST["names"])
    assert isinstance(seqfool.__version__, str)


def test_classes_keep_their_bases():
    assert issubclass(seqfool.InputError, seqfool.SeqfoolError)
    assert issubclass(seqfool.InputError, ValueError)
    assert issubclass(seqfool.Result, seqfool.Prediction)
    assert issubclass(seqfool.Run, Sequence)
    assert tuple(seqfool.Edit("text", 1, 2, "x")) == ("text", 1, 2, "x")


@pytest.mark.parametrize(("release", "name"), in_every_release("parameters"))
def test_parameters_keep_their_names_places_and_defaults(release, name):
    function, released = getattr(seqfool, name), RELEASES[release]["parameters"][name]
    current = surface.parameters(function)
    for parameter, then in released.items():
        now = current.get(parameter)
        if then["kind"] == "KEYWORD_ONLY":
            assert accepts(function, parameter), parameter
        else:
            assert now, parameter
            assert (now["kind"], now.get("position")) == (then["kind"], then["position"]), parameter
        # A keyword that has moved into **options shows no default.
        if now and "default" in then:
            assert now.get("default") == then["default"], parameter
    required = {parameter for parameter, now in current.items() if "default" not in now}
    assert required <= released.keys()


@pytest.mark.parametrize("name", FIRST["options"])
def test_options_are_still_accepted(name):
    function = getattr(seqfool, name)
    assert [each for each in FIRST["options"][name] if not accepts(function, each)] == []
    assert not accepts(function, "no_such_option")


def test_records_keep_their_attributes_and_methods():
    for name, instance in surface.instances().items():
        assert isinstance(instance, getattr(seqfool, name))
        for attribute, is_method in FIRST["attributes"][name].items():
            assert callable(getattr(instance, attribute)) == is_method, (name, attribute)


@pytest.fixture(scope="module")
def commands():
    return surface.commands()


def still_takes(now, then):
    """Tell whether an argument or flag takes all that it took, and is no more required."""
    if now["required"] and not then["required"]:
        return False
    if then["many"] and not now["many"]:
        return False
    return now.get("takes_a_value") == then.get("takes_a_value")


@pytest.mark.parametrize(("release", "name"), in_every_release("commands"))
def test_commands_keep_their_arguments_and_flags(release, name, commands):
    now, then = commands[name], RELEASES[release]["commands"][name]
    count = len(then["arguments"])
    for pair in zip(now["arguments"][:count], then["arguments"], strict=True):
        assert still_takes(*pair)
    for flag in then["flags"]:
        assert still_takes(now["flags"][flag], then["flags"][flag]), flag
    added = [each for flag, each in now["flags"].items() if flag not in then["flags"]]
    assert not any(each["required"] for each in added + now["arguments"][count:])


def test_records_keep_their_fields(tmp_path, monkeypatch):
    monkeypatch.setattr(seqfool, "audit", partial(seqfool.audit, only="all"))  # The upgrade step.
    current = surface.records(tmp_path)
    lost = {
        (release, name): set(RELEASES[release]["fields"][name]) - surface.fields(current[name])
        for release, name in in_every_release("fields")
    }
    assert {name: paths for name, paths in lost.items() if paths} == {}
