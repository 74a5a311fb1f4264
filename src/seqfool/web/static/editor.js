// The boxes that hold the row. Whatever the page puts in them can be undone, and no typing is lost.

import { showConversation } from "./conversation.js";
import { byId, isSame, textBox } from "./dom.js";

const STEPS_KEPT = 50;
const isList = (value) => Array.isArray(value) && value.every((each) => typeof each === "string");

// The one stretch of `from` that must be replaced to make `to`.
function difference(from, to) {
  const shorter = Math.min(from.length, to.length);
  let [start, tail] = [0, 0];
  while (start < shorter && from[start] === to[start]) start++;
  while (start + tail < shorter && from.at(-1 - tail) === to.at(-1 - tail)) tail++;
  return { start, end: from.length - tail, text: to.slice(start, to.length - tail) };
}

// It takes the page's change, from `before` to `after`, out of what has become `now` by typing.
// Where both touched the same place, the result is `before`, and Redo has the typing.
function without(before, after, now) {
  if (isSame(after, now)) return before;
  if (isSame(before, after)) return now;
  if ([before, after, now].every((each) => typeof each === "string")) {
    const [undone, typed] = [difference(after, before), difference(after, now)];
    const [first, second] = undone.end <= typed.start ? [undone, typed] : [typed, undone];
    if (first.end > second.start) return before;
    return after.slice(0, first.start) + first.text + after.slice(first.end, second.start) + second.text + after.slice(second.end);
  }
  const shapes = [before, after, now].map((each) => each && typeof each === "object" && Object.keys(each));
  if (!shapes[0] || !shapes.every((each) => isSame(each, shapes[0]))) return before;
  const merged = shapes[0].map((key) => [key, without(before[key], after[key], now[key])]);
  return Array.isArray(before) ? merged.map(([, value]) => value) : Object.fromEntries(merged);
}

export class Editor {
  #columns = {};
  #label = null;
  #given = null;
  #earlier = [];
  #later = [];

  constructor(onChange) {
    this.onChange = onChange;
    for (const id of ["text", "pair", "other-columns", "turns-before", "turns-after"]) {
      byId(id).addEventListener("input", () => onChange());
    }
    byId("undo").addEventListener("click", () => this.#undo());
    byId("redo").addEventListener("click", () => this.#redo());
    byId("forget").addEventListener("click", () => {
      this.#show({ ...this.row, label: null });
      byId("text").focus();
    });
  }

  get row() {
    const [text, pair] = [byId("text").value, byId("pair").value || null];
    return structuredClone({ text, pair, columns: this.#columns, label: this.#label });
  }

  // Whether the boxes hold anything but the row that was last opened.
  get isChanged() {
    return !isSame(this.row, this.#given);
  }

  // The answer from before the last edit, if nothing was typed since.
  get earlierOutput() {
    const last = this.#earlier.at(-1);
    return last && isSame(last.edited, this.row) ? last.output : undefined;
  }

  get state() {
    return { row: this.row, given: this.#given, earlier: this.#earlier, later: this.#later };
  }

  restore({ row, given = null, earlier = [], later = [] }) {
    [this.#given, this.#earlier, this.#later] = [given, earlier, later];
    this.#show(row);
  }

  open(row) {
    if (this.row.text && !isSame(row, this.row)) this.#push({ row: this.row });
    this.#given = row;
    this.#show(row);
  }

  apply(edited, output) {
    this.#push({ row: this.row, edited, output });
    this.#show(edited);
  }

  #push(step) {
    this.#earlier = [...this.#earlier, step].slice(-STEPS_KEPT);
    this.#later = this.#later.filter((each) => each.isTyped);
  }

  #undo() {
    const { row, edited, output } = this.#earlier.pop();
    const now = this.row;
    this.#later.push({ row: now, isEdit: Boolean(edited), output, isTyped: !isSame(now, edited) });
    this.#show(edited ? without(row, edited, now) : row);
    if (!this.#earlier.length) byId("text").focus();
  }

  #redo() {
    const { row, isEdit, output, isTyped } = this.#later.pop();
    this.#earlier.push(isEdit && !isTyped ? { row: this.row, edited: row, output } : { row: this.row });
    this.#show(row);
    if (!this.#later.length) byId("text").focus();
  }

  #show(row) {
    byId("text").value = row.text;
    byId("pair").value = row.pair ?? "";
    if (row.pair) byId("pair-part").open = true;
    this.#columns = structuredClone(row.columns);
    this.#label = row.label;
    byId("label-part").hidden = row.label === null;
    byId("label").textContent = [row.label].flat().map((each) => each?.text ?? each).join(", ");
    const editable = Object.entries(row.columns).filter(
      ([name, value]) => name !== "entity_types" && (typeof value === "string" || isList(value)),
    );
    byId("other-columns").replaceChildren(...editable.map((column) => this.#box(...column)));
    showConversation(this.#columns);
    byId("undo").disabled = !this.#earlier.length;
    byId("redo").disabled = !this.#later.length;
    this.onChange();
  }

  #box(name, value) {
    if (!Array.isArray(value)) return textBox(name, value, (typed) => (this.#columns[name] = typed));
    const keep = (typed) => (this.#columns[name] = typed.split("\n").filter((line) => line.trim()));
    return textBox(`${name}, one a line`, value.join("\n"), keep, 4);
  }
}
