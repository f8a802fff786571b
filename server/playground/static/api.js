// Calls to the server. A failure becomes an Error whose message says what happened and what to do.
import { $, plural, sentence } from "./marks.js";

const ADVICE = {
  404: "The server no longer has this model. Try again with one that it has.",
  502: "A proxy could not reach the server. Check that mc2f serve is running, and try again.",
  503: "The model is not ready: the server is starting or stopping. Try again in a moment.",
  504: "The server took too long to answer. Try again, or with a shorter text.",
};
const UNREACHABLE = "The server does not answer. Check that mc2f serve is still running, and try again.";
const PROMPT_SECONDS = 10; // for a route that runs no model

function failure({ status, headers }, message, key) {
  const cause = message?.replace(/^text \d+: /, "").replace(/^text \d+/, "the text");
  const wait = Number(headers.get("Retry-After"));
  if (status === 401) return key ? "The server does not accept this API key. Check it, and try again." : "This server needs an API key. Enter one, and press Enter.";
  if (status === 413) return `The text is too long for this server. ${cause ? `${sentence(cause.split(";")[0])} ` : ""}Send a part of it.`;
  if (status === 429) return `The server is busy. Try again in ${wait ? plural(wait, "second") : "a few seconds"}.`;
  if (status === 400 || status === 422) return `The server refused this text. ${cause ? sentence(cause) : "Try another."}`;
  return ADVICE[status] ?? `The server failed (status ${status}). Its log has the cause.`;
}

/** The reply of a `route` to a `body`, if any. It is given up at the `signal`, or after so many `seconds`. */
export async function call(route, signal, body = null, seconds = PROMPT_SECONDS) {
  const key = $("key").value.trim();
  if (/[^\x20-\xff]/.test(key)) throw new Error("The API key holds a character that no key has. Paste it again.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const late = AbortSignal.timeout(Math.ceil(1000 * seconds));
  const request = { headers, signal: AbortSignal.any([signal, late]), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(route, request).catch(() => null);
  const reply = await response?.json().catch(() => null); // a proxy's error page is not JSON
  if (response?.ok && reply) return reply;
  if (late.aborted) throw new Error(`The server has not answered for ${plural(seconds, "second")}, so it may be frozen. Look at its log, and try again.`);
  if (!response || response.ok) throw new Error(UNREACHABLE);
  if (response.status === 401) {
    $("key-field").hidden = false;
    $("key").focus();
  }
  throw Object.assign(new Error(failure(response, reply?.error?.message, key)), { status: response.status });
}
