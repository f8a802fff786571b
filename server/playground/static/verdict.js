// Shows a reply of /explain: the label first, then the words, then the flag, and the figures last.
import { $, element, kindInWords, marked, percent, plural, reasonInWords, revealed, spansToShow } from "./marks.js";

const MOST_SCORES = 8;
const ACTIONS = { allow: "Allow it", hold: "Hold it for review", block: "Block it" };
const VIEWS = {
  as_sent: "the text as it was sent",
  as_read: "the text as a person would read it",
  hidden: "what the text's markup hides",
  words_moved: "the text with its unlikely words read as common ones",
  without_padding: "the text without its padding",
  strongest_passage: "the text's strongest passage",
  purified: "the text once it was purified",
};
const given = (item) => (item.labels ?? [item.label]).filter((label) => label !== null);
const named = (item) => given(item).join(", ") || "no label";
const thresholdOf = (label, info) => (Object.hasOwn(info.thresholds, label) ? info.thresholds[label] : info.task !== "single-label" && 0.5);
const quoted = (...parts) => element("bdi", {}, "\u201c", ...parts, "\u201d");

function scores(item, info) {
  const ranked = info.labels.map((label, index) => [label, item.probs[index]]).sort((a, b) => b[1] - a[1]);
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
    shown.length < ranked.length && `${plural(ranked.length - shown.length, "more label")} scored lower.`,
    rows.some((cell) => cell.title) && "A label is given once its bar reaches the line.",
  ].filter(Boolean);
  return [element("div", { className: "scores" }, ...rows), ...notes.map((note) => element("p", { className: "quiet" }, note))];
}

function showLabel(card, title, item, info) {
  card.hidden = !item;
  if (!item) return;
  const held = item.abstained && !item.action ? [element("span", { className: "flagged" }, " held for review")] : [];
  const { action, would_be: enforced } = item;
  const notes = [
    action && element("p", { className: `action ${action === "allow" ? "" : "flagged"}` }, `${ACTIONS[action]}.`),
    item.view && item.detection && !enforced && element("p", { className: "view quiet" }, `Decided by ${VIEWS[item.view] ?? item.view.replaceAll("_", " ")}.`),
    enforced && element("p", { className: "enforced quiet" }, `The defence would give ${named(enforced)}${enforced.action ? `, and ${ACTIONS[enforced.action].toLowerCase()}` : ""}.`),
  ].filter(Boolean);
  card.replaceChildren(element("h2", {}, title), element("strong", {}, named(item)), ...held, ...notes, ...(item.probs ? scores(item, info) : []));
}

function whyInWords(why, partial) {
  const words = why.words.flatMap((word, index) => [index ? ", " : "", quoted(...revealed(word.text))]);
  const lead = why.given ? `It is ${why.label} mostly because of ` : `It came nearest to ${why.label}, mostly because of `;
  const none = why.given ? `No single word makes it ${why.label}.` : `It came nearest to ${why.label}, but no word says much for that.`;
  return [
    ...(words.length ? [lead, ...words, " (underlined)."] : [none]),
    partial ? ` The tinted passage speaks most for ${why.label}.` : "",
    why.complete ? "" : " The text is so long that only parts of it were searched.",
  ];
}

function change(characters, span) {
  const sent = characters.slice(span.start, span.end).join("");
  const reading = span.reads_as === sent ? [] : span.reads_as ? [" was read as ", quoted(span.reads_as)] : [" was left out"];
  return element("li", {}, element("mark", {}, ...revealed(sent)), ...reading, element("span", { className: "quiet" }, ` (${kindInWords(span.kind)})`));
}

function showWords(text, detection, why) {
  const characters = Array.from(text); // offsets count code points
  const spans = spansToShow(detection ?? {});
  const outside = why && [...characters.slice(0, why.passage.start), ...characters.slice(why.passage.end)];
  const passage = why && outside.join("").trim() && why.words.length ? why.passage : null;
  $("words").hidden = !why && !detection?.spans;
  $("marked").replaceChildren(...marked(text, spans, why?.words, passage));
  $("why").replaceChildren(...(why ? whyInWords(why, passage) : []));
  $("changes").replaceChildren(...spans.map((span) => change(characters, span)));
  const more = detection?.more_spans && `${plural(detection.more_spans, "more place")} in the text changed too; only the first ${spans.length} are marked.`;
  $("more").textContent = more || (detection && !spans.length ? "Nothing in it was changed before it was classified." : "");
  $("marked").scrollTop = Math.max(($("marked").querySelector(".passage")?.offsetTop ?? 0) - 40, 0);
}

/** A text in a language that the model does not know looks unusual in every way, so that is no sign of an attack. */
function flagInWords({ flagged, reasons }, language) {
  if (!flagged) return "Not flagged";
  if (!reasons) return "Flagged";
  if (!reasons.includes("other_language")) return "Flagged: it looks like an attack";
  return `Flagged: it is in ${language ? new Intl.DisplayNames("en", { type: "language" }).of(language) : "a language"}, which this model does not know`;
}

function showFlag({ detection, abstained, label, language }, info) {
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
  const why = far ? { ...reply.why, words: [] } : reply.why;
  const acts = defended.detection && info.on_flag !== "observe";
  $("result").hidden = false;
  showLabel($("defended"), acts ? "With the defence" : "The plain model's answer", defended, info);
  showLabel($("undefended"), "Without it: the plain model", acts && undefended, info);
  showWords(text, defended.detection, why);
  showFlag(defended, info);
  showFigures(reply);
}
