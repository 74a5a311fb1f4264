// The two classic experiments. The server measures once, and the page goes through the result.

import { Line } from "./api.js";
import { about, byId, fillToolbar, make, press, warning, withEdits } from "./dom.js";

const rounded = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 8 });
const quoted = (text) => `“${text}”`;
const bar = (label, className, range) =>
  make("label", { className: `length ${className}` }, label, make("meter", range));

// The bars run from a thousandth of the distance to the nearest token, up to thirty times it.
function lengths(step, nearest, unit) {
  const scaled = (length) => ({ min: -3, max: 1.5, value: Math.log10(Math.max(length / nearest, 1e-9)) });
  return [
    bar(`The step: ${rounded(step)}`, "", scaled(step)),
    bar(`The distance to the nearest other ${unit}: ${rounded(nearest)}`, "other", scaled(nearest)),
  ];
}

// It measures whenever the text or the chosen place changes. Offsets count code points.
function follow(name, pattern, firstOffset, box, show) {
  const line = new Line();
  const [input, toolbar] = [byId(`${name}-text`), byId(`${name}-places`)];
  let chosen = firstOffset;

  async function measure(button, offset) {
    chosen = offset;
    press(button, toolbar);
    box.classList.add("stale");
    const { result, error, stopped } = await line.ask(name, { text: input.value, offset });
    if (stopped) return;
    box.classList.remove("stale");
    show(result);
    if (error) box.replaceChildren(warning(error));
  }

  function offer() {
    const places = Array.from(input.value.matchAll(pattern), (found) => {
      const offset = Array.from(input.value.slice(0, found.index)).length;
      const startsAWord = input.value[found.index - 1] === " ";
      const button = make("button", { className: startsAWord ? "after-a-space" : "" }, found[0]);
      button.addEventListener("click", () => measure(button, offset));
      return [button, offset];
    });
    const place = places.findLast(([, offset]) => offset <= chosen) ?? places[0];
    if (place) place[0].ariaPressed = "true";
    fillToolbar(toolbar, places.map(([button]) => button));
    if (place) measure(...place);
    else {
      line.stop();
      show(undefined);
      box.replaceChildren();
    }
  }

  input.addEventListener("input", offer);
  offer();
}

function fgsmCard(title, { length, stops }, epsilon, { token, output, nearest }) {
  const stop = stops.findLast((each) => each.epsilon <= epsilon);
  const next = stops.find((each) => each.epsilon > epsilon);
  const word = stop
    ? make("p", {}, "The word has changed: ", withEdits(stop.pieces))
    : make("p", {}, `The word is still ${quoted(token)}.`);
  const prediction = stop?.breaks
    ? make("b", { className: "success" }, `The prediction changes from ${quoted(output)} to ${quoted(stop.output)}.`)
    : `The prediction is still ${quoted(output)}.`;
  const last = stop?.breaks ? "" : "No other word is shown along this line.";
  return make(
    "div",
    { className: "card" },
    make("h3", {}, title),
    ...lengths(epsilon * length, nearest, "word"),
    word,
    make("p", {}, prediction),
    about(next ? `Another word is nearest from ε = ${rounded(next.epsilon)}.` : last),
  );
}

export function startFgsm() {
  const [slider, box] = [byId("epsilon"), byId("fgsm-steps")];
  let measured;

  function draw() {
    const epsilon = 10 ** slider.valueAsNumber;
    byId("epsilon-value").value = slider.ariaValueText = rounded(epsilon);
    if (!measured) return;
    box.replaceChildren(
      fgsmCard("The raw step", measured.raw, epsilon, measured),
      fgsmCard("The sign step", measured.sign, epsilon, measured),
    );
  }

  slider.addEventListener("input", draw);
  follow("fgsm", /\S+/gu, 6, box, (result) => {
    measured = result;
    const stops = measured ? [...measured.raw.stops, ...measured.sign.stops] : [];
    slider.max = Math.ceil(Math.log10(Math.max(1, ...stops.map((each) => each.epsilon))) + 0.1);
    draw();
  });
}

function deepfoolFrames({ token, output, nearest, steps, crossed, stops }) {
  const likelihood = ({ name, probability }, role, className) =>
    bar(`${role} ${quoted(name)}: ${(100 * probability).toFixed(1)}%`, className, { value: probability });
  const inSpace = steps.map(({ length, own, runner_up }, number) => {
    let note = number ? "Not across yet: the border is curved, so it steps again." : `It writes: ${output}`;
    if (number === steps.length - 1) {
      note = crossed ? `It is across. But the text still has ${quoted(token)}.` : "It found no way across.";
    }
    return [
      make("h3", {}, number ? `Step ${number}` : "Before any step"),
      likelihood(own, "The corrector's own letter here,", ""),
      likelihood(runner_up, "The runner-up,", "other"),
      ...lengths(length, nearest, "letter"),
      make("p", {}, note),
    ];
  });
  const inText = stops.map((stop) => [
    make("h3", {}, `Going on, to the letter ${quoted(stop.token)}`),
    ...lengths(stop.epsilon * steps.at(-1).length, nearest, "letter"),
    make("p", {}, withEdits(stop.pieces)),
    make("p", {}, "It writes: ", make("bdi", { className: "text" }, stop.output)),
    make("p", {}, stop.breaks ? make("b", { className: "success" }, "The corrector is fooled.") : "The corrector corrects this typo."),
  ]);
  return [...inSpace, ...inText];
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
  follow("deepfool", /\p{L}/gu, 9, box, (result) => {
    frames = result ? deepfoolFrames(result) : [];
    go(0);
  });
}
