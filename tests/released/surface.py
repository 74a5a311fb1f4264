"""Descriptions of the public surface of whichever seqfool is imported."""

import csv
import inspect
import io
import json
from contextlib import redirect_stdout, suppress

import typer

import seqfool
from released import jobs, models
from seqfool.cli import app, main

RECORD_CLASSES = ("Edit", "Prediction", "Result")


def parameters(function):
    """Each named parameter's kind, default, and position if it has one."""
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            continue
        found[each.name] = {"kind": each.kind.name}
        if each.kind is not each.KEYWORD_ONLY:
            found[each.name]["position"] = position
        if each.default is not each.empty:
            found[each.name]["default"] = repr(each.default)
    return found


def instances():
    run = seqfool.attack(models.mood, "good ox")
    (prediction,) = seqfool.predict(models.mood, "good ox")
    return {"Run": run, "Result": run[0], "Edit": run[0].edits[0], "Prediction": prediction}


def commands():
    group = typer.main.get_command(app)
    named = {name: group.get_command(None, name) for name in group.list_commands(None)}
    return {name: _command(each) for name, each in {"": group, **named}.items()}


def _command(command):
    arguments, flags = [], {}
    for each in command.params:
        if each.param_type_name == "argument":
            arguments.append({"required": each.required, "many": each.nargs == -1})
            continue
        for flag in each.opts + each.secondary_opts:
            flags[flag] = {
                "required": each.required,
                "many": each.multiple,
                "takes_a_value": not each.is_flag,
            }
    return {"arguments": arguments, "flags": flags}


def fields(value, path=""):
    """The path of every field, such as `edits[].start`."""
    found = set()
    if isinstance(value, dict):
        for name, inner in value.items():
            inner_path = f"{path}.{name}" if path else name
            found |= {inner_path} | fields(inner, inner_path)
    elif isinstance(value, list):
        for inner in value:
            found |= fields(inner, f"{path}[]" if path else "")
    return found


def read(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    return json.loads(path.read_text())


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main([*map(str, arguments), "--json"])
    return [json.loads(line) for line in out.getvalue().splitlines()]


def records(folder):
    """An example of every record that seqfool returns, prints or saves."""
    source, texts = folder / "source", [row["text"] for row in jobs.ROWS]
    calibration, clean = folder / "calibration.json", folder / "clean.txt"
    clean.write_text("\n".join(texts))
    judged = {"judge": "ptb-lstm", "clean": texts}
    run = jobs.function_run(source)
    corrector = seqfool.attack("spell-lstm", "the cat", out=folder / "corrector", figures=False)
    found = {
        "result": [each.to_dict() for each in run],
        "result of a corrector": corrector[0].to_dict(),
        "summary": run.summary,
        "description": run.description,
        "prediction": seqfool.predict(models.mood, "good")[0].to_dict(),
        "audit": jobs.audit(folder / "audit"),
        "exact certificates": jobs.exact_certificates(folder / "exact"),
        "deletion certificates": jobs.deletion_certificates(folder / "deletion"),
        "transfer": jobs.transfer(folder / "transfer"),
        "quality": seqfool.quality(source, judge="ptb-lstm", encoder="none"),
        "quality of a corrector": seqfool.quality(corrector, judge="none", encoder="none"),
        "detect": seqfool.detect(models.mood, texts[:2], calibration=calibration, **judged),
        "measure_detection": seqfool.measure_detection(
            models.mood, texts, source, out=folder / "detection", **judged
        ),
        "evaluate a classifier": seqfool.evaluate(models.mood, jobs.ROWS),
        "evaluate a language model": seqfool.evaluate("ptb-lstm", texts),
        "evaluate a corrector": seqfool.evaluate("spell-lstm", texts),
        "continuous": seqfool.continuous(models.bag(), "good ox"),
        "train": jobs.training(folder / "training"),
        "harden": jobs.hardening(folder / "hardening", audit_rows=1),
        "attack --json": printed("attack", "ptb-lstm", "he said"),
        "predict --json": printed("predict", "ptb-lstm", "he said"),
        "report --json": printed("report", source, "--out", folder / "page.html"),
        "export --json": printed("export", source, "--out", folder / "results.csv"),
        "detect --json": printed(
            "detect", "ptb-lstm", "--clean", clean, "--calibration", folder / "other.json"
        ),
    }
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        found["results.csv"] = list(csv.DictReader(file))
    for name in (
        "source/run.json source/results.jsonl source/summary.json source/quality.json "
        "corrector/summary.json audit/audit.json audit/results.jsonl audit/run.json "
        "exact/certificates.jsonl exact/summary.json deletion/certificates.jsonl "
        "deletion/summary.json transfer/transfer.json detection/detection.json calibration.json "
        "hardening/harden.json"
    ).split():
        found[name] = read(folder / name)
    return found
