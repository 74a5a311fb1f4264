"""Turning away what does not come from the page itself, or is too large."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 200_000
LOOPBACK = "127.0.0.1"
SAFE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guards:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        ending = "" if port == 80 else f":{port}"
        self._hosts = [name + ending for name in (LOOPBACK, "localhost")]

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        # Any site can point a name of its own at this machine, or post a form to it.
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return 403, f"Open this page as http://{self._hosts[0]}/."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Only seqfool's own page may send requests."
        if method != "POST":
            return None
        if headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "Send JSON."
        length = headers.get("content-length", "")
        if "transfer-encoding" in headers or not length.isdecimal():
            return 411, "State the request's length."
        if int(length) > LARGEST_BODY:
            return 413, f"The request is over {LARGEST_BODY:,} bytes. Use a shorter row."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_safely)
