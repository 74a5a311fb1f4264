// The main screen: the answers follow the row and the settings.

import { Line } from "./api.js";
import { about, byId, make } from "./dom.js";
import { Editor } from "./editor.js";
import { HeatMap } from "./heat.js";
import { showRows } from "./rows.js";
import { Searches } from "./searches.js";

const fillSelect = (id, names) => byId(id).replaceChildren(...names.map((name) => new Option(name)));

function settings() {
  return {
    model: byId("model").selectedIndex,
    defence: byId("defend").checked ? byId("defence").selectedIndex : null,
    edits: byId("edits").selectedIndex,
    effort: byId("effort").value,
    max_edits: Number(byId("max-edits").value) || null,
    target: byId("target").value.trim() || null,
  };
}

export function startTrying(setup) {
  const lines = { bare: new Line(), defended: new Line() };
  let output;
  const editor = new Editor(follow);
  const question = () => ({ row: editor.row, settings: settings() });
  const heat = new HeatMap((row) => {
    editor.apply(row, output);
    byId("undo").focus();
  });

  // Each answer has its own request, so a slow defence does not hold up the bare model's.
  async function answer(name, asked) {
    const box = byId(name);
    box.classList.add("stale");
    const slow = () => box.replaceChildren(about("Working…"));
    const { result, error, stopped } = await lines[name].ask("answer", asked, () => {
      if (!box.firstChild) slow();
    });
    if (stopped) return;
    box.classList.remove("stale");
    if (error) box.replaceChildren(make("p", { className: "warning" }, error));
    else box.innerHTML = result.html;
    if (name !== "bare") return;
    output = result?.output;
    const before = editor.earlierOutput;
    const isKnown = before !== undefined && output !== undefined;
    const change = before === output ? "The last edit left it as it was." : `Before the last edit: ${before}`;
    byId("changed").textContent = isKnown ? change : "";
  }

  function follow() {
    const { row, settings: chosen } = question();
    const { model, defence } = chosen;
    const isEmpty = !row.text.trim();
    byId("defended-part").hidden = defence === null;
    for (const name of ["bare", "defended"]) {
      if (isEmpty || (name === "defended" && defence === null)) {
        lines[name].stop();
        byId(name).replaceChildren();
      } else answer(name, { row, settings: name === "bare" ? { model } : { model, defence } });
    }
    if (isEmpty) byId("changed").textContent = "";
    heat.follow(isEmpty ? null : question());
  }

  function chooseModel() {
    const model = setup.models[byId("model").selectedIndex];
    byId("output-type").textContent = model.output_type;
    fillSelect("edits", model.edits);
    fillSelect("defence", model.defences);
    fillSelect("labels", model.labels);
    byId("defend").checked = model.defended;
    byId("effort").value = model.effort;
    byId("target").value = "";
    byId("pair-part").hidden = !model.takes_a_pair;
    byId("pair-part").open = model.needs_a_pair;
    editor.open(model.row);
  }

  function open(row, edited) {
    editor.open(row);
    if (edited) editor.apply(edited, undefined);
    byId("text").focus();
  }

  new Searches(question, (asked, edited) => {
    if (asked.settings.model !== byId("model").selectedIndex) {
      byId("model").selectedIndex = asked.settings.model;
      chooseModel();
    }
    open(asked.row, edited);
  });
  showRows(setup, open);
  fillSelect("model", setup.models.map((model) => model.name));
  byId("model").addEventListener("change", chooseModel);
  byId("defend").addEventListener("change", follow);
  byId("defence").addEventListener("change", () => {
    byId("defend").checked = true;
    follow();
  });
  for (const id of ["edits", "target"]) byId(id).addEventListener("change", follow);
  chooseModel();
}
