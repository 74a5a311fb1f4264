"""Run `seqfool.serve` in a thread, on a free loopback port, and ask it as the page does."""

import http.client
import json
import queue
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest import mock
from urllib.parse import urlsplit

import uvicorn

import seqfool

SECONDS = 120


class Client:
    def __init__(self, address):
        self.address, self.port = address, urlsplit(address).port

    @contextmanager
    def opened(self, method, path, body=None, headers=None):
        headers = {"Content-Type": "application/json"} | (headers or {})
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, SECONDS)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            with connection.getresponse() as response:
                yield response

    def status(self, method, path, body=None, headers=None):
        with self.opened(method, path, body, headers) as response:
            return response.status

    @property
    def setup(self):
        with self.opened("GET", "/api/setup") as response:
            return json.load(response)

    def outcome(self, route, **body):
        with self.opened("POST", f"/api/{route}", body) as response:
            return json.loads(response.read().splitlines()[-1])

    def ask(self, route, **body):
        outcome = self.outcome(route, **body)
        assert "result" in outcome, outcome
        return outcome["result"]


@contextmanager
def serving(model=None, inputs=None, **options):
    started, addresses = queue.Queue(), []

    class Stoppable(uvicorn.Server):
        def run(self, sockets):
            started.put(self)
            super().run(sockets)

    options = {"port": 0, "browser": False, "on_address": addresses.append} | options
    with ThreadPoolExecutor(1) as thread:
        with mock.patch("uvicorn.Server", Stoppable):
            running = thread.submit(seqfool.serve, model, inputs, **options)
            running.add_done_callback(lambda _: started.put(None))
            server = started.get(timeout=SECONDS) or running.result()
        try:
            yield Client(addresses[0])
        finally:
            server.should_exit = True
