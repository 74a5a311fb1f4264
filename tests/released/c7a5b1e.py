"""The jobs whose folders release c7a5b1e stored. Their models are fingerprinted: never edit them.

To record them, given a checkout of that commit:

    PYTHONPATH=CHECKOUT/src:tests python -c "from released import c7a5b1e; c7a5b1e.record()"
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

import seqfool
from released import jobs, models, surface

FIXTURES = jobs.FIXTURES.with_name("release-c7a5b1e")
TEXTS = ["a good film", "good and good", "a dull story", "so very good"]
ROWS = [{"text": text, "label": "good" if "good" in text else "bad"} for text in TEXTS]
QUIET = {"figures": False, "max_edits": 2}


def stars(text):
    return 1.0 + 2 * text.split().count("good")


def topics(text):
    return {word: 0.9 if word in text.split() else 0.1 for word in ("good", "film")}


def places(text):
    return [(*found.span(1), "LOC") for found in re.finditer(r"\bin ([A-Z]\w+)", text)]


def last_word(question, passage):
    return passage.split()[-1] if "Where" in question else None


def letter_counts(texts):
    return [[float(text.count(letter)) for letter in "abcdefgkorv"] for text in texts]


def run(out):
    return seqfool.attack("ptb-lstm", ["the company said it", "shares of the"], out=out)


def template_run(out):
    rows = [row | {"author": "Ann"} for row in ROWS]
    return seqfool.attack(models.mood, rows, template="By {author}: {text}", out=out, **QUIET)


def number_run(out):
    return seqfool.attack(stars, TEXTS, returns="number", min_change=2, out=out, **QUIET)


def multilabel_run(out):
    return seqfool.attack(topics, TEXTS, returns="multilabel", out=out, **QUIET)


def tagging_run(out):
    texts = ["We met in Paris.", "She lives in Rome."]
    return seqfool.attack(places, texts, returns="spans", out=out, **QUIET)


def answering_run(out):
    rows = [{"text": "Where is it?", "pair": f"It is in {x}", "label": x} for x in ("Rome", "Oslo")]
    return seqfool.attack(last_word, rows, task="qa", out=out, **QUIET)


def retrieval_run(out):
    rows = [{"text": "a bake", "label": "oven"}, {"text": "door", "label": "car"}]
    corpus = {"oven": "bake a cake", "car": "rover or ford"}
    return seqfool.attack(letter_counts, rows, corpus=corpus, out=out, **QUIET)


def synonym_run(out):
    return seqfool.attack(models.mood, ROWS, synonyms={"good": ["fine"]}, out=out, **QUIET)


def german_run(out):
    texts = ["ein good Film", "das ist sehr good"]
    return seqfool.attack(models.mood, texts, language="de", out=out, **QUIET)


def context_run(out):
    return seqfool.attack(models.mood, ROWS, defence="context:model=none", out=out, **QUIET)


def audit(out, advice_share=0):
    options = {"fail_under": 0.5, "advice_share": advice_share}
    return seqfool.audit(models.mood, ROWS, out=out, **options)


def advised_audit(out):
    rows = [row for row in jobs.ROWS if row["label"] == "good"]
    return seqfool.audit(models.mood, rows, gate="natural_typos", fail_under=0.5, out=out)


def exact_certificates(out):
    return seqfool.certify(models.mood, ROWS, non_word=True, out=out)


def deletion_certificates(out):
    return seqfool.certify(models.has_a_g, TEXTS, method="deletion", samples=100, out=out)


def transfer(out):
    """Of a run that must already lie beside `out`."""
    return seqfool.transfer(out.with_name("template_run"), models.mood, fail_under=0.5, out=out)


def detections(out):
    options = {"judge": "ptb-lstm", "calibration": out.with_name("calibration.json")}
    return seqfool.detect(models.mood, [*TEXTS, "a godo flim"], out=out, **options)


RUNS = [
    run,
    template_run,
    number_run,
    multilabel_run,
    tagging_run,
    answering_run,
    retrieval_run,
    synonym_run,
    german_run,
    context_run,
]
AUDITS = [audit, advised_audit]
OTHERS = [exact_certificates, deletion_certificates, transfer, detections]


def _record_folders(scratch):
    clean = [row["text"] for row in jobs.ROWS] * 2
    calibration = scratch / "calibration.json"
    seqfool.detect(models.mood, "good", judge="ptb-lstm", clean=clean, calibration=calibration)
    for job in (*RUNS, *AUDITS, *OTHERS, jobs.training):
        job(scratch / job.__name__)
    jobs.hardening(scratch / "hardening", audit_rows=2)
    for picture in [*scratch.rglob("*.png"), *scratch.rglob("*.svg"), *scratch.rglob("*.html")]:
        picture.unlink()  # They are drawn afresh from the records, and would triple the size.
    shutil.make_archive(str(FIXTURES / "folders"), "xztar", scratch, owner="root", group="root")


def _record_surface(scratch):
    public = {name: getattr(seqfool, name) for name in seqfool.__all__}
    described = {
        "names": seqfool.__all__,
        "parameters": {
            name: surface.parameters(each)
            for name, each in public.items()
            if not isinstance(each, type) and callable(each)
        },
        "commands": surface.commands(),
        "fields": {
            name: sorted(path for path in surface.fields(each) if "versions." not in path)
            for name, each in surface.records(scratch).items()
        },
    }
    text = json.dumps(described).replace("}}, ", "}},\n").replace("], ", "],\n")
    (FIXTURES / "surface.json").write_text(text + "\n")


def record():
    FIXTURES.mkdir()
    for part in (_record_folders, _record_surface):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
