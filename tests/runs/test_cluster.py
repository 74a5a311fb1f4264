"""Searches run on a real scheduler and two worker processes, on loopback."""

import os
import signal

import psutil
import pytest
import toys
from distributed import Client, LocalCluster

import seqfool

ROWS = [f"the company said {n} times that it" for n in range(24)]
OPTIONS = {"method": "random", "max_queries": 30, "figures": False}


def found(run):
    return [(r.id, r.status, r.adversarial, r.queries) for r in run]


@pytest.fixture(scope="module")
def expected():
    run = seqfool.attack("ptb-lstm", ROWS, **OPTIONS)
    assert {result.status for result in run} == {"success"}
    return found(run)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def test_local_workers_give_the_same_answers_and_listen_on_loopback(tmp_path, expected):
    addresses, settings = set(), set()

    def note_listeners(_result):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            addresses.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
            settings.update(process.environ())

    run = seqfool.attack(
        "ptb-lstm", ROWS, workers=2, out=tmp_path, on_result=note_listeners, **OPTIONS
    )
    assert found(run) == expected
    assert addresses == {"127.0.0.1"}
    assert "MALLOC_TRIM_THRESHOLD_" not in settings


def test_a_killed_worker_costs_no_rows(client, expected):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(result):
        if result.id == 3:
            os.kill(victims.pop(), signal.SIGKILL)

    address = client.scheduler.address
    run = seqfool.attack("ptb-lstm", ROWS, scheduler=address, on_result=kill_one, **OPTIONS)
    assert not victims
    assert found(run) == expected


def test_a_model_object_is_sent_and_the_work_in_flight_is_bounded(client):
    model = seqfool.from_function(lambda texts: [[0.5, "good" in text] for text in texts])
    rows, tasks = [f"good {n}" for n in range(40)], []

    def count_tasks(_result):
        tasks.append(len(client.cluster.scheduler.tasks))

    run = seqfool.attack(model, rows, scheduler=client.scheduler.address, on_result=count_tasks)
    assert toys.without_time(run) == toys.without_time(seqfool.attack(model, rows))
    assert {result.status for result in run} == {"success"}
    assert 0 < max(tasks) < 20


def test_a_scheduler_that_is_not_there(cli, monkeypatch, unused_port):
    monkeypatch.setattr("seqfool.runs.cluster.SECONDS_TO_CONNECT", 1)
    outcome = cli(
        "attack", "toys:count_good", "good", "--scheduler", f"tcp://127.0.0.1:{unused_port}"
    )
    assert (outcome.status, "No Dask scheduler answers" in outcome.err) == (2, True)


def test_workers_make_the_same_rewrites(client):
    rows = ["Janet has 12 good hens. Who is good?", "Which?\nA. good\nB. bad", "so bad"]
    model, there = "toys:count_good", {"scheduler": client.scheduler.address}
    options = {"edits": "names,numbers,option_order,format,distractor,courtesy,speech"}
    options |= {"distractors": ["A bus came.", "It is good now."], "max_queries": 20}
    runs = [toys.without_time(seqfool.attack(model, rows, **options, **p)) for p in ({}, there)]
    assert runs[0] == runs[1]
    assert any(each.get("rewrites") for each in runs[0])
    lines = {"only": options["edits"], "distractors": options["distractors"], "advice_share": 0}
    audits = [seqfool.audit(model, rows, **lines, **p)["changes"] for p in ({}, there)]
    assert audits[0] == audits[1]


def test_workers_audit_through_a_defence_and_keep_limits(client):
    places = ({}, {"scheduler": client.scheduler.address})
    options = {
        "only": "all",
        "defence": "unicode",
        "advice_share": 0,
    }  # The advice goes by the clock.
    here, there = (seqfool.audit("ptb-lstm", ROWS[:2], **options, **p) for p in places)
    assert here | {"seconds": 0} == there | {"seconds": 0}
    assert there["accuracy"]["any_edit"]["3"] == 0
    limits = {"max_perplexity_ratio": 1.5, "judge": "ptb-lstm", "defence": "unicode"}
    here, there = (seqfool.attack(toys.model("ptb-lstm"), ROWS[:2], **p, **limits) for p in places)
    assert toys.without_time(here) == toys.without_time(there)
    assert any(result.status == "success" for result in there)
