import { $, element, plural, sentence } from "../playground/marks.js";
import { card, entry, named } from "./cards.js";

const KEYS = "123456789abcdefghijklmnopqrstvwxyz"; // without U, which undoes
const UNREAD = "Your last press came before you could read this text, so it was not applied. Press again, or U to undo.";
const TAB = crypto.randomUUID();
const GLANCE_MS = 400; // nobody reads a text in less
const HABIT_MS = 1500; // an Enter this soon after a label's key was meant for the same text
const PATIENCE_MS = 60_000;
let view = null; // the server's latest reply
let waiting = null; // while a call is under way: the presses that came meanwhile
let done = ""; // what the latest call did
let saved = { at: -Infinity, byEnter: false }; // the answer that brought up the group on show
let lastChoice = null; // so that an undo brings its ticks back too
let switchedOn = new Set(); // a multi-label answer, until it is saved
let labelKeys = new Map();

const model = () => view.models[view.model];
const boxes = () => [...document.querySelectorAll("#group input")].filter((box) => box.checkVisibility());

async function fetchView(route, body) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json", Tab: TAB };
  const request = { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/${route}`, request).catch(() => null);
  if (request.signal.aborted) throw new Error("The review does not answer. Look at its terminal, and then load this page again to see what was saved.");
  if (!response) throw new Error(`The review has stopped${body ? ", so that was not saved" : ""}. Run mc2f review again and open the address it prints; earlier answers are safe.`);
  const reply = await response.json().catch(() => ({ detail: `the server failed (${response.status}); see its terminal` }));
  if (response.status === 409) await fetchView(`group?model=${view.model}${view.group ? `&index=${view.group.index}` : ""}`);
  if (!response.ok) throw new Error(sentence(reply.detail));
  view = reply;
  show();
}

/** Show the reply of a `route` to a `body`, and say what that has `achieved`. Presses that came meanwhile follow, unless it failed. */
async function call(route, body, achieved = "", byEnter = false) {
  waiting = [];
  $("main").ariaBusy = "true";
  const error = await fetchView(route, body).then(() => null, (error) => error);
  $("status").textContent = done = error ? "" : achieved;
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
  saved = { at: route === "answer" && !error ? performance.now() : -Infinity, byEnter };
  $("main").ariaBusy = "false";
  const presses = error ? [] : waiting;
  waiting = null;
  presses.forEach(inTurn);
}

const inTurn = (action) => (waiting ? waiting.push(action) : action());
const tooEarly = () => ($("status").textContent = `${done} ${UNREAD}`.trim());

function answer(labels, byEnter = false) {
  const afterLabelKey = byEnter && !saved.byEnter;
  if (performance.now() - saved.at < (afterLabelKey ? HABIT_MS : GLANCE_MS)) {
    saved.byEnter ||= byEnter;
    return tooEarly();
  }
  const chosen = [...document.querySelectorAll("#members input:checked")].map((box) => Number(box.value));
  const rest = $("rest").checked ? view.group.rest : 0;
  lastChoice = { group: view.group.index, version: view.group.version, labels, chosen, rest: rest > 0 };
  call("answer", { model: view.model, choice: lastChoice }, `Saved ${plural(chosen.length + rest, "text")} as ${named(labels)}.`, byEnter);
}

const go = (index) => call(`group?model=${view.model}${index === undefined ? "" : `&index=${index}`}`);
const skip = () => go(view.group.index + 1);

/** A button that shows its `key`. One with a key takes no focus, so that the focus and the prompt never disagree. */
function button(key, caption, action, properties = {}) {
  const made = element("button", { type: "button", tabIndex: key ? -1 : 0, ...properties }, ...(key ? [element("kbd", {}, key), " "] : []), caption);
  made.addEventListener("mousedown", (event) => event.preventDefault());
  // The second click of a double click would land on the next text.
  made.addEventListener("click", (event) => (event.detail < 2 || made.ariaPressed) && inTurn(action));
  return made;
}

/** A button for the group on show. If its press has to wait, it is never applied to another group. */
function labelButton(key, caption, action, properties) {
  const [shownModel, { version }] = [view.model, view.group];
  const guarded = () => (view.model === shownModel && view.group?.version === version ? action() : view.group && tooEarly());
  if (key) labelKeys.set(key.toLowerCase(), guarded);
  return button(key, caption, guarded, properties);
}

function switchOn(labels) {
  switchedOn = new Set(model().classes.filter((label) => labels.includes(label)));
  for (const toggle of document.querySelectorAll(".switch")) toggle.ariaPressed = switchedOn.has(toggle.value);
}

function labelButtons({ classes, task }, group, first) {
  const enter = (caption, action) => labelButton("Enter", caption, action, { className: "primary" });
  if (task === "multi-label") {
    const flip = (label) => () => switchOn(classes.filter((other) => switchedOn.has(other) !== (other === label)));
    const toggles = classes.map((label, index) => labelButton(KEYS[index], label, flip(label), { className: "switch", value: label }));
    return [...toggles, labelButton("0", "none", () => switchOn([])), enter("Save", () => answer([...switchedOn], true))];
  }
  const choices = classes.map((label, index) => labelButton(KEYS[index], label, () => answer([label])));
  if (task === "one-logit") choices.push(labelButton("0", "no label", () => answer([])));
  if (first.answer !== null) return [...choices, enter("Keep the answers", skip)];
  const { proposed, disputed } = first;
  const possible = proposed.every((label) => classes.includes(label)) && (task === "one-logit" || proposed.length === 1);
  if (!group.proposed_alike || !possible) return choices;
  return [...choices, enter(`Agree with ${disputed ? "the moderator" : "the model"} (${named(proposed)})`, () => answer(proposed, true))];
}

// By key: its sign, its caption, whether it can be used, and what it does.
const MOVES = new Map([
  ["u", ["U", "Undo", () => view.can_undo, () => call("undo", { model: view.model }, "Took the last answer back.")]],
  ["home", ["Home", "First", () => model().groups && view.group?.index !== 0, () => go(0)]],
  ["arrowleft", ["\u2190", "Back", () => (view.group?.index ?? model().groups) > 0, () => go((view.group?.index ?? model().groups) - 1)]],
  ["arrowright", ["\u2192", "Skip", () => view.group, skip]],
].map(([key, [sign, caption, usable, move]]) => {
  const action = () => view && usable() && move();
  return [key, { usable, action, button: $("moves").appendChild(button(sign, caption, action, { id: caption.toLowerCase() })) }];
}));

function showGroup(group) {
  const { task, groups } = model();
  const undone = lastChoice?.version === group.version ? lastChoice : null;
  const first = group.members.find((member) => member.ticked);
  $("prompt").textContent = task === "multi-label" ? "Which labels are right? Switch them on or off, then save." : "Which label is right?";
  $("labels").replaceChildren(...labelButtons(model(), group, first));
  switchOn([first.answer ?? first.proposed].flat());
  const similar = group.size > 1 ? `: ${group.wave ? "a wave of " : ""}${plural(group.size, "similar text")}` : "";
  $("heading").textContent = `Group ${(group.index + 1).toLocaleString("en")} of ${groups.toLocaleString("en")}${similar}`;
  $("ticking").hidden = group.size === 1;
  $("members").replaceChildren(...group.members.map((member) => card(member, undone?.chosen.includes(member.place) ?? member.ticked, group.size === 1)));
  $("rest-field").hidden = !group.rest;
  $("rest").checked = undone?.rest ?? true;
  $("rest-text").textContent = `${plural(group.rest, "more similar text")}. Untick this to see them next.`;
}

function showList({ list, group }) {
  const link = (index, ...parts) => element("button", { type: "button", onclick: () => inTurn(() => go(index)), ariaCurrent: index === group?.index }, ...parts);
  const [before, after] = [list[0]?.index - 1, list.at(-1)?.index + 1];
  $("list").hidden = !list.length;
  $("number").max = model().groups;
  $("entries").replaceChildren(
    ...(before >= 0 ? [link(before, "Earlier groups")] : []),
    ...list.map((each) => link(each.index, ...entry(each))),
    ...(after < model().groups ? [link(after, "Later groups")] : []),
  );
  const current = $("entries").querySelector("[aria-current=true]");
  if (current) $("entries").scrollTop = current.offsetTop - $("entries").clientHeight / 2;
}

function show() {
  const { group, models } = view;
  const { answered, texts, commands } = model();
  const option = (each, index) => element("option", { value: index }, `${each.name ?? "unnamed"} (${each.texts - each.answered} open)`);
  $("model").replaceChildren(...models.map(option));
  $("model").value = view.model;
  $("model-field").hidden = models.length === 1;
  $("count").textContent = `${answered.toLocaleString("en")} of ${plural(texts, "text")} answered`;
  Object.assign($("progress"), { max: texts, value: answered, hidden: false });
  $("moves").hidden = false;
  for (const { button, usable } of MOVES.values()) button.disabled = !usable();
  $("question").hidden = $("group").hidden = !group;
  $("finished").hidden = Boolean(group);
  $("file").textContent = model().file;
  Object.assign($("next"), { hidden: !answered, open: !group });
  [$("correct").textContent, $("serve").textContent] = commands;
  $("unknown").hidden = model().source_known;
  $("others").hidden = models.every((each) => each.answered === each.texts);
  labelKeys = new Map();
  if (group) showGroup(group);
  showList(view);
  document.activeElement?.blur();
  scrollTo(0, 0);
}

/** Put the focus on the next text's box, by a `step` of 1 or -1, and bring it out from under the buttons. */
function choose(step) {
  const all = boxes();
  const box = all.at(all.includes(document.activeElement) ? (all.indexOf(document.activeElement) + step) % all.length : Math.min(step, 0));
  box.focus({ preventScroll: true, focusVisible: true });
  const around = box.closest(".member, label");
  around.style.scrollMarginTop = `${$("controls").offsetHeight + 8}px`;
  around.scrollIntoView({ block: "nearest" });
}

$("model").addEventListener("change", ({ target: { value } }) => inTurn(() => call(`group?model=${value}`)));
$("jump").addEventListener("submit", (event) => {
  event.preventDefault();
  const index = $("number").valueAsNumber - 1;
  $("number").value = "";
  inTurn(() => go(index));
});
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const ownKey = event.target.matches("select, #number") || (key === "enter" && event.target.matches("#list *, summary"));
  if (ownKey || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = boxes().length > 0 && !event.target.matches(".text, .reading") && { arrowdown: 1, arrowup: -1 }[key];
  const action = step ? () => boxes().length && choose(step) : (MOVES.get(key)?.action ?? labelKeys.get(key));
  if (!action) return;
  event.preventDefault();
  // A key that is held down only moves, and only as fast as the replies come.
  if (!event.repeat || (key.startsWith("arrow") && !waiting)) inTurn(action);
});
addEventListener("hashchange", () => inTurn(() => call("group")));
call("group");
