// Each screen starts when it is first shown.

import { readSetup } from "./api.js";
import { byId } from "./dom.js";
import { startDeepfool, startFgsm } from "./experiments.js";
import { startTrying } from "./trying.js";

const waiting = {
  try: async () => startTrying(await readSetup()),
  fgsm: startFgsm,
  deepfool: startDeepfool,
};
const screens = Object.keys(waiting);

async function show() {
  const name = screens.find((each) => location.hash === `#${each}`) ?? screens[0];
  for (const each of screens) byId(`screen-${each}`).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  const start = waiting[name];
  delete waiting[name];
  try {
    await start?.();
  } catch (error) {
    byId("trouble").hidden = false;
    byId("trouble").textContent = `The page could not start: ${error.message}`;
  }
}

addEventListener("hashchange", show);
show();
