// A line to the server for one kind of request. A new request stops the one before it.

const GONE = "The server does not answer. Start `seqfool serve` again, and reload this page.";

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

  // Gives {result}, {error}, or {stopped: true}.
  async ask(route, body, onProgress = () => {}) {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    try {
      const response = await fetch(`api/${route}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
        signal,
      });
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
