// Whatever comes from the user or the server is set as text, never as markup.
const REASONS = {
  obfuscation: "Some words were deliberately disguised.",
  suspect_wording: "The wording looks like that of attacked texts.",
  low_likelihood: "The classifier saw it unlike the clean texts that it knows.",
  high_residual: "It lies off the space that clean texts span.",
};
const $ = (id) => document.getElementById(id);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const percent = (share) => `${(100 * share).toFixed(1)}%`;
let latest = 0;

async function call(route, body) {
  const key = $("key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(route, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  if (response.status === 401) $("key-field").hidden = false;
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

function showLabel(card, item) {
  card.hidden = !item;
  if (!item) return;
  card.querySelector("strong").textContent = item.label;
  const notes = [item.probs && percent(Math.max(...item.probs)), item.abstained && "held for review"];
  card.querySelector("span").textContent = notes.filter(Boolean).join(", ");
}

function marked(text, spans) {
  const characters = Array.from(text); // offsets count code points
  const parts = [];
  let position = 0;
  for (const span of spans) {
    if (span.start < position) continue;
    const shown = characters.slice(span.start, span.end).join("");
    const note = span.reads_as && span.reads_as !== shown ? ` read as ${span.reads_as}` : "";
    parts.push(characters.slice(position, span.start).join(""), element("mark", shown));
    parts.push(element("small", ` (${span.kind.replaceAll("_", " ")}${note && ","}${note})`));
    position = span.end;
  }
  return [...parts, characters.slice(position).join("")];
}

function show(text, { defended, undefended, fpr }) {
  const detection = defended.detection;
  showLabel($("undefended"), undefended ?? (detection ? null : defended));
  showLabel($("defended"), detection && defended);
  $("detection").hidden = !detection;
  $("place").hidden = detection?.p_value === undefined;
  if (!detection) return;
  $("flag").textContent = detection.flagged ? "Flagged" : "Not flagged";
  $("flag").className = detection.flagged ? "flagged" : "";
  const reasons = (detection.reasons ?? []).map((reason) => REASONS[reason] ?? reason);
  if (detection.purified) reasons.push(`Purified; the label before that was ${detection.label_before_purification}.`);
  $("reasons").replaceChildren(...reasons.map((reason) => element("li", reason)));
  $("marked").replaceChildren(...marked(text, detection.spans ?? []));
  if ($("place").hidden) return;
  $("cut").style.width = percent(fpr);
  $("marker").style.left = percent(detection.p_value);
  $("rank").textContent = `once cleaned, ${percent(detection.p_value)} of clean texts look at least as suspicious`;
}

$("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  const text = $("text").value;
  const reply = await call("explain", { input: text }).catch((error) => error);
  if (turn !== latest) return;
  const failed = reply instanceof Error;
  $("error").hidden = !failed;
  $("result").hidden = failed;
  if (failed) $("error").textContent = reply.message;
  else show(text, reply);
});

for (const button of document.querySelectorAll("[data-text]")) {
  button.addEventListener("click", () => {
    $("text").value = button.dataset.text;
    $("form").requestSubmit();
  });
}

// If this fails, the first text that is sent shows why.
call("info").then((info) => ($("model").textContent = `${info.name}: ${info.labels.join(", ")}`), () => {});
