// The rows of --run or --input, to choose from.

import { byId, counted, make } from "./dom.js";

const LISTED = 50;

export function showRows({ rows, of }, open) {
  function item({ id, shown, status, row, broken }) {
    const button = make(
      "button",
      {},
      make("span", { className: "about" }, `#${id}`),
      make("bdi", { className: "text" }, shown),
      status ? make("b", { className: broken ? "success" : "" }, status) : null,
    );
    button.addEventListener("click", () => open(row, broken));
    return make("li", {}, button);
  }

  function list() {
    const wanted = byId("row-search").value.toLowerCase();
    const found = rows.filter((each) => `#${each.id} ${each.shown}`.toLowerCase().includes(wanted));
    byId("row-list").replaceChildren(...found.slice(0, LISTED).map(item));
    const notes = [
      found.length > LISTED && `Search to find the other ${found.length - LISTED}.`,
      rows.some((each) => each.broken) && "A broken row opens with its edits. Undo takes them out.",
    ];
    byId("rows-more").textContent = notes.filter(Boolean).join(" ");
  }

  byId("rows").hidden = !rows.length;
  byId("rows").open = true;
  byId("rows-title").textContent =
    rows.length < of ? `${rows.length} of ${counted(of, "row")}` : counted(of, "row");
  byId("row-search").addEventListener("input", list);
  list();
}
