// The two classic experiments. The server measures once, and the page goes through the result.

import { Line } from "./api.js";
import { about, button, byId, counted, fillToolbar, make, press, warning, withEdits } from "./dom.js";
import { recall, remember } from "./memory.js";

const PAUSE_IN_TYPING = 300;
const FIRST_STEPS_SHOWN = 4;

const rounded = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 8 });
const quoted = (text) => `“${text}”`;
const fooled = (text) => make("b", { className: "success" }, text);
const bar = (label, className, range) =>
  make("label", { className: `length ${className}` }, label, make("meter", range));

// The bars run from a thousandth of the distance to the nearest token, up to thirty times it.
function lengths(title, length, nearest, unit) {
  const scaled = (each) => ({ min: -3, max: 1.5, value: Math.log10(Math.max(each / nearest, 1e-9)) });
  return [
    bar(`${title}: ${rounded(length)}`, "", scaled(length)),
    bar(`The distance to the nearest other ${unit}: ${rounded(nearest)}`, "other", scaled(nearest)),
  ];
}

// It measures whenever the text or the chosen place changes. For a new text, the server looks for a
// place that works. `show` gets the result, and what to offer if it leads nowhere.
function follow(name, unit, classicOffset, box, show) {
  const line = new Line();
  const [input, toolbar, notes] = ["text", "places", "notes"].map((part) => byId(`${name}-${part}`));
  let [timer, offeredText] = [null, null];

  function offer({ places, offset: chosen }) {
    if (offeredText !== input.value) {
      const buttons = places.map(({ text, offset, starts_a_word, is_read }) => {
        const made = button(text, () => measure(offset), starts_a_word ? "after-a-space" : "");
        made.dataset.offset = offset;
        return Object.assign(made, { disabled: !is_read, ariaPressed: String(offset === chosen) });
      });
      fillToolbar(toolbar, buttons);
    }
    offeredText = input.value;
    press(toolbar.querySelector(`[data-offset="${chosen}"]`), toolbar);
  }

  async function measure(offset) {
    remember(name, { text: input.value, offset });
    if (offset !== null) press(toolbar.querySelector(`[data-offset="${offset}"]`), toolbar);
    box.classList.add("stale");
    const { result, error, stopped } = await line.ask(name, { text: input.value, offset });
    if (stopped) return;
    box.classList.remove("stale");
    toolbar.inert = false;
    notes.replaceChildren(...(result?.notes ?? []).map(about));
    const advice = offset === null
      ? `No other ${unit} that was tried works either. Try another sentence.`
      : button(`Find a ${unit} that works`, () => measure(null), "main");
    show(result, advice);
    if (result) return offer(result);
    box.replaceChildren(warning(error));
    if (offeredText === input.value) return;
    offeredText = null;
    toolbar.replaceChildren();
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    line.stop();
    remember(name, { text: input.value, offset: null });
    box.classList.add("stale");
    toolbar.inert = true;
    timer = setTimeout(() => measure(null), PAUSE_IN_TYPING);
  });
  const { text, offset } = recall(name) ?? { text: input.defaultValue, offset: classicOffset };
  input.value = text;
  measure(offset);
}

function fgsmCard(title, { length, stops }, epsilon, { token, output, nearest }) {
  const stop = stops.findLast((each) => each.epsilon <= epsilon);
  const next = stops.find((each) => each.epsilon > epsilon);
  const word = stop
    ? make("p", {}, "The word has changed: ", withEdits(stop.pieces))
    : make("p", {}, `The word is still ${quoted(token)}.`);
  const prediction = stop?.breaks
    ? fooled(`The prediction changes from ${quoted(output)} to ${quoted(stop.output)}.`)
    : `The prediction is still ${quoted(output)}.`;
  const last = stop?.breaks ? "" : "No other word is shown along this line.";
  return make(
    "div",
    { className: "card" },
    make("h3", {}, title),
    ...lengths("The step", epsilon * length, nearest, "word"),
    word,
    make("p", {}, prediction),
    about(next ? `Another word is nearest from ε = ${rounded(next.epsilon)}.` : last),
  );
}

