// A line to the server for one kind of request. A new request stops the one before it.

const GONE = "The server does not answer. Start `seqfool serve` again, and go on: your work is kept.";
const TOO_BUSY = 429;
const PAUSE_WHEN_BUSY = 400;
const headers = { "Content-Type": "application/json" };

// From here on, a server with other models or settings turns this page's requests down.
export async function readSetup() {
  const setup = await (await fetch("api/setup")).json();
  headers["X-Setup"] = setup.key;
  return setup;
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
  if (rest) yield rest;
}

export class Line {
  #controller = null;

  stop() {
    this.#controller?.abort();
  }

  // Gives {result}, {error}, or {stopped: true}. It waits for a server that is busy.
  async ask(route, body, onProgress = () => {}) {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    const send = () => fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(body), signal });
    try {
      let response;
      while ((response = await send()).status === TOO_BUSY) {
        onProgress({});
        await new Promise((done) => setTimeout(done, PAUSE_WHEN_BUSY));
      }
      for await (const line of linesOf(response)) {
        if (signal.aborted) break;
        const message = JSON.parse(line);
        if (!message.progress) return message;
        onProgress(message.progress);
      }
    } catch {
      // It was stopped, or the server is gone.
    }
    return signal.aborted ? { stopped: true } : { error: GONE };
  }
}
