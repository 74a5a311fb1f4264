import json
from dataclasses import replace

import pytest

from seqfool.commands.benchmark import protocol

REVIEWS = {
    "a wonderful story about some friends": 1,
    "a great and wonderful picture , truly": 1,
    "the acting is really very fun to see": 1,
    "nothing happens for about three hours": 0,
    "wonderful scenery cannot rescue this": 0,
    "too short": 0,
}
PASSAGES = {
    "Marie Curie was born in Warsaw": "Where exactly was Marie Curie born?",
    "Bread should bake for an hour": "How long should bread usually bake?",
    "Comets circle the Sun": "Which star do comets mostly circle?",
}
SENTENCES = """\
# text = They travelled together towards Paris.
1\tThey\tO\n2\ttravelled\tO\n3\ttogether\tO\n4\ttowards\tO\n5\tParis\tB-LOC\n6\t.\tO

# text = Nobody doesn't like summers in Rio
1\tNobody\tO\n2\tdoes\tO\n3\tn't\tO\n4\tlike\tO\n5\tsummers\tO\n6\tin\tO\n7\tRio\tB-LOC

# text = Everybody admires Applebee's kitchen
1\tEverybody\tO\n2\tadmires\tO\n3\tApplebee\tB-ORG\n4\ts\tO\n5\tkitchen\tO

# text = Nothing whatsoever happened yesterday
1\tNothing\tO\n2\twhatsoever\tO\n3\thappened\tO\n4\tyesterday\tO
"""


def paragraph(passage, question):
    answer = {"text": (last := passage.split()[-1]), "answer_start": passage.index(last)}
    return {"context": passage, "qas": [{"id": last, "question": question, "answers": [answer]}]}


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Give the protocol small data sets of its own, in the layouts of the real ones."""
    (folder := tmp_path / "data/sets").mkdir(parents=True)
    lines = (f"{text} \t{label}\n" for text, label in REVIEWS.items())
    (folder / "dev.tsv").write_text("sentence\tlabel\n" + "".join(lines))
    article = {"title": "All", "paragraphs": [paragraph(*each) for each in PASSAGES.items()]}
    (folder / "xquad.en.json").write_text(json.dumps({"data": [article]}))
    (folder / "en_ewt-ud-dev.iob2").write_text(SENTENCES)
    for name, real in list(protocol.TRACKS.items()):
        is_of_reviews = real.source is protocol.SST2
        source = replace(real.source, first=0, end=len(REVIEWS))
        track = replace(real, source=source, rows=5 if is_of_reviews else 3)
        rows = protocol.selected(track, folder / source.file)
        sums = {"checksum": protocol.checksum(rows), "typos": protocol.typos_checksum(rows)}
        monkeypatch.setitem(protocol.TRACKS, name, replace(track, **sums))
    # The runs' own pages have their tests, and would take most of the time here.
    for writer in ("attack.job.write_attack_page", "audit.job.write_audit_page"):
        monkeypatch.setattr(f"seqfool.commands.{writer}", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    return folder
