import { call } from "./api.js";
import { $, element } from "./marks.js";
import { builtInSamples, ownSamples } from "./samples.js";
import { showVerdict } from "./verdict.js";

const STARTING = 503;
const SPARE_SECONDS = 5; // a server that is alive answers by its own deadline, if only with 504
let classifying = new AbortController();
let described = null; // the model and the settings that the page shows
let samplesFailed = false;
const searches = {}; // the controller of each row of samples

function mode(info) {
  if (!info.defence) return "The defence is off on this server, so the plain model answers alone.";
  if (info.on_flag === "observe") return "Observe mode is on. The defence reports what it finds, but every label is the plain model's, even where that was fooled. Serve without --on-flag observe to let it act.";
  return info.on_flag === "abstain" ? "This server holds flagged texts for a person to review." : "";
}

function explainer(info, signal) {
  const seconds = info.limits.deadline_seconds + SPARE_SECONDS;
  return (input, why) => call("explain", signal, { input, model: info.model, why, record: false }, seconds);
}

/** List the server's models, and give the name of the chosen one. */
async function chooseModel(signal) {
  const names = (await call("v1/models", signal)).data.map(({ id }) => id);
  const [before, chosen] = [[...$("model").options].map(({ value }) => value), $("model").value];
  if (String(names) !== String(before)) $("model").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  $("model-field").hidden = names.length === 1;
  return $("model").value;
}

/** The chosen model's /info. It is asked for each time, because the server may have restarted with other models. */
async function describe(signal) {
  const model = await chooseModel(signal);
  const info = { ...(await call(`info?model=${encodeURIComponent(model)}`, signal)), model };
  const labels = info.labels.length > 8 ? `${info.labels.length} labels` : info.labels.join(", ");
  $("about").textContent = $("model-field").hidden ? `${model}: ${labels}` : labels;
  $("mode").textContent = mode(info);
  $("mode").hidden = !mode(info);
  const version = JSON.stringify([model, info.fingerprint, info.harmful, info.thresholds, info.expose, mode(info)]);
  if (described !== version) {
    withdraw("own");
    $("result").hidden = true;
    $("origin").textContent = "";
  }
  if (described !== version || samplesFailed) offerBuiltIn(info);
  described = version;
  return info;
}

/** Empty a `row` of samples, and stop its search. */
function withdraw(row) {
  searches[row]?.abort();
  $(row).hidden = true;
  $(row).querySelector(".samples").replaceChildren();
}

/** Fill a `row` with the samples that `search` finds. Gives whether it failed. */
async function offer(row, search) {
  withdraw(row);
  const { signal } = (searches[row] = new AbortController());
  $(row).hidden = false;
  $(row).querySelector(".note").textContent = "Looking for disguises that fool the plain model\u2026";
  const { note, samples } = await search(signal).catch((error) => ({ note: `No samples. ${error.message}` }));
  if (signal.aborted) return false;
  $(row).querySelector(".note").textContent = note;
  for (const { name, text, original, label } of samples ?? []) {
    const onclick = () => {
      $("text").value = text;
      $("form").requestSubmit();
      if (original) showOrigin(original, label);
    };
    $(row).querySelector(".samples").append(element("button", { type: "button", onclick }, name));
  }
  return !samples;
}

async function offerBuiltIn(info) {
  samplesFailed = false;
  if (await offer("built-in", (signal) => builtInSamples(info, explainer(info, signal)))) samplesFailed = true;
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
  classifying = new AbortController();
  $("result").hidden = $("error").hidden = true;
  $("status").textContent = $("origin").textContent = "";
}

/** Do `work` in place of whatever is running, with a `status` meanwhile. Gives the error that it showed, if any. */
async function attempt(status, work) {
  clear();
  const { signal } = classifying;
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
  withdraw("own");
  attempt("Connecting\u2026", async (signal) => {
    const [info, text] = [await describe(signal), typed()];
    offer("own", (search) => ownSamples(info, explainer(info, search), text));
  });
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
  withdraw("own");
  withdraw("built-in");
  described = null;
  if ($("text").value) $("form").requestSubmit();
  else connect();
});
// Whoever comes back from a terminal may have restarted the server. A failure is told once they ask for something.
addEventListener("focus", () => described && describe(classifying.signal).catch(() => {}));
connect();
