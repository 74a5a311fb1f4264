// The main screen: the answers follow the row and the settings.

import { Line } from "./api.js";
import { continued } from "./conversation.js";
import { about, byId, isSame, warning } from "./dom.js";
import { Editor } from "./editor.js";
import { HeatMap } from "./heat.js";
import { recall, remember } from "./memory.js";
import { showRows } from "./rows.js";
import { Searches } from "./searches.js";

const CONTROLS = ["defence", "edits", "effort", "max-edits", "target"];

const fillSelect = (id, names) => byId(id).replaceChildren(...names.map((name) => new Option(name)));

function settings() {
  const most = byId("max-edits").value.trim();
  return {
    model: byId("model").selectedIndex,
    defence: byId("defend").checked ? byId("defence").selectedIndex : null,
    edits: byId("edits").selectedIndex,
    effort: byId("effort").value,
    max_edits: most || null,
    target: byId("target").value.trim() || null,
    field: byId("field").value || null,
  };
}

// It returns whether the part that was chosen is gone.
function offerParts(parts, chosen = byId("field").value) {
  const offered = Array.from(byId("field").options, (each) => each.value);
  if (!isSame(offered, ["", ...parts])) {
    byId("field").replaceChildren(new Option("Default", ""), ...parts.map((name) => new Option(name)));
  }
  byId("field").value = parts.includes(chosen) ? chosen : "";
  byId("field-part").hidden = !parts.length;
  return byId("field").value !== chosen;
}

export function startTrying(setup) {
  const lines = { bare: new Line(), defended: new Line() };
  const earlier = recall("try");
  let latest;
  const editor = new Editor(follow);
  const question = () => ({ row: editor.row, settings: settings() });
  const heat = new HeatMap((row) => {
    editor.apply(row, latest?.output);
    byId("undo").focus();
  });
  const searches = new Searches({
    question,
    onChange: keep,
    onProved: (asked) => heat.showProved(asked),
    onFound(asked, edited) {
      if (asked.settings.model !== byId("model").selectedIndex) offerModel(asked.settings.model);
      open(asked.row, edited);
    },
  });

  function keep() {
    const values = Object.fromEntries(CONTROLS.map((id) => [id, byId(id).value]));
    const { model, defence, field } = settings();
    remember("try", { key: setup.key, model, defence, field, values, editor: editor.state, searches: searches.state });
  }

  // Each answer has its own request, so a slow defence does not hold up the bare model's.
  async function answer(name, asked) {
    const box = byId(name);
    box.classList.add("stale");
    const { result, error, stopped } = await lines[name].ask("answer", asked, () => {
      if (!box.firstChild) box.replaceChildren(about("Working…"));
    });
    if (stopped) return;
    box.classList.remove("stale");
    if (error) box.replaceChildren(warning(error));
    else box.innerHTML = result.html;
    if (name !== "bare") return;
    latest = result;
    byId("reply").disabled = !result?.reply;
    const before = editor.earlierOutput;
    const change = before === result?.output ? "The last edit left it as it was." : `Before the last edit: ${before}`;
    byId("changed").textContent = result && before !== undefined ? change : "";
    if (result && offerParts(result.parts)) followSettings();
  }

  function follow() {
    const { row, settings: chosen } = question();
    const { model, defence } = chosen;
    const isEmpty = !row.text.trim();
    byId("defended-part").hidden = defence === null;
    byId("reply").disabled = true;
    for (const name of ["bare", "defended"]) {
      if (isEmpty || (name === "defended" && defence === null)) {
        lines[name].stop();
        byId(name).replaceChildren();
      } else answer(name, { row, settings: name === "bare" ? { model } : { model, defence } });
    }
    if (isEmpty) byId("changed").textContent = "";
    heat.follow(question());
    keep();
  }

  // These controls lie beside the buttons, which must not move from under the pointer.
  function followSettings() {
    heat.follow(question(), { keepsItsHeight: true });
    keep();
  }

  function offerModel(number) {
    const model = setup.models[number];
    byId("model").selectedIndex = number;
    byId("output-type").textContent = model.output_type;
    fillSelect("edits", model.edits);
    fillSelect("defence", model.defences);
    fillSelect("labels", model.labels);
    byId("defend").checked = model.defended;
    byId("effort").value = model.effort;
    byId("target").value = "";
    byId("pair-part").hidden = !model.takes_a_pair;
    byId("pair-part").open = model.needs_a_pair;
    byId("reply").hidden = !model.takes_turns;
    return model;
  }

  function open(row, edited) {
    editor.open(row);
    if (edited) editor.apply(edited, undefined);
    byId("text").focus();
  }

  showRows(setup, open);
  fillSelect("model", setup.models.map((model) => model.name));
  byId("model").addEventListener("change", () => {
    const { row } = offerModel(byId("model").selectedIndex);
    if (editor.isChanged && editor.row.text.trim()) follow();
    else editor.open(row);
  });
  byId("defend").addEventListener("change", follow);
  byId("defence").addEventListener("change", () => {
    byId("defend").checked = true;
    follow();
  });
  byId("reply").addEventListener("click", () => open(continued(editor.row, latest.reply)));
  for (const id of ["edits", "field"]) byId(id).addEventListener("change", followSettings);
  byId("target").addEventListener("input", followSettings);
  for (const id of ["effort", "max-edits"]) byId(id).addEventListener("input", keep);

  if (earlier?.key === setup.key) {
    offerModel(earlier.model);
    for (const id of CONTROLS) byId(id).value = earlier.values[id];
    byId("defend").checked = earlier.defence !== null;
    if (earlier.field) offerParts([earlier.field], earlier.field);
    editor.restore(earlier.editor);
    searches.restore(earlier.searches);
  } else {
    // The columns and the results of another model would not fit, but its text does.
    const { row } = offerModel(0);
    const { text, pair } = earlier?.editor.row.text ? earlier.editor.row : row;
    editor.restore({ row: { ...row, text, pair: byId("pair-part").hidden ? row.pair : pair }, given: row });
  }
}
