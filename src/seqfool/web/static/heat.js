// The heat map, and the worst edits of the word or character that is chosen in it.

import { Line } from "./api.js";
import { about, byId, counted, fillToolbar, isSame, make, press, withEdits } from "./dom.js";

const PAUSE_IN_TYPING = 350;
const LEVELS = ["not fragile", "slightly fragile", "fairly fragile", "fragile", "most fragile"];
// Where no edit broke the text, no word is fragile, however far it moves the score.
const CALM_LEVELS = ["not at all", "slightly", "somewhat", "much", "most"].map((each) => `moves the score ${each}`);
const CALM_NOTE = "The stronger a word's colour, the more it moves the score. Choose a word for its worst edits.";

// The map shows single edits, whatever the effort and the budget of a search.
function forOneEdit({ row, settings }) {
  const { effort, max_edits, ...others } = settings;
  return { row, settings: others };
}

function cell({ text, level }, choose, ...children) {
  const levels = byId("fragile").classList.contains("calm") ? CALM_LEVELS : LEVELS;
  const label = `${text}: ${levels[level] ?? "no edit tried"}`;
  const properties = { ariaLabel: label, title: label, ariaPressed: "false" };
  const button = make("button", { ...properties, data: { level: level ?? "none" } }, ...children);
  button.addEventListener("click", () => choose(button));
  return button;
}

export class HeatMap {
  #mapLine = new Line();
  #editsLine = new Line();
  #timer = null;
  #drawn = null;
  #proved = null;

  constructor(onEdit) {
    this.onEdit = onEdit;
  }

  // `asked` is the row and the settings.
  follow(asked, { keepsItsHeight = false } = {}) {
    const question = asked.row.text.trim() ? forOneEdit(asked) : null;
    byId("fragile").style.minHeight = keepsItsHeight ? `${byId("fragile").offsetHeight}px` : "";
    this.#drawn = null;
    clearTimeout(this.#timer);
    this.#mapLine.stop();
    this.#editsLine.stop();
    byId("place").hidden = true;
    byId("heat").inert = true;
    byId("heat").classList.add("stale");
    byId("heat-note").textContent = question ? "Trying edits…" : "";
    if (question) this.#timer = setTimeout(() => this.#draw(question), PAUSE_IN_TYPING);
    else byId("heat").replaceChildren();
  }

  showProved(asked) {
    this.#proved = forOneEdit(asked);
    if (isSame(this.#drawn, this.#proved)) byId("heat-note").textContent = `It is proved that no single edit breaks this text. ${CALM_NOTE}`;
  }

  async #draw(question) {
    const { result, error } = await this.#mapLine.ask("heat", question);
    if (error) {
      byId("heat").replaceChildren();
      byId("heat-note").textContent = error;
    }
    if (!result) return;
    if (result.edits) return this.#showRewrites(result);
    byId("fragile").classList.toggle("calm", !result.has_a_break);
    const parts = result.fields.flatMap(({ name, words }) => {
      const toolbar = make("div", { className: "cells", role: "toolbar", dir: "auto" });
      toolbar.ariaLabel = `The words of the ${name}`;
      fillToolbar(toolbar, words.map((word) => this.#word(question, name, word)));
      return result.fields.length > 1 || name !== "text" ? [about(name), toolbar] : [toolbar];
    });
    byId("heat").replaceChildren(...parts);
    byId("heat").inert = false;
    byId("heat").classList.remove("stale");
    const tried = counted(result.tried, "random edit");
    const note = result.has_a_break
      ? `From ${tried}. Words with more colour took more harm, and so did underlined characters. ` +
        "A plain word is no proof. Choose a word for its worst edits."
      : `No break was found in ${tried}, which is no proof. ${CALM_NOTE}`;
    byId("heat-note").textContent = result.tried ? note : "None of the chosen edits is possible in this text.";
    this.#drawn = result.tried ? question : null;
    if (this.#proved) this.showProved(this.#proved);
  }

  // A change such as another name or a greeting belongs to the whole row, and not to one word.
  #showRewrites({ tried, edits }) {
    byId("heat").replaceChildren();
    byId("characters").replaceChildren();
    byId("heat-note").textContent = edits.length ? "" : "None of the chosen edits is possible in this row.";
    byId("edits-note").textContent = `The worst of ${counted(tried, "change")} of the row. Choose one to apply it.`;
    byId("edit-list").replaceChildren(...edits.map((edit) => this.#edit(edit)));
    byId("place").hidden = !edits.length;
  }

  #word(question, field, word) {
    const letters = word.characters
      .slice(0, Array.from(word.text).length)
      .map(({ text, level }) => make("span", { data: { level } }, text));
    // Marks and joined scripts must not be cut into pieces.
    const isPlain = /^[!-~]+$/.test(word.text) && word.characters[0].text === word.text[0];
    const choose = (button) => {
      press(button, byId("heat"));
      fillToolbar(
        byId("characters"),
        word.characters.map((each) => this.#character(question, field, each)),
      );
      byId("place").hidden = false;
      this.#list({ ...question, field, start: word.start, end: word.end }, word.text);
    };
    return cell(word, choose, ...(isPlain ? letters : [word.text]));
  }

  #character(question, field, character) {
    const choose = (button) => {
      press(button, byId("characters"));
      const { start, text } = character;
      this.#list({ ...question, field, start, end: start + 1 }, text);
    };
    return cell(character, choose, character.text);
  }

  async #list(question, name) {
    const note = byId("edits-note");
    note.textContent = `Trying edits of “${name}”…`;
    byId("edit-list").replaceChildren();
    const { result, error } = await this.#editsLine.ask("edits", question);
    if (error) note.textContent = error;
    if (!result) return;
    note.textContent = result.edits.length
      ? `The worst of ${counted(result.tried, "edit")} of “${name}”. Choose one to apply it.`
      : `None of the chosen edits is possible at “${name}”.`;
    byId("edit-list").replaceChildren(...result.edits.map((edit) => this.#edit(edit)));
  }

  #edit({ pieces, breaks, flagged, answer, row }) {
    const otherwise = flagged ? "flagged" : "withstood";
    const verdict = make("b", { className: breaks ? "success" : "" }, breaks ? "breaks it" : otherwise);
    const shown = [withEdits(pieces), verdict, make("bdi", { className: "about" }, answer)];
    const button = make("button", { disabled: !row }, ...shown);
    button.addEventListener("click", () => this.onEdit(row));
    return make("li", {}, button);
  }
}
