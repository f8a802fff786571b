// A text with its marks, and the detector's findings in plain words, for the playground and the review page.
// Whatever comes from a user or the server is added as text, never as markup.
const REASONS = {
  obfuscation: "Some words are disguised.",
  watched_term: "It holds a word from the operator's watch list.",
  suspect_wording: "Its wording resembles that of attacked texts.",
  low_likelihood: "To the classifier, it looks unlike the ordinary texts that it knows.",
  other_language: "The model was fitted on texts in other languages, so its label may be wrong.",
  probing: "It is one of several tries at a text that was blocked.",
  wave: "Several authors have just sent near-copies of it.",
  high_residual: "It has traits that ordinary texts do not have.",
};
const KINDS = {
  bidi_override: "reversed writing direction",
  look_alikes: "look-alike letters",
  digits_for_letters: "digits or signs for letters",
  repaired_word: "a word that attackers often swap in",
  unusual_word: "a word that attackers often swap in",
  watched_term: "on the watch list",
  typo: "a misspelling",
};
const WORDING = ["repaired_word", "unusual_word"]; // kinds of span whose words stand as they were written
const UNSEEN = /([\p{Cf}\p{Default_Ignorable_Code_Point}]+|[^\P{Cc}\s]+)/u;

export const $ = (id) => document.getElementById(id);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;
export const kindInWords = (kind) => (Object.hasOwn(KINDS, kind) ? KINDS[kind] : kind.replaceAll("_", " "));
export const reasonInWords = (reason) => (Object.hasOwn(REASONS, reason) ? REASONS[reason] : sentence(reason.replaceAll("_", " ")));

export function percent(share) {
  if (share > 0.999 && share < 1) return ">99.9%";
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

export const isWording = (span) => WORDING.includes(span.kind);

/** Honest texts use the words that attackers swap in too, so those are shown only if the wording caused the flag. */
export function spansToShow({ spans, reasons }) {
  return (spans ?? []).filter((span) => !isWording(span) || reasons?.includes("suspect_wording"));
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** `text`, with each run of invisible characters shown as a dot in a box. */
export function revealed(text) {
  return text.split(UNSEEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const code = part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    return element("span", { className: "unseen", title: `${plural([...part].length, "invisible character")} (U+${code})` }, "\u00b7");
  });
}

/** `text` with its `spans` marked, the deciding `words` underlined and their `sentence` tinted. They may overlap. */
export function marked(text, spans, words = [], sentence = null) {
  const characters = Array.from(text); // offsets count code points
  const places = [...spans, ...words, ...(sentence ? [sentence] : [])];
  const cuts = [...new Set([0, characters.length, ...places.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const holds = (place) => place.start <= cuts[index] && end <= place.end;
    const here = spans.filter(holds);
    const title = here.map((span) => kindInWords(span.kind)).join(", ");
    let part = characters.slice(cuts[index], end).join("");
    if (!here.every(isWording)) part = element("mark", { title }, ...revealed(part));
    else if (here.length) part = element("span", { title, className: "wording" }, part);
    if (words.some(holds)) part = element("u", {}, part);
    return sentence && holds(sentence) ? element("span", { className: "sentence" }, part) : part;
  });
}
