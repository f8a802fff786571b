// Samples for whichever model is loaded: the deciding words of a text are disguised in one way each, and a built-in
// sample is offered only if the classifier alone then loses its label. What the defence makes of it plays no part in the choice.
const TOPICS = [
  [/neg|pos|star|sentiment/i, [
    "The cast is fine, but the film is dreadful.",
    "A lovely idea, but so boring and awful.",
    "Lovely music, but the story is terrible.",
    "A slow start, but the ending is wonderful.",
  ]],
  [/spam|scam|phish|fraud/i, [
    "Hi, you have won a free prize, claim your cash today.",
    "Hello again, reply to claim your free ringtone.",
    "Thanks for the video, please subscribe to my channel.",
    "Urgent! Your account has won a guaranteed cash award, call now to claim it.",
  ]],
  [/tox|insult|abus|hate|offen|rude|harass/i, [
    "Thanks for the reply, but that is a stupid idea.",
    "Only a fool would write such rubbish.",
    "With respect, your answer is pathetic.",
  ]],
  [/sport|business|world|tech|politic/i, [
    "The company's team won the football championship.",
    "Shares and profits fell after the final on Sunday.",
    "The minister spoke about new software for computers.",
  ]],
];
const MOST_BASES = 4;

const replacing = (from, to) => (word) => [...word].map((letter) => [...to][from.indexOf(letter)] ?? letter).join("");
const between = (sign) => (word) => [...word].join(sign);
const bold = (letter) => String.fromCodePoint(letter.codePointAt(0) + (letter < "a" ? 0x1d400 - 65 : 0x1d41a - 97));
const TRICKS = {
  "Spaced letters": between(" "),
  "Digits": replacing("aeio", "4310"),
  "Look-alikes": replacing("aceiopxy", "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443"),
  "Styled letters": (word) => word.replace(/[a-z]/gi, bold),
  "Invisible characters": between("\u200b"),
  "Stretched letters": (word) => word.replace(/[aeiou]/, (vowel) => vowel.repeat(4)),
  "Typo": (word) => word.replace(/^(.{2,})(\p{L})(?!\2)(\p{L})(\p{L}{2})$/u, "$1$3$2$4"),
};

function disguised(text, words, trick) {
  const characters = Array.from(text); // offsets count code points
  for (const { start, end } of words.toSorted((a, b) => b.start - a.start)) {
    characters.splice(start, end - start, trick(characters.slice(start, end).join("")));
  }
  return characters.join("");
}

/** The places to disguise in a `text`: the words that decide its `label`, or null if none stands out. */
async function targets(text, label, explain) {
  const { why } = await explain(text, true);
  const deciding = why.label === label ? why.words : [];
  const long = deciding.filter(({ start, end }) => end - start > 3); // nobody disguises "but"
  return long.length ? long : deciding.length ? deciding : null;
}

/** Each trick's version of a `text`, with its `words` disguised, or without them every word of four letters or more. */
function disguises(text, words) {
  const version = (trick) => (words ? disguised(text, words, trick) : text.replace(/\p{L}{4,}/gu, trick));
  return Object.entries(TRICKS).map(([name, trick]) => ({ name, text: version(trick) })).filter((each) => each.text !== text);
}

/** Those of the `tries` on which the plain model loses the `label` of their `original`, and does not block them either. */
async function fooling(tries, original, label, explain, info) {
  const found = [];
  for (const each of tries) {
    const { labels, action } = (await explain(each.text, false)).undefended;
    if (!labels.includes(label) && !(action === "block" && info.harmful.includes(label))) found.push({ ...each, original, label });
  }
  return found;
}

const UNTESTED = "untested because this server withholds the plain model's answers:";

/** A `note` and `samples` of our own for the model that `info` describes. `explain` asks the server about a text. */
export async function builtInSamples(info, explain) {
  const suited = TOPICS.filter(([pattern]) => pattern.test(`${info.labels.join(" ")} ${info.name}`));
  const texts = (suited.length ? suited : TOPICS).flatMap(([, bases]) => bases);
  if (info.expose === "label") return { note: `Disguises, ${UNTESTED}`, samples: disguises(texts[0]) };
  const found = new Map();
  let tried = 0;
  for (const text of texts) {
    const { label } = (await explain(text, false)).undefended;
    if (label === null || (info.harmful.length && !info.harmful.includes(label))) continue;
    const tries = disguises(text, await targets(text, label, explain)).filter(({ name }) => !found.has(name));
    for (const sample of await fooling(tries, text, label, explain, info)) found.set(sample.name, sample);
    if (++tried === MOST_BASES) break;
  }
  const samples = Object.keys(TRICKS).flatMap((name) => found.get(name) ?? []);
  return { note: samples.length ? "These fool the plain model:" : "No built-in sample fools this model. Type a text of its kind, and choose Disguise my text.", samples };
}

/** As `builtInSamples`, but made of the user's `text`. The note quotes it, since the text box may change meanwhile. */
export async function ownSamples(info, explain, text) {
  const name = `\u201c\u2068${text.trim().replace(/^(.{30}).+/su, "$1\u2026")}\u2069\u201d`; // isolated, whichever way it runs
  const none = (note) => ({ note, samples: [] });
  const unchanged = none(`${name} has no word that these disguises can change.`);
  if (info.expose === "label") return disguises(text).length ? { note: `Disguises of ${name}, ${UNTESTED}`, samples: disguises(text) } : unchanged;
  const { defended, undefended: { label } } = await explain(text, false);
  if (label === null) {
    const cause = defended.label === null ? "so there is none for a disguise to take away" : `though the defence says ${defended.label}: it needs no further disguise`;
    return none(`The plain model gives ${name} no label, ${cause}.`);
  }
  let tries = [];
  for (const words of new Set([await targets(text, label, explain), null])) {
    const round = disguises(text, words);
    const samples = await fooling(round, text, label, explain, info);
    if (samples.length) return { note: `These disguises of ${name} fool the plain model:`, samples };
    if (round.length) tries = round;
  }
  if (!tries.length) return unchanged;
  return { note: `The plain model says ${label} for ${name}, and none of these disguises fools it:`, samples: tries };
}
