// The boxes that hold the row, and the undoing of edits that the page applied.

import { byId, make } from "./dom.js";

const isList = (value) => Array.isArray(value) && value.every((each) => typeof each === "string");

// The text is the last user message, so only the turns around it are shown.
function conversationBox(messages) {
  if (!Array.isArray(messages) || messages.length < 2 || !messages[0]?.role) return [];
  const asked = messages.findLastIndex((each) => each.role === "user");
  const said = ({ content, tool_calls }) =>
    typeof content === "string" && content ? content : JSON.stringify(tool_calls ?? content);
  const lines = messages.map((each, n) => `${each.role}: ${n === asked ? "(the text)" : said(each)}`);
  const box = make("textarea", { rows: 4, dir: "auto", readOnly: true, value: lines.join("\n") });
  return [make("label", { className: "box" }, "The conversation", box)];
}

export class Editor {
  #columns = {};
  #label = null;
  #earlier = [];

  constructor(onChange) {
    this.onChange = onChange;
    for (const id of ["text", "pair", "other-columns"]) {
      byId(id).addEventListener("input", () => onChange());
    }
    byId("undo").addEventListener("click", () => this.#undo());
    byId("forget").addEventListener("click", () => {
      this.#show({ ...this.row, label: null });
      byId("text").focus();
    });
  }

  get row() {
    const [text, pair] = [byId("text").value, byId("pair").value || null];
    return { text, pair, columns: this.#columns, label: this.#label };
  }

  // The answer from before the last edit, if there was one.
  get earlierOutput() {
    return this.#earlier.at(-1)?.output;
  }

  open(row) {
    this.#earlier = [];
    this.#show(row);
  }

  apply(row, output) {
    this.#earlier.push({ row: this.row, output });
    this.#show(row);
  }

  #undo() {
    this.#show(this.#earlier.pop().row);
    if (!this.#earlier.length) byId("text").focus();
  }

  #show(row) {
    byId("text").value = row.text;
    byId("pair").value = row.pair ?? "";
    if (row.pair) byId("pair-part").open = true;
    this.#columns = row.columns;
    this.#label = row.label;
    byId("label-part").hidden = row.label === null;
    byId("label").textContent = [row.label].flat().map((each) => each?.text ?? each).join(", ");
    const editable = Object.entries(row.columns).filter(
      ([name, value]) => name !== "entity_types" && (typeof value === "string" || isList(value)),
    );
    const boxes = editable.map((column) => this.#box(...column));
    byId("other-columns").replaceChildren(...conversationBox(row.columns.messages), ...boxes);
    byId("undo").disabled = !this.#earlier.length;
    this.onChange();
  }

  #box(name, value) {
    const many = Array.isArray(value);
    const box = make("textarea", { rows: many ? 4 : 2, dir: "auto", spellcheck: false });
    box.value = many ? value.join("\n") : value;
    box.addEventListener("input", () => {
      const typed = many ? box.value.split("\n").filter((line) => line.trim()) : box.value;
      this.#columns = { ...this.#columns, [name]: typed };
    });
    return make("label", { className: "box" }, many ? `${name}, one a line` : name, box);
  }
}
