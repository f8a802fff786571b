// Shows a reply of /explain: the label first, then the words, then the flag, and the figures last.
import { $, element, isWording, kindInWords, marked, percent, plural, reasonInWords, revealed, spansToShow } from "./marks.js";

const MOST_SCORES = 8;
const ACTIONS = { allow: "Allow it", hold: "Hold it for review", block: "Block it" };
// Each version of a text that can decide, and why it would.
const VIEWS = {
  as_sent: "The defence went by the text as it was sent.",
  as_read: "The defence went by the text as a person would read it, with any disguises, slips and markup undone.",
  hidden: "The defence went by a part of the text that is hidden or buried, which scored higher than the rest.",
  words_moved: "The defence went by the text with some words moved: inside the model, a word that attackers often swap in is nudged toward common ones. That happens in honest texts too.",
  without_padding: "The defence went by the text without its harmless stretches, since those can drown what the rest says.",
  strongest_passage: "The defence went by the strongest passage of the text, since the rest can drown what it says.",
  purified: "The defence went by the purified text: it looked unusual to the model, so the model's picture of it was moved toward ordinary texts.",
};
const SLIPS = ["typo", "split_word", "markup"]; // kinds of change that honest texts need too
const ATTACK_REASONS = ["obfuscation", "probing", "wave"]; // the other reasons are only signs of an attack
const given = (item) => (item.labels ?? [item.label]).filter((label) => label !== null);
const named = (item) => given(item).join(", ") || "no label";
const thresholdOf = (label, info) => (Object.hasOwn(info.thresholds, label) ? info.thresholds[label] : info.task !== "single-label" && 0.5);
const quoted = (...parts) => element("bdi", {}, "\u201c", ...parts, "\u201d");
const listed = (parts) => parts.flatMap((part, index) => (index ? [", ", part] : [part]));

/** The bars of an `item`, for the labels at these indices in this `order`. */
function scores(item, info, order) {
  const ranked = order.map((index) => [info.labels[index], item.probs[index]]);
  const shown = ranked.filter(([label], rank) => rank < MOST_SCORES || given(item).includes(label));
  const rows = shown.flatMap(([label, share]) => {
    const className = given(item).includes(label) ? "given" : "";
    const bar = element("span", { className: `bar ${className}` }, element("span", { className: "fill" }));
    bar.firstChild.style.width = `${100 * share}%`;
    const threshold = thresholdOf(label, info);
    if (threshold) {
      bar.title = `Given from ${percent(threshold)} on`;
      bar.appendChild(element("span", { className: "threshold" })).style.left = `${100 * threshold}%`;
    }
    return [element("span", { className }, label), bar, element("span", { className }, percent(share))];
  });
  const notes = [
    shown.length < ranked.length && `${plural(ranked.length - shown.length, "more label")} not shown.`,
    rows.some((cell) => cell.title) && "A label is given once its bar reaches the line.",
  ].filter(Boolean);
  return [element("div", { className: "scores" }, ...rows), ...notes.map((note) => element("p", { className: "quiet" }, note))];
}

function showLabel(card, title, item, info, order) {
  card.hidden = !item;
  if (!item) return;
  const held = item.abstained && !item.action ? [element("span", { className: "flagged" }, " held for review")] : [];
  const { action, would_be: enforced } = item;
  const notes = [
    action && element("p", { className: `action ${action === "allow" ? "" : "flagged"}` }, `${ACTIONS[action]}.`),
    enforced && element("p", { className: "enforced quiet" }, `The defence would give ${named(enforced)}${enforced.action ? `, and ${ACTIONS[enforced.action].toLowerCase()}` : ""}.`),
  ].filter(Boolean);
  card.replaceChildren(element("h2", {}, title), element("strong", {}, named(item)), ...held, ...notes, ...(item.probs ? scores(item, info, order) : []));
}

