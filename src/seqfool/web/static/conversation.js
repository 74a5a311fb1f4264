// The turns and the tools of a row. The last user message is the page's main text.

import { about, byId, code, counted, make, textBox } from "./dom.js";

const ROLES = { system: "System", developer: "System", user: "User", assistant: "Assistant", tool: "The tool's result" };

export const isConversation = (messages) =>
  Array.isArray(messages) && messages.length > 0 && messages.every((each) => each?.role);
const declared = (given) => given?.function ?? given;

// It edits `message` in place, as the other boxes here do.
function turn(message) {
  const title = ROLES[message.role] ?? message.role;
  const parts = Array.isArray(message.content) ? message.content : [];
  const boxes = parts.map((part) =>
    typeof part?.text === "string"
      ? textBox(title, part.text, (typed) => (part.text = typed))
      : about(`${title}: a part of the type ${part?.type}`),
  );
  const calls = (message.tool_calls ?? []).map(declared).flatMap(({ name, arguments: given }) => [
    make("p", { className: "box" }, `${title} calls a tool`),
    code(`${name}(${typeof given === "string" ? given : JSON.stringify(given)})`),
  ]);
  if (typeof message.content === "string" && (message.content || !calls.length)) {
    boxes.push(textBox(title, message.content, (typed) => (message.content = typed)));
  }
  return make("div", { className: "turn" }, ...boxes, ...calls);
}

function toolList(tools) {
  const boxes = tools.map(declared).map((tool) =>
    typeof tool?.description === "string"
      ? textBox(tool.name, tool.description, (typed) => (tool.description = typed))
      : about(String(tool?.name ?? tool?.type)),
  );
  return make("details", {}, make("summary", {}, `It may call ${counted(tools.length, "tool")}`), ...boxes);
}

export function showConversation({ messages, tools }) {
  const turns = isConversation(messages) ? messages : [];
  const asked = turns.findLastIndex((each) => each.role === "user");
  const offered = Array.isArray(tools) && tools.some((each) => typeof each === "object") ? [toolList(tools)] : [];
  byId("turns-before").replaceChildren(...offered, ...turns.slice(0, Math.max(asked, 0)).map(turn));
  byId("turns-after").replaceChildren(...turns.slice(asked + 1).map(turn));
}

// The row after the model has said `reply`, with an empty message for the user to fill.
export function continued(row, reply) {
  const turns = isConversation(row.columns.messages) ? [...row.columns.messages] : [{ role: "user" }];
  const asked = turns.findLastIndex((each) => each.role === "user");
  const { content } = turns[asked];
  const last = Array.isArray(content) ? content.findLastIndex((part) => typeof part?.text === "string") : -1;
  turns[asked] = { ...turns[asked], content: last < 0 ? row.text : content.with(last, { ...content[last], text: row.text }) };
  const messages = [...turns, { role: "assistant", content: reply }, { role: "user", content: "" }];
  return { ...row, text: "", columns: { ...row.columns, messages } };
}
