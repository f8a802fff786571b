import { $, element, marked, percent, plural, reasonInWords, sentence, spansToShow } from "../playground/marks.js";

const KEYS = "123456789abcdefghijklmnopqrstvwxyz"; // without U, which undoes
const KEPT = { flagged: "flagged", disagreed: "enforcing would change it", protected: "has a harmful label", sampled: "from the random sample" };
const STOPPED = "The review has stopped, so that was not saved. Run mc2f review again and open the address it prints; earlier answers are safe.";
const TAB = crypto.randomUUID();
const GLANCE_MS = 400; // nobody reads a text in less
const HABIT_MS = 1500; // an Enter this soon after a label's key was meant for the same text
let view = null; // the server's latest reply
let busy = false;
let saved = { at: -Infinity, byEnter: false }; // the answer that brought up the group on show
let ticked = new Set(); // a multi-label answer, until it is saved
let shortcuts = new Map();

const model = () => view.models[view.model];
const named = (labels) => [labels].flat().join(", ") || "no label";

async function fetchView(route, body) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json", Tab: TAB };
  const request = { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(`api/${route}`, request).catch(() => Promise.reject(new Error(STOPPED)));
  const reply = await response.json().catch(() => ({ detail: `the server failed (${response.status}); see its terminal` }));
  if (response.status === 409) await fetchView(`group?model=${view.model}${view.group ? `&index=${view.group.index}` : ""}`);
  if (!response.ok) throw new Error(sentence(reply.detail));
  view = reply;
  show();
}

// Keys are ignored until the reply has come, or a quick second press would label a text that nobody has seen.
async function call(route, body, done = "", byEnter = false) {
  if (busy) return;
  busy = true;
  $("main").ariaBusy = "true";
  try {
    await fetchView(route, body);
    $("status").textContent = done;
    $("error").hidden = true;
  } catch (error) {
    $("status").textContent = "";
    $("error").textContent = error.message;
    $("error").hidden = false;
  } finally {
    saved = { at: route === "answer" ? performance.now() : -Infinity, byEnter };
    busy = false;
    $("main").ariaBusy = "false";
  }
}

function answer(labels, byEnter = false) {
  const afterLabelKey = byEnter && !saved.byEnter;
  if (performance.now() - saved.at < (afterLabelKey ? HABIT_MS : GLANCE_MS)) {
    $("status").textContent = "The last answer is saved. This is the next text: read it, and press again.";
    saved.byEnter ||= byEnter;
    return;
  }
  const chosen = [...document.querySelectorAll("#members input:checked")].map((box) => Number(box.value));
  const rest = $("rest").checked ? view.group.rest : 0;
  const choice = { group: view.group.index, version: view.group.version, labels, chosen, rest: rest > 0 };
  call("answer", { model: view.model, choice }, `Saved ${plural(chosen.length + rest, "text")} as ${named(labels)}.`, byEnter);
}

