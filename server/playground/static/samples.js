// Samples for whichever model is loaded: the deciding words of a text are disguised in one way each, and a sample is
// offered only if the classifier alone then loses its label. What the defence makes of it plays no part in the choice.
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

/** For each trick, the first disguise of one of the `texts` that takes away the `label` that its `original` had. */
async function fooling(texts, explain, wanted) {
  const found = new Map();
  let tried = 0;
  for (const text of texts) {
    const label = (await explain(text, false)).undefended.label;
    if (label === null || !wanted(label)) continue;
    const { why } = await explain(text, true);
    if (why.label !== label) continue;
    const long = why.words.filter(({ start, end }) => end - start > 3); // nobody disguises "but"
    for (const [name, trick] of Object.entries(TRICKS)) {
      const sample = disguised(text, long.length ? long : why.words, trick);
      if (found.has(name) || sample === text) continue;
      if (!(await explain(sample, false)).undefended.labels.includes(label)) found.set(name, { name, text: sample, original: text, label });
    }
    if (++tried === MOST_BASES) break;
  }
  return { tried, samples: Object.keys(TRICKS).flatMap((name) => found.get(name) ?? []) };
}

/** A `note` and `samples` for the model that `info` describes, made from the user's text or else from ours. */
export async function samplesFor(info, explain, ownText) {
  const suited = TOPICS.filter(([pattern]) => pattern.test(`${info.labels.join(" ")} ${info.name}`));
  const texts = ownText ? [ownText] : (suited.length ? suited : TOPICS).flatMap(([, bases]) => bases);
  if (info.expose === "label") {
    const samples = Object.entries(TRICKS).map(([name, trick]) => ({ name, text: texts[0].replace(/\p{L}{6,}/gu, trick) }));
    const note = "Disguises, untested because this server withholds the plain model's answers:";
    return { note, samples: samples.filter(({ text }) => text !== texts[0]) };
  }
  const wanted = (label) => ownText || !info.harmful.length || info.harmful.includes(label);
  const { tried, samples } = await fooling(texts, explain, wanted);
  if (samples.length) return { note: "These fool the plain model:", samples };
  if (!ownText) return { note: "No built-in sample fools this model. Type a text of its kind, and choose Disguise my text.", samples };
  const cause = tried ? "No disguise of its deciding words fools the plain model" : "The plain model gives it no label that a disguise could take away";
  return { note: `${cause}. Try another text.`, samples };
}