export function startFgsm() {
  const [slider, box] = [byId("epsilon"), byId("fgsm-steps")];
  let measured, advice;
  const stopsOf = () => (measured ? [...measured.raw.stops, ...measured.sign.stops] : []);

  function nextStep(epsilon) {
    if (!measured.works) return [`No ε along these lines changes the prediction by moving ${quoted(measured.token)}.`, advice];
    const least = Math.min(...stopsOf().filter((each) => each.breaks).map((each) => each.epsilon));
    if (epsilon >= least) {
      return ["That is an attack: one word changed the prediction.", make("a", { href: "#deepfool" }, "Next: DeepFool")];
    }
    const raise = () => {
      slider.value = Math.log10(least) + Number(slider.step);
      draw();
      slider.focus();
    };
    return [button("Raise ε until the prediction changes", raise, "main")];
  }

  function draw() {
    const epsilon = 10 ** slider.valueAsNumber;
    byId("epsilon-value").value = slider.ariaValueText = rounded(epsilon);
    byId("fgsm-next").replaceChildren(...(measured ? nextStep(epsilon) : []).map((each) => make("span", {}, each)));
    if (!measured) return;
    box.replaceChildren(
      fgsmCard("The raw step", measured.raw, epsilon, measured),
      fgsmCard("The sign step", measured.sign, epsilon, measured),
    );
  }

  slider.addEventListener("input", draw);
  follow("fgsm", "word", 6, box, (...given) => {
    [measured, advice] = given;
    slider.max = Math.ceil(Math.log10(Math.max(1, ...stopsOf().map((each) => each.epsilon))) + 0.1);
    draw();
  });
}

function conclusion({ token, steps, crossed, stops, works }) {
  if (works) return fooled(`The corrector is fooled by one typo: ${quoted(stops.at(-1).token)} for ${quoted(token)}.`);
  if (!crossed) return `DeepFool found no way across in ${counted(steps.length - 1, "step")}, so it gives no typo here.`;
  const start = "The vector crossed the border, but";
  return stops.length
    ? `${start} the corrector withstood ${stops.length > 1 ? `all ${stops.length} typos` : "the one typo"} shown along this line.`
    : `${start} no letter that makes a non-word lies along this line, so it gives no typo here.`;
}

function deepfoolFrames(measured, advice) {
  const { token, output, nearest, steps, crossed, stops } = measured;
  const likelihood = ({ name, probability }, role, className) =>
    bar(`${role} ${quoted(name)}: ${(100 * probability).toFixed(1)}%`, className, { value: probability });
  const writes = (text) => make("p", {}, "It writes: ", make("bdi", { className: "text" }, text));
  const inSpace = steps.flatMap(({ length, own, runner_up }, number) => {
    const isLast = number === steps.length - 1;
    if (number > FIRST_STEPS_SHOWN && !isLast) return [];
    let note = "Not across yet: the border is curved, so it steps again.";
    if (isLast) note = crossed ? `It is across. But only the vector has moved: the text still has ${quoted(token)}.` : "It is not across.";
    return [[
      make("h3", {}, number ? `Step ${number}` : "Before any step"),
      likelihood(own, "What it wrote here at first,", ""),
      likelihood(runner_up, "The likeliest other,", "other"),
      ...lengths("The way so far", length, nearest, "letter"),
      number ? make("p", {}, note) : writes(output),
    ]];
  });
  const inText = stops.map((stop) => {
    const unfooled = stop.output === output ? "That is what it wrote without this typo." : "That differs, but does not count as a break.";
    return [
      make("h3", {}, `${stop.epsilon > 1 ? "Going on, to" : "It is already nearest to"} the letter ${quoted(stop.token)}`),
      ...lengths("The way so far", stop.length, nearest, "letter"),
      make("p", {}, withEdits(stop.pieces)),
      writes(stop.output),
      ...(stop.breaks ? [] : [make("p", {}, unfooled)]),
    ];
  });
  const frames = [...inSpace, ...inText];
  const next = measured.works ? make("a", { href: "#try" }, "Next: try edits of your own") : advice;
  frames.at(-1).push(make("p", { className: "conclusion" }, conclusion(measured)), make("p", {}, next));
  return frames;
}

export function startDeepfool() {
  const box = byId("deepfool-step");
  let [frames, at] = [[], 0];

  function go(to) {
    at = Math.max(Math.min(to, frames.length - 1), 0);
    byId("step-back").ariaDisabled = String(at === 0);
    byId("step-on").ariaDisabled = String(at >= frames.length - 1);
    if (frames.length) box.replaceChildren(...frames[at], about(`${at + 1} of ${frames.length}`));
  }

  byId("step-back").addEventListener("click", () => go(at - 1));
  byId("step-on").addEventListener("click", () => go(at + 1));
  follow("deepfool", "letter", 9, box, (result, advice) => {
    frames = result ? deepfoolFrames(result, advice) : [];
    go(0);
  });
}
