// Talks to `maar ui`.

const TOKEN = "maar-token";
const SILENCE_MS = 15_000;
const RETRY_MS = 1500;

export class LockedError extends Error {}

/** Moves the token out of the address, so that a copied link does not carry it. */
export function keepToken() {
  const url = new URL(location);
  if (!url.searchParams.has("token")) return;
  localStorage.setItem(TOKEN, url.searchParams.get("token"));
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}

async function request(path, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) throw new LockedError();
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Calls `onMessage` with each line of JSON, until the stream ends. */
export async function stream(path, parameters, signal, onMessage) {
  const response = await request(`${path}?${new URLSearchParams(parameters)}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (partial + chunk.value).split("\n");
    partial = lines.pop();
    for (const line of lines) onMessage(JSON.parse(line));
  }
}

/** Follows parts until `signal` aborts, and connects again whenever the stream is lost. */
export async function follow(parameters, signal, onMessage, onLost) {
  while (!signal.aborted) {
    const silence = new AbortController();
    let timer, error;
    await stream("/api/parts", parameters, AbortSignal.any([signal, silence.signal]), (message) => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      onMessage(message);
    }).catch((caught) => (error = caught));
    clearTimeout(timer);
    if (signal.aborted) return;
    onLost(error);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** The answer, which has a `problem` if the action failed. */
export async function act(action, given) {
  try {
    const options = { method: "POST", body: JSON.stringify(given) };
    return await (await request(`/api/actions/${action}`, options)).json();
  } catch (error) {
    const why = error instanceof LockedError ? "this page's token is out of date" : error.message;
    return { problem: "failed", message: `maar ui gave no answer: ${why}` };
  }
}
