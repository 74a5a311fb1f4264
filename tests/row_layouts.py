"""One row as each of several tools exports it, with the label that it must be read as."""

TEXT = "Several ferries reached Tromso yesterday"
TOWN = {"start": 24, "end": 30, "text": "Tromso", "label": "TOWN"}
PLACE = {"start": 24, "end": 30}


def task(*values, **about):
    """As Label Studio exports one."""
    annotation = {"result": [{"value": value, "to_name": "text"} for value in values], **about}
    return {"id": 3, "annotations": [annotation], "data": {"text": TEXT}}


STUDIO_SPAN = {**PLACE, "text": "Tromso", "labels": ["TOWN"]}
SKIPPED = task({"choices": ["late"]}, was_cancelled=True)["annotations"]
LAYOUTS = {
    "studio class": (task({"choices": ["news"]}), "news"),
    "studio classes": (task({"choices": ["news", "sea"]}), ["news", "sea"]),
    "studio rating": (task({"rating": 0}), 0),
    "studio spans": (task(STUDIO_SPAN), [TOWN]),
    "studio no spans": (task(), []),
    "studio skipped": ({"annotations": SKIPPED, "data": {"body": TEXT, "n": 1}}, None),
    "studio second": (
        {**task(), "annotations": SKIPPED + task({"choices": ["news"]})["annotations"]},
        "news",
    ),
    "studio short": ({"text": TEXT, "label": [STUDIO_SPAN]}, [TOWN]),
    "doccano": (
        {"text": TEXT, "entities": [{"label": "TOWN", "start_offset": 24, "end_offset": 30}]},
        [{**PLACE, "label": "TOWN"}],
    ),
    "doccano none": ({"text": TEXT, "entities": [], "relations": []}, []),
    "slots": ({"text": TEXT, "slots": {"TOWN": {"text": "Tromso", "span": [24, 30]}}}, [TOWN]),
    "own label": ({"text": TEXT, "class": 1, "slots": {"TOWN": {"span": [24, 30]}}}, 1),
    "tokens": ({"tokens": TEXT.split(), "ner_tags": ["O", "O", "O", "B-TOWN", "O"]}, [TOWN]),
    "tokens as text": ({"text": TEXT.split(), "label": 1}, 1),
    "tagged text": ({"sentence": TEXT.split(), "tags": ["O", "O", "O", "B-TOWN", "O"]}, [TOWN]),
    "candidates": ({"query": TEXT, "candidates": ["a", "b"], "label": 1}, 1),
}