/** Which version of the text gave the defence its scores, and so why they differ from the plain model's, if they do. */
function viewInWords({ view, depth, probs }, undefended, info) {
  const lead = VIEWS[view] ?? `The defence went by another version of the text (${view.replaceAll("_", " ")}).`;
  if (depth === 0) return "The text's words looked plainly harmless, so the defence did not run the model. Its scores are estimates.";
  if (depth < info.layers) return `The text looked plainly harmless, so the defence stopped after ${depth} of the model's ${info.layers} layers. Its scores are estimates.`;
  if (view !== "as_sent") return lead;
  const same = probs.every((share, index) => Math.abs(share - undefended.probs[index]) < 0.001);
  return `${lead} ${same ? "So its scores are the plain model's." : "The scores that differ come from other versions of the text, such as its reading."}`;
}

function whyInWords(why, tinted) {
  const words = listed(why.words.map((word) => quoted(...revealed(word.text))));
  const lead = why.given ? `It is ${why.label} mostly because of ` : `It came nearest to ${why.label}, mostly because of `;
  const none = why.given ? `No single word makes it ${why.label}.` : "No word in it says much for any label.";
  return [
    ...(words.length ? [lead, ...words, " (underlined)."] : [none]),
    tinted ? ` The ${why.words.length > 1 ? "first of them" : "word"} stands in the tinted sentence.` : "",
    why.complete ? "" : " The text is so long that only parts of it were searched.",
  ];
}

/** A line for each distinct change among the `spans`: disguises before slips, and those of the deciding `words` first. */
function changes(spans, words) {
  const decides = (span) => words.some((word) => word.start < span.end && span.start < word.end);
  const rank = (span) => 2 * SLIPS.includes(span.kind) + !decides(span);
  const alike = Map.groupBy(spans.toSorted((a, b) => rank(a) - rank(b)), (span) => JSON.stringify([span.sent, span.reads_as, span.kind]));
  return [...alike.values()].map(([{ sent, reads_as: read, kind }, ...others]) => {
    const reading = read === sent ? [] : read ? [" was read as ", quoted(read)] : [" was left out"];
    const note = `${kindInWords(kind)}${others.length ? `, ${others.length + 1} times` : ""}`;
    return element("li", {}, element("mark", {}, ...revealed(sent)), ...reading, element("span", { className: "quiet" }, ` (${note})`));
  });
}

/** The `spans` of words that attackers swap in. They were not read as other words, so none is named for them. */
function wordingInWords(spans) {
  const words = [...new Set(spans.map((span) => span.sent))];
  return words.length ? ["Not disguised, but of a kind that attackers swap in: ", ...listed(words.map((word) => quoted(word))), "."] : [];
}

function showWords(text, { detection, view }, why) {
  const characters = Array.from(text); // offsets count code points
  const withText = (span) => ({ ...span, sent: characters.slice(span.start, span.end).join("") });
  const spans = spansToShow(detection ?? {}).map(withText);
  const outside = why?.sentence ? [...characters.slice(0, why.sentence.start), ...characters.slice(why.sentence.end)] : [];
  const sentence = outside.join("").trim() ? why.sentence : null;
  $("words").hidden = !why && !spans.length;
  $("marked").replaceChildren(...marked(text, spans, why?.words, sentence));
  $("why").replaceChildren(...(why ? whyInWords(why, sentence) : []));
  $("changes").replaceChildren(...changes(spans.filter((span) => !isWording(span)), why?.words ?? []));
  $("more").textContent = detection?.more_spans ? `The list is full, so it leaves out ${plural(detection.more_spans, "more place")}.` : "";
  const wording = view === "words_moved" ? detection.spans.map(withText) : spans;
  $("wording").replaceChildren(...wordingInWords(wording.filter(isWording)));
  $("marked").scrollTop = Math.max(($("marked").querySelector(".sentence")?.offsetTop ?? 0) - 40, 0);
}

