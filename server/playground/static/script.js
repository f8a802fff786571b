import { call } from "./api.js";
import { $, element } from "./marks.js";
import { samplesFor } from "./samples.js";
import { showVerdict } from "./verdict.js";

const STARTING = 503;
let classifying = new AbortController();
let sampling = new AbortController();
let sampled = null; // the model and version whose samples are on offer

function mode(info) {
  if (!info.defence) return "The defence is off on this server, so the plain model answers alone.";
  if (info.on_flag === "observe") return "Observe mode is on. The defence reports what it finds, but every label is the plain model's, even where that was fooled. Serve without --on-flag observe to let it act.";
  return info.on_flag === "abstain" ? "This server holds flagged texts for a person to review." : "";
}

const explainer = (info, signal) => (input, why) => call("explain", { input, model: info.model, why, record: false }, signal);

/** The chosen model's /info. It is asked for each time, because the server may have reloaded. */
async function describe(signal) {
  if (!$("model").length) {
    const { data } = await call("v1/models", null, signal);
    $("model").replaceChildren(...data.map(({ id }) => element("option", { value: id }, id)));
    $("model-field").hidden = data.length === 1;
  }
  const model = $("model").value;
  const info = { ...(await call(`info?model=${encodeURIComponent(model)}`, null, signal)), model };
  const labels = info.labels.length > 8 ? `${info.labels.length} labels` : info.labels.join(", ");
  $("about").textContent = $("model-field").hidden ? `${model}: ${labels}` : labels;
  $("mode").textContent = mode(info);
  $("mode").hidden = !mode(info);
  const version = `${model}@${info.fingerprint}`;
  if (sampled !== version) offerSamples(info);
  sampled = version;
  return info;
}

function withdrawSamples() {
  sampling.abort();
  $("samples-note").textContent = $("samples").textContent = "";
}

async function offerSamples(info, ownText) {
  withdrawSamples();
  const { signal } = (sampling = new AbortController());
  $("samples-note").textContent = "Looking for disguises that fool the plain model\u2026";
  const failed = (error) => ({ note: `No samples. ${error.message}`, samples: [], error });
  const { note, samples, error } = await samplesFor(info, explainer(info, signal), ownText).catch(failed);
  if (signal.aborted) return;
  if (error && !ownText) sampled = null;
  $("samples-note").textContent = note;
  for (const { name, text, original, label } of samples) {
    const onclick = () => {
      $("text").value = text;
      $("form").requestSubmit();
      if (original) showOrigin(original, label);
    };
    $("samples").append(element("button", { type: "button", onclick }, name));
  }
}

function showOrigin(original, label) {
  const onclick = () => {
    $("text").value = original;
    $("form").requestSubmit();
  };
  const link = element("button", { type: "button", className: "link", onclick }, "the undisguised text");
  $("origin").replaceChildren(`The plain model says ${label} for `, link, ".");
}

/** A verdict never stands beside another text or model than its own. */
function clear() {
  classifying.abort();
  $("result").hidden = $("error").hidden = true;
  $("status").textContent = $("origin").textContent = "";
}

/** Do `work` in place of whatever is running, with a `status` meanwhile. Gives the error that it showed, if any. */
async function attempt(status, work) {
  clear();
  const { signal } = (classifying = new AbortController());
  $("status").textContent = status;
  const error = await work(signal).then(() => null, (error) => error);
  if (signal.aborted) return null;
  $("status").textContent = "";
  $("error").textContent = error?.message ?? "";
  $("error").hidden = !error;
  return error;
}

function typed() {
  if (!$("text").value) throw new Error("Type a text first, or choose a sample.");
  return $("text").value;
}

async function connect() {
  const error = await attempt("Connecting\u2026", describe);
  const failed = classifying;
  if (error?.status === STARTING) setTimeout(() => failed === classifying && connect(), 2000);
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("Classifying\u2026", async (signal) => {
    const info = await describe(signal);
    const text = typed();
    showVerdict(text, await explainer(info, signal)(text, true), info);
  });
});
$("disguise").addEventListener("click", () => {
  if ($("text").value) withdrawSamples();
  attempt("", async (signal) => offerSamples(await describe(signal), typed()));
});
$("text").addEventListener("input", () => $("model").length && clear());
$("text").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("form").requestSubmit();
});
$("key").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || $("text").value) return;
  event.preventDefault();
  connect();
});
$("model").addEventListener("change", () => {
  withdrawSamples();
  sampled = null;
  if ($("text").value) $("form").requestSubmit();
  else connect();
});
connect();
