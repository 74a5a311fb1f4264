// "Break it" and "Prove it", their results, and saving those as a run.

import { Line } from "./api.js";
import { about, byId, code, counted, make, warning } from "./dom.js";

export class Searches {
  #line = new Line();
  #keys = [];
  #isRunning = false;

  // `question` gives the row and the settings as they are now.
  constructor(question, onFound) {
    this.onFound = onFound;
    for (const route of ["break", "prove"]) {
      byId(route).addEventListener("click", () => this.#run(route, question()));
    }
    byId("stop").addEventListener("click", () => this.#line.stop());
    byId("save").addEventListener("click", () => this.#save());
    addEventListener("keydown", (event) => event.key === "Escape" && this.#line.stop());
  }

  #showRunning(isRunning, route) {
    this.#isRunning = isRunning;
    if (!isRunning && document.activeElement === byId("stop")) byId(route).focus();
    byId("break").ariaDisabled = byId("prove").ariaDisabled = String(isRunning);
    byId("stop").hidden = byId("bar").hidden = !isRunning;
    byId("bar").removeAttribute("value");
  }

  async #run(route, question) {
    if (this.#isRunning) return;
    const status = byId("status");
    this.#showRunning(true, route);
    status.textContent = route === "break" ? "Searching…" : "Trying every edit…";
    const { result, error } = await this.#line.ask(route, question, ({ queries, of }) => {
      if (!queries) return;
      status.textContent = `${counted(queries, "string")} tried`;
      if (of) status.textContent += `, of at most ${of.toLocaleString("en")}`;
      if (of) byId("bar").value = queries / of;
    });
    this.#showRunning(false, route);
    status.textContent = result ? "Done." : (error ?? "Stopped. Nothing is known from it.");
    if (result) byId("results").prepend(this.#card(result, question));
    if (result?.key) {
      this.#keys.push(result.key);
      byId("saving").hidden = false;
      byId("save").textContent = `Save ${counted(this.#keys.length, "search", "searches")} as a run`;
    }
  }

  #card({ model, html, row, command }, question) {
    const use = row && make("button", { className: "use" }, "Put it in the box");
    use?.addEventListener("click", () => this.onFound(question, row));
    return make(
      "div",
      { className: "card" },
      about(model),
      make("div", { innerHTML: html }),
      use && make("p", {}, use),
      about(command ? "The same from a terminal:" : "This row has other columns, so a command needs a file."),
      command && code(command),
    );
  }

  async #save() {
    byId("save").disabled = true;
    byId("saved").replaceChildren(about("Saving…"));
    const { result, error } = await new Line().ask("save", { keys: this.#keys });
    byId("save").disabled = false;
    if (error) return byId("saved").replaceChildren(warning(error));
    const notes = result.runs.flatMap(({ folder, rows, command }) => [
      about(`Saved ${counted(rows, "row")} in ${folder}, with a report. To repeat it:`),
      code(command),
    ]);
    byId("saved").replaceChildren(...notes);
    byId("saving").hidden = true;
    byId("break").focus();
  }
}
