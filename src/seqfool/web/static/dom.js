// Text only ever enters the page as text nodes, or as HTML that the server's templates escaped.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const { data = {}, ...others } = properties;
  const element = Object.assign(document.createElement(tag), others);
  Object.assign(element.dataset, data);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export const about = (text) => make("p", { className: "about" }, text);
export const warning = (text) => make("p", { className: "warning" }, text);
export const code = (text) => make("pre", { tabIndex: 0 }, make("code", {}, text));
export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export function button(text, onClick, className = "") {
  const made = make("button", { className }, text);
  made.addEventListener("click", onClick);
  return made;
}

export function textBox(title, value, onInput, rows = value.length > 60 ? 3 : 1) {
  const box = make("textarea", { rows, value, dir: "auto", spellcheck: false });
  box.addEventListener("input", () => onInput(box.value));
  return make("label", { className: "box" }, title, box);
}

export function withEdits(pieces) {
  const tags = { same: "span", removed: "del", added: "ins" };
  const parts = pieces.map(([kind, text]) => make(tags[kind], {}, text));
  return make("bdi", { className: "text" }, ...parts);
}

// One stop for the Tab key. The arrow keys move among the buttons.
export function fillToolbar(toolbar, all) {
  toolbar.replaceChildren(...all);
  const buttons = all.filter((each) => !each.disabled);
  const focusOn = (chosen) => buttons.forEach((each) => (each.tabIndex = each === chosen ? 0 : -1));
  focusOn(buttons.find((each) => each.ariaPressed === "true") ?? buttons[0]);
  buttons.forEach((button, at) => {
    button.addEventListener("focus", () => focusOn(button));
    button.addEventListener("keydown", (event) => {
      const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: buttons.length - 1 };
      if (event.key in to) {
        event.preventDefault();
        buttons[to[event.key]]?.focus();
      }
    });
  });
}

export function press(button, within) {
  for (const each of within.querySelectorAll("button")) each.ariaPressed = String(each === button);
}