function facts(member) {
  const score = (label) => member.probs?.[member.classes.indexOf(label)];
  const served = member.served.map((label) => (score(label) == null ? label : `${label} ${percent(score(label))}`));
  return [
    `Served: ${named(served)}`,
    member.action && `action: ${member.action}`,
    member.abstained && "held for review",
    member.would_be && `if enforced: ${[named(member.would_be.labels), member.would_be.action].filter(Boolean).join(", ")}`,
    ...member.kept.map((reason) => KEPT[reason] ?? reason),
    member.trial && "sent as a trial",
    member.count > 1 && `sent ${member.count.toLocaleString("en")} times`,
    member.id !== null && `id ${member.id}`,
    member.author !== null && `author ${member.author}`,
    member.time && new Date(member.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    member.more_spans > 0 && `${plural(member.more_spans, "more change")} not marked`,
  ].filter(Boolean).join(" \u00b7 ");
}

function card(member) {
  const box = element("input", { type: "checkbox", value: member.place, ariaLabel: "Answer for this text" });
  box.checked = member.ticked;
  box.hidden = view.group.size === 1;
  const lines = [
    element("p", { className: "text", dir: "auto", tabIndex: member.text.length > 500 ? 0 : -1 }, ...marked(member.text, spansToShow(member))),
    member.reading && element("p", { className: "reading" }, element("span", { className: "quiet" }, "Read as: "), element("bdi", {}, member.reading)),
    element("p", { className: "quiet" }, facts(member)),
    member.reasons?.length && element("p", { className: "quiet" }, member.reasons.map(reasonInWords).join(" ")),
    member.answer !== null && element("p", { className: "answer" }, `Your answer: ${named(member.answer)}`),
  ];
  return element("article", { className: "member" }, box, element("div", {}, ...lines.filter(Boolean)));
}

// The second click of a double click would land on the next text.
const onClick = (target, action) => target.addEventListener("click", (event) => (event.detail < 2 || target.ariaPressed) && action());

function button(key, caption, action, properties = {}) {
  const made = element("button", { type: "button", ...properties }, ...(key ? [element("kbd", {}, key), " "] : []), caption);
  onClick(made, action);
  if (key) shortcuts.set(key.toLowerCase(), made);
  return made;
}

function switches(classes, start) {
  const set = (labels) => {
    ticked = new Set(labels);
    toggles.forEach((toggle, index) => (toggle.ariaPressed = ticked.has(classes[index])));
  };
  const flip = (label) => () => set(ticked.has(label) ? [...ticked].filter((other) => other !== label) : [...ticked, label]);
  const toggles = classes.map((label, index) => button(KEYS[index], label, flip(label)));
  set(start.filter((label) => classes.includes(label)));
  return [...toggles, button("0", "none", () => set([])), button("Enter", "Save", () => answer([...ticked], true), { className: "primary" })];
}

function labelButtons({ classes, task }, group) {
  const first = group.members.find((member) => member.ticked);
  if (task === "multi-label") return switches(classes, [first.answer ?? first.served].flat());
  const choices = classes.map((label, index) => button(KEYS[index], label, () => answer([label])));
  if (task === "one-logit") choices.push(button("0", "no label", () => answer([])));
  if (first.answer !== null) return [...choices, button("Enter", "Keep the answers", skip, { className: "primary" })];
  if (!group.served_alike || !first.served.every((label) => classes.includes(label))) return choices;
  return [...choices, button("Enter", `As served (${named(first.served)})`, () => answer(first.served, true), { className: "primary" })];
}

function show() {
  const { group, models } = view;
  const { answered, texts, groups, task, commands } = model();
  const option = (each, index) => element("option", { value: index }, `${each.name ?? "unnamed"} (${each.texts - each.answered} open)`);
  $("model").replaceChildren(...models.map(option));
  $("model").value = view.model;
  $("model-field").hidden = models.length === 1;
  $("count").textContent = `${answered.toLocaleString("en")} of ${plural(texts, "text")} answered`;
  Object.assign($("progress"), { max: texts, value: answered, hidden: false });
  $("moves").hidden = false;
  $("undo").disabled = !view.can_undo;
  $("back").disabled = (group?.index ?? groups) === 0;
  $("skip").disabled = !group;
  $("question").hidden = $("group").hidden = !group;
  $("finished").hidden = Boolean(group);
  $("file").textContent = model().file;
  $("next").hidden = !answered;
  [$("correct").textContent, $("serve").textContent] = commands;
  $("unknown").hidden = model().source_known;
  $("others").hidden = models.every((each) => each.answered === each.texts);
  shortcuts = new Map([["u", $("undo")], ["arrowleft", $("back")], ["arrowright", $("skip")]]);
  if (!group) return;

  $("prompt").textContent = task === "multi-label" ? "Which labels are right? Switch them on or off, then save." : "Which label is right?";
  $("labels").replaceChildren(...labelButtons(model(), group));
  const similar = group.size > 1 ? `: ${group.wave ? "a wave of " : ""}${plural(group.size, "similar text")}. Your answer goes to those that are ticked.` : "";
  $("heading").textContent = `Group ${(group.index + 1).toLocaleString("en")} of ${groups.toLocaleString("en")}${similar}`;
  $("members").replaceChildren(...group.members.map(card));
  $("rest-field").hidden = !group.rest;
  $("rest").checked = true;
  $("rest-text").textContent = `${plural(group.rest, "more similar text")}. Untick this to see them next.`;
  scrollTo(0, 0);
}

const go = (index) => call(`group?model=${view.model}&index=${index}`);
const skip = () => go(view.group.index + 1);
onClick($("undo"), () => call("undo", { model: view.model }, "Took the last answer back."));
$("back").addEventListener("click", () => go((view.group?.index ?? model().groups) - 1));
$("skip").addEventListener("click", skip);
$("model").addEventListener("change", () => {
  call(`group?model=${$("model").value}`);
  $("model").blur();
});

// After a mouse click, Enter should still save, and not press that button again.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("keydown", (event) => {
  const own = event.target.matches("select") || (event.key === "Enter" && event.target.matches("button"));
  const target = shortcuts.get(event.key.toLowerCase());
  if (!target || own || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!busy && !(event.repeat && !event.key.startsWith("Arrow"))) target.click();
});
addEventListener("hashchange", () => call("group"));
call("group");
