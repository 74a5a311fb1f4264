"""An OpenAI-compatible server on loopback, whose replies and failures a test chooses."""

import json
import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTEXT = 4096


def sentiment(prompt):
    """For each token of the reply, the probabilities of the likeliest ones. The first is given."""
    if "good" in prompt.split():
        return [{" Pos": 0.9, " Neg": 0.06, "The": 0.01}, {"itive": 0.99, "t": 0.001}, {".": 0.9}]
    return [{" Neg": 0.7, " Pos": 0.2, "The": 0.01}, {"ative": 0.99, "l": 0.001}]


class MockServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = sentiment
        self.gives_log_probs = True
        self.fault = lambda prompt, body: None
        """It may give a status, with a body and headers, in place of the model's reply."""
        self.requests, self.prompts = [], []
        self.lock, self.active, self.most_active = threading.Lock(), 0, 0

    def handle_error(self, request, client_address):
        """A client that has timed out leaves a broken pipe."""

    def respond(self, path, headers, body):
        prompt = body["messages"][-1]["content"] if "messages" in body else body.get("prompt")
        with self.lock:
            self.requests.append((path, headers, body))
            self.prompts.append(prompt)
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        try:
            return self.fault(prompt, body) or (200, {"choices": [self._choice(prompt, body)]}, {})
        finally:
            with self.lock:
                self.active -= 1

    def _choice(self, prompt, body):
        steps = self.model(prompt)
        steps = [{steps: 1.0}] if isinstance(steps, str) else steps
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or CONTEXT
        steps, reason = steps[:limit], "length" if len(steps) > limit else "stop"
        tokens = [next(iter(step)) for step in steps]
        tables = [{token: math.log(p) for token, p in step.items()} for step in steps]
        if "messages" in body:
            choice = {"message": {"role": "assistant", "content": "".join(tokens)}}
            listed = [[{"token": t, "logprob": p} for t, p in each.items()] for each in tables]
            log_probs = {"content": [each[0] | {"top_logprobs": each} for each in listed]}
        else:
            choice = {"text": "".join(tokens)}
            log_probs = {"tokens": tokens, "top_logprobs": tables}
        is_wanted = self.gives_log_probs and body.get("logprobs")
        return choice | {"logprobs": log_probs if is_wanted else None, "finish_reason": reason}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # It keeps a connection open, as real servers do.
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer, headers = self.server.respond(self.path, self.headers, body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Retry-After-Ms": "1"}
        for name, value in (usual | headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        """Tests read the command's own standard error."""


@contextmanager
def running():
    with MockServer() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()
