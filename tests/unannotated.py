"""Functions without annotations or telling names, by what they take. None of them may be run."""

# ruff: noqa: PLW0108
import functools
import json
import logging
import re
from collections import Counter


def never(*_, **__):
    raise AssertionError("A function was run.")


def of_a_library(package, name, *methods):
    return type(name, (), {"__module__": package, **dict.fromkeys(methods, never)})()


clf = of_a_library("sklearn.pipeline", "Pipeline", "predict", "predict_proba")
pipe = of_a_library("transformers.pipelines", "Pipeline", "__call__")
tokenizer = of_a_library("transformers", "PreTrainedTokenizerBase", "__call__")
network = of_a_library("torch.nn", "Module", "__call__")
encoder = of_a_library("sentence_transformers", "SentenceTransformer", "encode")
nlp = of_a_library("spacy.language", "Language", "__call__", "pipe")
fast = of_a_library("fasttext.FastText", "_FastText", "predict")
remote = of_a_library("grpc", "Stub")
SPAM, TABLE, LABELS = re.compile("prize"), {"a": "b"}, ["no", "yes"]


def one(a):
    return "yes" if "good" in a.split() else "no"


def many(a):
    return [one(each) for each in a]


def annotated(a: list[str], flag=False):
    return remote.ask(a, flag)


def recursive(a):
    return recursive(a)


