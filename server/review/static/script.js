import { $, element, marked, percent, plural, reasonInWords, sentence, spansToShow } from "../playground/marks.js";

const KEYS = "123456789abcdefghijklmnopqrstvwxyz"; // without U, which undoes
const KEPT = { flagged: "flagged", protected: "has a protected label", sampled: "from the random sample" };
const STOPPED = "The review has stopped, so that was not saved. Run mc2f review again and open the address it prints; earlier answers are safe.";
let view = null; // the server's latest reply
let busy = false;
let ticked = new Set(); // a multi-label answer, until it is saved
let shortcuts = new Map();

const model = () => view.models[view.model];
const named = (labels) => [labels].flat().join(", ") || "no label";

// Keys are ignored until the reply has come, or a quick second press would label a text that nobody has seen.
async function call(route, body, done = "") {
  if (busy) return;
  busy = true;
  $("main").ariaBusy = "true";
  try {
    const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" };
    const request = { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) };
    const response = await fetch(`api/${route}`, request).catch(() => Promise.reject(new Error(STOPPED)));
    const reply = await response.json().catch(() => ({ detail: `the server failed (${response.status}); see its terminal` }));
    if (!response.ok) throw new Error(sentence(reply.detail));
    view = reply;
    show();
    $("status").textContent = done;
    $("error").hidden = true;
  } catch (error) {
    $("status").textContent = "";
    $("error").textContent = error.message;
    $("error").hidden = false;
  } finally {
    busy = false;
    $("main").ariaBusy = "false";
  }
}

function answer(labels) {
  const chosen = [...document.querySelectorAll("#members input:checked")].map((box) => Number(box.value));
  const rest = $("rest").checked ? view.group.rest : 0;
  const done = `Saved ${plural(chosen.length + rest, "text")} as ${named(labels)}.`;
  call("answer", { model: view.model, group: view.group.index, labels, chosen, rest: rest > 0 }, done);
}

function facts(member) {
  const score = (label) => member.probs?.[member.classes.indexOf(label)];
  const served = member.served.map((label) => (score(label) == null ? label : `${label} ${percent(score(label))}`));
  return [
    `Served: ${named(served)}`,
    member.abstained && "held for review",
    ...member.kept.map((reason) => KEPT[reason] ?? reason),
    member.count > 1 && `sent ${member.count.toLocaleString("en")} times`,
    member.id !== null && `id ${member.id}`,
    member.time && new Date(member.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    member.more_spans > 0 && `${plural(member.more_spans, "more change")} not marked`,
  ].filter(Boolean).join(" \u00b7 ");
}

function card(member, finished) {
  const box = element("input", { type: "checkbox", value: member.place, ariaLabel: "Answer for this text" });
  box.checked = finished || member.answer === null;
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

function button(key, caption, action, properties = {}) {
  const made = element("button", { type: "button", ...properties }, ...(key ? [element("kbd", {}, key), " "] : []), caption);
  made.addEventListener("click", () => action(made));
  if (key) shortcuts.set(key.toLowerCase(), made);
  return made;
}

function labelButtons({ classes, task }, first) {
  const served = first.served.filter((label) => classes.includes(label));
  const none = () => button("0", "no label", () => answer([]));
  if (task === "multi-label") {
    ticked = new Set([first.answer ?? served].flat());
    const toggle = (label) => (made) => {
      if (!ticked.delete(label)) ticked.add(label);
      made.ariaPressed = ticked.has(label);
    };
    const toggles = classes.map((label, index) => button(KEYS[index], label, toggle(label), { ariaPressed: ticked.has(label) }));
    return [...toggles, none(), button("Enter", "Save", () => answer([...ticked]), { className: "primary" })];
  }
  const choices = classes.map((label, index) => button(KEYS[index], label, () => answer([label])));
  const stillKnown = served.length === first.served.length;
  const confirm = stillKnown ? [button("Enter", `As served (${named(served)})`, () => answer(served), { className: "primary" })] : [];
  return [...choices, ...(task === "one-logit" ? [none()] : []), ...confirm];
}

function show() {
  const { group, models } = view;
  const { answered, texts, groups, task } = model();
  const option = (each, index) => element("option", { value: index }, `${each.name ?? "unnamed"} (${each.texts - each.answered} open)`);
  $("model").replaceChildren(...models.map(option));
  $("model").value = view.model;
  $("model-field").hidden = models.length === 1;
  $("count").textContent = `${answered.toLocaleString("en")} of ${plural(texts, "text")} answered`;
  Object.assign($("progress"), { max: texts, value: answered, hidden: false });
  $("moves").hidden = false;
  $("undo").disabled = !model().can_undo;
  $("back").disabled = group?.index === 0;
  $("skip").disabled = !group;
  $("question").hidden = $("group").hidden = !group;
  $("finished").hidden = Boolean(group);
  $("file").textContent = model().file;
  $("others").hidden = models.every((each) => each.answered === each.texts);
  shortcuts = new Map([["u", $("undo")], ["arrowleft", $("back")], ["arrowright", $("skip")]]);
  if (!group) return;

  const [first] = group.members; // open texts come first
  $("prompt").textContent = task === "multi-label" ? "Which labels are right? Switch them on or off, then save." : "Which label is right?";
  $("labels").replaceChildren(...labelButtons(model(), first));
  const similar = group.size > 1 ? `: ${plural(group.size, "similar text")}. Your answer goes to those that are ticked.` : "";
  $("heading").textContent = `Group ${(group.index + 1).toLocaleString("en")} of ${groups.toLocaleString("en")}${similar}`;
  $("members").replaceChildren(...group.members.map((member) => card(member, first.answer !== null)));
  $("rest-field").hidden = !group.rest;
  $("rest").checked = true;
  $("rest-text").textContent = `${plural(group.rest, "more similar text")}. Untick this to see them next.`;
  scrollTo(0, 0);
}

const go = (index) => call(`group?model=${view.model}${index < model().groups ? `&index=${index}` : ""}`);
$("undo").addEventListener("click", () => call("undo", { model: view.model }, "Took the last answer back."));
$("back").addEventListener("click", () => go((view.group?.index ?? model().groups) - 1));
$("skip").addEventListener("click", () => go(view.group.index + 1));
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
