// A text's card, and a group's entry in the list, in a moderator's words.
import { element, marked, percent, plural, reasonInWords, spansToShow } from "../playground/marks.js";

const DONE = { block: "Blocked", hold: "Held for you to decide", allow: "Let through" };
const WOULD = { block: "block it", hold: "hold it", allow: "let it through" };

export const named = (labels) => [labels].flat().join(", ") || "no label";

/** What became of the text. Without a harmful label, a model only labels. */
function outcome({ action, abstained, kept, served, probs, classes }) {
  const score = (label) => probs?.[classes.indexOf(label)];
  const labels = named(served.map((label) => (score(label) == null ? label : `${label} (${percent(score(label))})`)));
  const done = DONE[action ?? (abstained ? "hold" : kept.includes("protected") ? "block" : null)];
  if (done === DONE.block) return `Blocked as ${labels}.`;
  const given = served.length ? `The model said ${labels}.` : "The model gave it no label.";
  return done ? `${done}. ${given}` : given;
}

function suggestion({ suggested }) {
  const claims = Object.entries(suggested ?? {}).map(([label, score]) => (score >= 0.5 ? label : `not ${label}`));
  return claims.length > 0 && `A moderator says this is ${claims.join(", and ")}.`;
}

/** What became of a `member` of a group, and why it is up for review. */
function story(member) {
  const { kept, would_be: enforced, reasons } = member;
  return [
    outcome(member),
    kept.includes("disagreed") && enforced && `The defence is only watching; it would say ${named(enforced.labels)}${enforced.action ? ` and ${WOULD[enforced.action]}` : ""}.`,
    ...(reasons?.length ? reasons.map(reasonInWords) : [kept.includes("flagged") && "It looked suspicious."]),
    kept.every((why) => why === "sampled") && "It was picked at random, as a spot check.",
  ].filter(Boolean).join(" ");
}

function facts(member) {
  return [
    member.trial && "sent as a trial",
    member.count > 1 && `sent ${member.count.toLocaleString("en")} times`,
    member.id !== null && `id ${member.id}`,
    member.author !== null && `author ${member.author}`,
    member.time && new Date(member.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    member.more_spans > 0 && `${plural(member.more_spans, "more place")} not marked`,
  ].filter(Boolean).join(" \u00b7 ");
}

/** The card of a `member` of a group, with a box that is `ticked` or not. A text that is `alone` shows none. */
export function card(member, ticked, alone) {
  const box = element("input", { type: "checkbox", value: member.place, ariaLabel: "Answer for this text", checked: ticked, hidden: alone });
  const lines = [
    element("p", { className: "text", dir: "auto", tabIndex: member.text.length > 500 ? 0 : -1 }, ...marked(member.text, spansToShow(member))),
    member.reading && element("p", { className: "reading" }, element("span", { className: "quiet" }, "Read as: "), element("bdi", {}, member.reading)),
    element("p", { className: "story quiet" }, story(member)),
    suggestion(member) && element("p", { className: "suggestion" }, element("b", {}, suggestion(member))),
    element("p", { className: "quiet" }, facts(member)),
    member.answer !== null && element("p", { className: "answer" }, `Your answer: ${named(member.answer)}`),
  ];
  return element("article", { className: "member" }, box, element("div", {}, ...lines.filter(Boolean)));
}

/** The two lines by which the list shows a group. */
export function entry({ index, start, size, open, answers }) {
  const state = open === size ? "open" : open ? `${open} open` : `\u2713 ${answers.map(named).join("; ")}`;
  const note = [size > 1 && plural(size, "text"), state].filter(Boolean).join(" \u00b7 ");
  return [element("span", {}, `${(index + 1).toLocaleString("en")}. `, element("bdi", {}, start)), element("span", { className: "quiet" }, note)];
}
