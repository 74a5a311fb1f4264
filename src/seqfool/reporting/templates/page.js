// Only the rows on show are in the document, so that 10,000 of them stay quick.
for (const browser of document.querySelectorAll(".browser")) {
  const list = browser.querySelector("ol");
  const [search, status, order] = browser.querySelectorAll("input, select");
  const more = browser.querySelector("button");
  const without = (item, tag) => {
    const parts = [...item.querySelectorAll(".text")].flatMap((text) => [...text.childNodes]);
    return parts.filter((part) => part.nodeName !== tag).map((part) => part.textContent).join("");
  };
  const rows = [...list.children].map((item) => ({ item, ...item.dataset }));
  const textOf = (row) =>
    (row.text ??= [row.item.textContent, without(row.item, "INS"), without(row.item, "DEL")]
      .join("\n")
      .toLowerCase());
  const FIRST = 10;
  let limit = FIRST;

  const show = () => {
    const wanted = search.value.toLowerCase();
    const key = order.value.replace("-", "");
    const sign = order.value.startsWith("-") ? -1 : 1;
    const rank = (row) => (key === "edits" && row.edits === "0" ? 1e9 : sign * row[key]);
    const matching = rows
      .filter((row) => !status.value || row.status === status.value)
      .filter((row) => !wanted || textOf(row).includes(wanted))
      .sort((a, b) => rank(a) - rank(b));
    const shown = matching.slice(0, limit).map((row) => row.item);
    for (const item of shown) item.hidden = false;
    list.replaceChildren(...shown);
    browser.querySelector(".count").textContent = `Showing ${shown.length} of ${matching.length}.`;
    more.hidden = shown.length === matching.length;
  };

  const controls = browser.querySelector(".controls");
  controls.hidden = false;
  controls.addEventListener("input", () => { limit = FIRST; show(); });
  more.addEventListener("click", () => { limit += 100; show(); });
  show();
}

// A table that is too wide shows each row as a block, with a heading before every cell.
const fitting = new ResizeObserver((entries) => requestAnimationFrame(() => {
  for (const { target } of entries) {
    target.classList.remove("stacked");
    target.classList.toggle("stacked", target.scrollWidth > target.clientWidth);
  }
}));
for (const table of document.querySelectorAll(".scrolls > table")) {
  const headings = table.rows[0].cells;
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex]?.textContent ?? "";
  fitting.observe(table.parentElement);
}
