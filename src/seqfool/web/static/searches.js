// "Break it" and "Prove it", their results, and saving those as a run or as test cases.

import { Line } from "./api.js";
import { about, button, byId, code, counted, make, warning } from "./dom.js";

const MOST_SAVED_AT_ONCE = 250;

function toCopy(field, text) {
  const block = code(text);
  block.dir = "auto";
  block.className = "edited";
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(block);
    copy.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Selected");
  });
  return [about(`The edited ${field}:`), make("div", { className: "copyable" }, block, copy)];
}

function caseNotes({ file, cases, is_new, may_change_meaning, command }) {
  const saved = `${is_new ? "Saved in" : "It is already in"} ${file}, which has ${counted(cases, "case")}.`;
  const doubt = "These edits may change the meaning. Check that the case's right answer still holds.";
  return [...(may_change_meaning ? [warning(doubt)] : []), about(`${saved} This command fails until the model gets every case right:`), code(command)];
}

export class Searches {
  #line = new Line();
  #isRunning = false;
  // Each has its route, question and result, and what was saved of it.
  state = [];

  // `question` gives the row and the settings as they are now.
  constructor({ question, onFound, onProved, onChange }) {
    Object.assign(this, { onFound, onProved, onChange });
    for (const route of ["break", "prove"]) {
      byId(route).addEventListener("click", () => this.#run(route, question()));
    }
    byId("stop").addEventListener("click", () => this.#line.stop());
    byId("save").addEventListener("click", () => this.#save());
    addEventListener("keydown", (event) => event.key === "Escape" && this.#line.stop());
  }

  restore(searches) {
    searches.forEach((search) => this.#add(search));
  }

  get #unsaved() {
    return this.state.filter((each) => each.route === "break" && !each.isSaved).slice(0, MOST_SAVED_AT_ONCE);
  }

  #changed() {
    const { length } = this.#unsaved;
    byId("saving").hidden = !length;
    byId("save").textContent = `Save ${counted(length, "search", "searches")} as a run`;
    this.onChange();
  }

  #add(search) {
    this.state.push(search);
    byId("results").prepend(this.#card(search));
    this.#changed();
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
    if (!question.row.text.trim()) return void (status.textContent = "Type a text first.");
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
    if (result) this.#add({ route, question, result });
    if (result?.is_proved) this.onProved(question);
  }

  #card(search) {
    const { route, question, result, savedCase } = search;
    const number = this.state.indexOf(search) + 1;
    const edited = Object.entries(result.edited);
    const actions = result.row && [
      button("Put it in the box", () => this.onFound(question, result.row), "use"),
      button("Save as a test case", () => this.#saveCase(search), "case"),
    ];
    return make(
      "div",
      { className: "card", id: `search-${number}` },
      make("h3", {}, `#${number} ${route === "break" ? "Search" : "Proof"} `, make("span", { className: "about" }, result.model)),
      make("div", { innerHTML: result.html }),
      ...edited.flatMap((each) => toCopy(...each)),
      about(result.command ? "The same from a terminal:" : "This row has other columns, so a command needs a file."),
      result.command && code(result.command),
      actions && make("p", { className: "line" }, ...actions),
      make("div", { className: "saved-case", ariaLive: "polite" }, ...(savedCase ? caseNotes(savedCase) : [])),
    );
  }

  #cardOf(search) {
    return byId(`search-${this.state.indexOf(search) + 1}`);
  }

  // A server that was started again holds no results, so those that it lacks are found again.
  async #askToSave(route, searches, body) {
    const first = await new Line().ask(route, body());
    if (!first.result?.missing) return first;
    for (const search of searches.filter((each) => first.result.missing.includes(each.result.key))) {
      const again = await new Line().ask(search.route, search.question);
      if (again.error) return again;
      search.result = again.result;
      this.#cardOf(search).replaceWith(this.#card(search));
    }
    const second = await new Line().ask(route, body());
    return second.result?.missing ? { error: "The server lost these results again. Try once more." } : second;
  }

  async #saveCase(search) {
    const { result, error } = await this.#askToSave("case", [search], () => ({ key: search.result.key }));
    search.savedCase = result;
    this.#cardOf(search).querySelector(".saved-case").replaceChildren(...(error ? [warning(error)] : caseNotes(result)));
    this.#changed();
  }

  async #save() {
    const searches = this.#unsaved;
    byId("save").disabled = true;
    byId("saved").replaceChildren(about("Saving…"));
    const { result, error } = await this.#askToSave("save", searches, () => ({ keys: searches.map((each) => each.result.key) }));
    byId("save").disabled = false;
    if (error) return byId("saved").replaceChildren(warning(error));
    const notes = result.runs.flatMap(({ folder, rows, command }) => [
      about(`Saved ${counted(rows, "row")} in ${folder}, with a report. To repeat it:`),
      code(command),
    ]);
    byId("saved").replaceChildren(...notes);
    for (const search of searches) search.isSaved = true;
    this.#changed();
    byId("break").focus();
  }
}