def timed(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def for_each(function):
    @functools.wraps(function)
    def wrapper(given):
        return [function(each) for each in given]

    return wrapper


@for_each
def made_for_one(text: str):
    return remote.ask(text)


def around(function):
    return lambda x: function(x)


def in_batches(x):
    found = []
    for start in range(0, len(x), 32):
        try:
            found.extend(remote.ask(x[start : start + 32]))
        except OSError:
            continue
    return found


def first_row_of_logits(x):
    with remote.no_grad():
        logits = network(**tokenizer(x, padding=True)).logits
    return logits.softmax(-1)[0].tolist()


def all_logits(x):
    return network(**tokenizer(x, padding=True)).logits.softmax(-1).tolist()


def logged(x):
    logging.getLogger("app").info(f"got {x}")
    return clf.predict(x)


def lenient(x):
    if isinstance(x, str):
        x = [x]
    return clf.predict_proba(x)


def cleaned(x):
    x = x.strip()
    return [remote.ask(part) for part in x.split(".")][0]  # noqa: RUF015


def yielded(x):
    for each in x:
        yield remote.ask(each)


def imported(x):
    import re

    return remote.ask(re.sub("a", "b", x))


class Service:
    def __init__(self):
        self.model = clf

    lazy = property(never)

    def __call__(self, x):
        return self.scores(x)

    def scores(self, data):
        return self.model.predict_proba(data)

    def label(self, x):
        return self.scores([x])[0]

    def lazily(self, x):
        return self.lazy.run(x)

    @staticmethod
    def plain(x):
        return one(x)


service = Service()

TAKING = {
    "text": [
        lambda x: one(x),
        lambda x: one(a=x),
        lambda x: many([x])[0],
        lambda x: clf.predict([x])[0],
        lambda x: pipe(x)[0]["label"],
        lambda x: {r["label"]: r["score"] for r in pipe(x, top_k=None)},
        lambda text: pipe(text),
        lambda s: remote.search(encoder.encode(s)),
        lambda x: nlp(x).cats,
        lambda x: [(e.start_char, e.end_char, e.label_) for e in nlp(x).ents],
        lambda x: fast.predict(x)[0][0],
        lambda x: remote.run(None, {"input": [x]})[1],
        lambda x: remote.post("/", json={"text": x}).json()["label"],
        lambda x: remote.ask(prompt=x),
        lambda x: remote.ask(f"Is this spam? {x}"),
        lambda x: remote.ask("Is this spam? " + x),
        lambda x: remote.ask("Is this spam? {}".format(x)),  # noqa: UP032
        lambda x: remote.ask(x[:100].lower()),
        lambda x: bool(SPAM.search(x)),
        lambda x: TABLE.get(x, "c"),
        lambda x: TABLE[x],
        lambda x: len(x) > 10,
        lambda x: LABELS[len(x) % 2],
        lambda x: "good" in x,
        lambda x: sum(c.isupper() for c in x) / len(x),
        lambda x: "".join(c.upper() for c in x),
        lambda x: any(word in x for word in LABELS),
        lambda x: [0.5, Counter(x)["a"]],
        lambda x: float(remote.ask(x)),
        lambda x: "yes" if remote.ask(x) > 0.5 else "no",
        lambda x: max(LABELS, key=lambda label: x.lower().count(label)),
        lambda x: x[::-1],
        lambda x: network([[TABLE.get(c, 0) for c in x]]),
        lambda x: network([ord(c) for c in x]),
        lambda x: network(**tokenizer(x)).logits.squeeze(),
        lambda x: remote.run(None, {"input": [[x]]})[1],
        lambda x: 1,
        lambda words: one(words),
        lambda texts: one(texts),
        str.lower,
        timed(one),
        around(one),
        functools.lru_cache(one),
        first_row_of_logits,
        cleaned,
        imported,
        service.label,
        service.plain,
    ],
    "texts": [
        lambda x: many(x),
        lambda x: annotated(x),
        lambda x: clf.predict_proba(x)[:, 1],
        lambda x: clf.predict(list(x)),
        lambda x: clf.predict([each.lower() for each in x]),
        lambda x: pipe(x),
        lambda x: [r["label"] for r in pipe(x)],
        lambda x: encoder.encode(x).tolist(),
        lambda x: [doc.cats for doc in nlp.pipe(x)],
        lambda x: fast.predict(x),
        lambda x: remote.post("/", json={"texts": x}).json(),
        lambda x: remote.load().predict_proba(x),
        lambda x: list(map(remote.ask, x)),
        lambda x: remote.pool().map(one, x),
        lambda x: [len(each) for each in x],
        lambda x: [remote.ask(f"{n}: {each}") for n, each in enumerate(x)],
        lambda x: [[0.5, 0.5]] * len(x),
        lambda text: list(map(one, text)),
        lambda text: [remote.ask(each) for each in text],
        lambda texts: remote.ask(f"{texts}"),
        lambda inputs: remote.ask(inputs),
        functools.partial(annotated, flag=True),
        functools.partial(lambda model, x: model.predict(x), clf),
        timed(many),
        around(many),
        made_for_one,
        in_batches,
        all_logits,
        logged,
        lenient,
        yielded,
        service,
        service.scores,
    ],
    "row": [lambda x: one(x["question"]), around(lambda y: remote.ask(y.get("question")))],
    "messages": [lambda x: one(x[-1]["content"]), lambda x: remote.create(messages=x).text],
    "unclear": [
        lambda x: remote.ask(x),
        lambda x: remote.post("/", data=json.dumps({"data": x})).json(),
        lambda x: remote.run(None, {"input": x})[0],
        lambda items: remote.ask(text=items),
        lambda row: remote.ask(row),
        lambda messages: remote.ask(messages),
        recursive,
        service.lazily,
    ],
}
TAKING_PAIRS = {
    "text": [
        lambda x: x[0] == x[1],
        lambda x: one(x[0]),
        lambda x: remote.ask(x[0].lower(), x[1]),
        lambda x: (lambda a, b: one(a) + b)(*x),
        lambda pair: remote.ask(pair),
        lambda q, c: remote.ask(q, c),
    ],
    "texts": [
        lambda x: [a == b for a, b in x],
        lambda x: [remote.ask(*each) for each in x],
        lambda x: [one(each[0]) for each in x],
        lambda pairs: remote.ask(pairs),
        lambda qs, cs: list(map(remote.ask, qs, cs)),
    ],
}
