// Calls to the server. A failure becomes an Error whose message says what happened and what to do.
import { $, sentence } from "./marks.js";

const ADVICE = {
  401: "This server needs an API key. Enter one that it accepts, and try again.",
  404: "The server no longer has this model. Load the page again to see those that it has.",
  429: "The server is busy. Try again in a few seconds.",
  502: "A proxy could not reach the server. Check that mc2f serve is running, and try again.",
  503: "The model is not ready: the server is starting or stopping. Try again in a moment.",
  504: "The server took too long to answer. Try again, or with a shorter text.",
};
const UNREACHABLE = "The server does not answer. Check that mc2f serve is still running, and try again.";

function failure(status, message) {
  const cause = message?.replace(/^text \d+: /, "").replace(/^text \d+/, "the text");
  if (status === 413) return `The text is too long for this server. ${cause ? `${sentence(cause.split(";")[0])} ` : ""}Send a part of it.`;
  if (status === 400 || status === 422) return `The server refused this text. ${cause ? sentence(cause) : "Try another."}`;
  return ADVICE[status] ?? `The server failed (status ${status}). Its log has the cause.`;
}

export async function call(route, body, signal) {
  const key = $("key").value.trim();
  if (/[^\x20-\xff]/.test(key)) throw new Error("The API key holds a character that no key has. Paste it again.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const request = { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  const response = await fetch(route, request).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const reply = await response.json().catch(() => null); // a proxy's error page is not JSON
  if (response.ok && reply) return reply;
  if (response.status === 401) $("key-field").hidden = false;
  const message = response.ok ? UNREACHABLE : failure(response.status, reply?.error?.message);
  throw Object.assign(new Error(message), { status: response.status });
}