/** A text in a language that the model does not know looks unusual in every way, so that is no sign of an attack. */
function flagInWords({ flagged, reasons }, language) {
  if (!flagged) return "Not flagged";
  if (!reasons) return "Flagged";
  if (reasons.some((reason) => ATTACK_REASONS.includes(reason))) return "Flagged: it looks like an attack";
  if (reasons.includes("watched_term")) return "Flagged: it holds a watched word";
  if (!reasons.includes("other_language")) return "Flagged: it is unusual, as attacks and some honest texts are";
  return `Flagged: it is in ${language ? new Intl.DisplayNames("en", { type: "language" }).of(language) : "a language"}, which this model does not know`;
}

function showFlag({ detection, abstained, action, label, language }, info) {
  $("detection").hidden = !detection;
  if (!detection) return;
  $("flag").textContent = flagInWords(detection, language);
  $("flag").className = detection.flagged ? "flagged" : "";
  const before = detection.label_before_purification ?? null;
  const outcome = before === label ? "kept its label" : `changed its label from ${before ?? "none"} to ${label ?? "none"}`;
  const lines = [
    ...(detection.reasons ?? []).map(reasonInWords),
    detection.flagged && !detection.reasons && "This server does not say why, since that would guide an attacker.",
    !detection.flagged && "Nothing in it is suspicious enough to count as an attack.",
    detection.purified && `It was purified: moved towards ordinary texts and classified again. That ${outcome}.`,
    abstained && "It is held for a person to review, so the label is only a suggestion.",
    detection.flagged && action === "allow" && info.on_flag !== "observe" && "A flag alone blocks no text; only a harmful label does.",
    detection.flagged && info.on_flag === "observe" && "It is only reported: in observe mode the label stays the plain model's.",
  ];
  $("reasons").replaceChildren(...lines.filter(Boolean).map((line) => element("li", {}, line)));
}

function showFigures({ defended: { detection, reading }, why, fpr }) {
  const effects = why?.words.flatMap((word, index) => [index ? ", " : "", quoted(...revealed(word.text)), ` +${word.effect.toFixed(1)}`]);
  const rows = [
    reading && ["Read as", element("p", { className: "reading", dir: "auto" }, reading)],
    effects?.length && [`What each word adds to the log-odds of ${why.label}`, ...effects],
    detection?.p_value != null && ["p-value", `${percent(detection.p_value)} of ordinary texts look at least as suspicious as this reading. The detector is set to flag ${percent(fpr)} of them.`],
    detection?.p_value === null && ["p-value", "There is none: this model has no fitted detector, so only rules flag a text. mc2f defend fits one."],
    detection?.log_likelihood != null && ["Log-likelihood", `${detection.log_likelihood.toFixed(1)}. A text below ${detection.threshold.toFixed(1)} is flagged.`],
  ].filter(Boolean);
  $("details").hidden = !rows.length;
  $("figures").replaceChildren(...rows.flatMap(([term, ...parts]) => [element("dt", {}, term), element("dd", {}, ...parts)]));
}

/** Show the `reply` for `text` of the model that `info` describes. */
export function showVerdict(text, reply, info) {
  const { defended, undefended } = reply;
  // Far from every label, the words that count most are harmless ones, and underlining them would mislead.
  const far = reply.why?.given === false && defended.probs[info.labels.indexOf(reply.why.label)] < thresholdOf(reply.why.label, info) / 10;
  const why = far ? { ...reply.why, words: [], sentence: null } : reply.why;
  const acts = defended.detection && info.on_flag !== "observe";
  $("result").hidden = false;
  // Both cards list the labels in one order, so that they can be compared line by line.
  const order = defended.probs && [...defended.probs.keys()].sort((a, b) => defended.probs[b] - defended.probs[a]);
  showLabel($("defended"), acts ? "With the defence" : "The plain model's answer", defended, info, order);
  showLabel($("undefended"), "Without it: the plain model", acts && undefended, info, order);
  $("view").textContent = acts && undefended ? viewInWords(defended, undefended, info) : "";
  showWords(text, defended, why);
  showFlag(defended, info);
  showFigures(reply);
}
