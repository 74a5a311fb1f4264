"""Measure a defended model as a service would run it: its memory, and its time on many typos.

Each defence gets a process of its own. This file imports no PyTorch, so that none is counted.
"""

import argparse
import json
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median, quantiles
from string import ascii_lowercase
from typing import Any

from versus.serving import peak_megabytes

import seqfool
from seqfool.core.utils import in_batches
from seqfool.edits.languages import ENGLISH

TEXTS = 1_000_000
TYPO_EVERY = {
    "unicode": 10,
    "guard": 10,
    "dictionary": 10,
    "context": 250,
    "spell-lstm": 100,
    "deletion": 10,
}
"""One text in so many has a typo. It is rarer where it costs a pass of a network."""
FEW_SAMPLES = {"deletion": "deletion:word:0.8:25"}
"""No fewer samples can win a vote."""
TYPOS = (10, 20, 40, 80)
WORDS = 160
WARM_UP = ["a glass of wime", "teh cra ws ovr ther"]


def in_a_new_process(function: Callable[..., Any], *given: Any) -> Any:
    """Run a function of this file. The process imports only this file, and not its caller."""
    script = f"import serving; serving.answer(serving.{function.__name__})"
    command, folder = [sys.executable, "-c", script], Path(__file__).parent
    asked = pickle.dumps(given)
    done = subprocess.run(command, cwd=folder, input=asked, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def answer(function: Callable[..., Any]) -> None:
    print(json.dumps(function(*pickle.load(sys.stdin.buffer))))


def _cost(model: Any, defence: Any, texts: Sequence[str]) -> tuple[float, float, float]:
    served, times = seqfool.defend(model, defence), []
    served.predict(WARM_UP)
    for text in texts:
        started = time.process_time()
        served.predict(text)
        times.append(1000 * (time.process_time() - started))
    return median(times), quantiles(times, n=20)[-1], peak_megabytes()


def cost(model: Any, defence: Any, texts: Sequence[str]) -> tuple[float, float, float]:
    """Return the median and 95th-percentile ms of a call on one text, and the peak MB."""
    return in_a_new_process(_cost, model, defence, texts)


def unchanged(text: str) -> str:
    return text


def costless(texts: Sequence[str]) -> list[list[float]]:
    return [[0.1, 0.9] if "good" in text.split() else [0.8, 0.2] for text in texts]


def defended(defence: str) -> Any:
    return seqfool.defend(seqfool.load(costless, returns="probabilities"), defence)


def misspelt(word: str, random: Random) -> str:
    at = random.randrange(len(word))
    return word[:at] + random.choice(ascii_lowercase) + word[at + 1 :]


def distinct_texts(typo_every: int) -> Iterator[str]:
    """Yield three common words and a new number. One text in ten has a typo or a made-up word."""
    random, words = Random(0), ENGLISH.common_words()
    for number in range(sys.maxsize):
        first, *others = random.choices(words, k=3)
        if number % typo_every == 0:
            first = misspelt(first, random)
        elif number % 10 == 0:
            first = "".join(random.choices(ascii_lowercase, k=8))
        yield " ".join([first, *others, f"\u2116{number}"])


def peaks(defence: str, count: int, typo_every: int) -> list[float]:
    """Return the peak memory after each quarter of the texts."""
    model = defended(FEW_SAMPLES.get(defence, defence))
    texts, found = distinct_texts(typo_every), []
    for _ in range(4):
        for batch in in_batches(islice(texts, count // 4), 100):
            model.predict(batch)
        found.append(peak_megabytes())
    return found


def memory(defences: Sequence[str], count: int, typo_every: int | None) -> None:
    print("| Defence | Texts | Typos | Peak MB after a quarter | Half | Three quarters | All |")
    for defence in defences:
        every = typo_every or TYPO_EVERY[defence]
        found = in_a_new_process(peaks, defence, count, every)
        cells = " | ".join(f"{each:.0f}" for each in found)
        print(f"| {defence} | {count:,} | {count // every:,} | {cells} |", flush=True)


def milliseconds(defence: str, grows: bool) -> list[float]:
    """Time new texts with ever more typos: one in every second word, or in a text of one length."""
    model, random = defended(defence), Random(0)
    words = [word for word in ENGLISH.common_words() if len(word) > 5]

    def time_of(typos: int) -> float:
        text = random.choices(words, k=2 * typos if grows else WORDS)
        for at in random.sample(range(len(text)), typos):
            text[at] = misspelt(text[at], random)
        started = time.process_time()
        model.predict(" ".join(text))
        return 1000 * (time.process_time() - started)

    time_of(TYPOS[-1])
    rounds = [[time_of(typos) for typos in TYPOS] for _ in range(5)]
    return [median(times) for times in zip(*rounds, strict=True)]


def typos(defences: Sequence[str]) -> None:
    print(f"| Defence | Text | ms with {' | '.join(map(str, TYPOS))} typos | Growth |")
    for defence in defences:
        for grows, title in ((False, f"{WORDS} words"), (True, "2 words a typo")):
            times = in_a_new_process(milliseconds, defence, grows)
            cells = " | ".join(f"{each:.1f}" for each in times)
            print(f"| {defence} | {title} | {cells} | {times[-1] / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["memory", "typos"])
    parser.add_argument("--defences", nargs="+", choices=TYPO_EVERY, default=list(TYPO_EVERY))
    parser.add_argument("--texts", type=int, default=TEXTS, help="fewer, for a quick look")
    parser.add_argument("--typo-every", type=int, help="one text in so many has a typo")
    given = parser.parse_args()
    if given.part == "memory":
        memory(given.defences, given.texts, given.typo_every)
    else:
        typos(given.defences)
