// Requests to the server. Every address is relative, since the app may be mounted under any path.

const KEY = `modelhook key ${location.pathname}`;
const HISTORY_KEY = `modelhook history key ${location.pathname}`;

const keep = (name) => (key) => sessionStorage.setItem(name, key.replace(/[^!-~]/g, "?"));
export const hasKey = () => Boolean(sessionStorage.getItem(KEY));
export const setKey = keep(KEY);
export const setHistoryKey = keep(HISTORY_KEY);

export const get = (path, options) => request(path, options).then(dataOf);
export const post = (path, data, options) =>
  request(path, { ...options, body: JSON.stringify(data) }).then(dataOf);

/** Yields the events of a UI message stream, and throws if it ends early. */
export async function* events(path, options) {
  const reader = (await request(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The connection ended before the reply did.");
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield parseExact(line.slice("data: ".length));
    }
  }
}

/** A number that JavaScript would round keeps its digits, so that the arguments approved are those shown. */
export function parseExact(text) {
  return JSON.parse(text, (_, value, { source } = {}) => {
    const rounded = typeof value === "number" && /^-?[\d.]{16,}$/.test(source) && String(value) !== source;
    return rounded ? JSON.rawJSON(source) : value;
  });
}

const dataOf = async (response) => parseExact(await response.text());

async function request(path, { body, signal } = {}) {
  const headers = {
    authorization: `Bearer ${sessionStorage.getItem(KEY)}`,
    "x-history-key": sessionStorage.getItem(HISTORY_KEY) ?? sessionStorage.getItem(KEY),
    "content-type": "application/json",
  };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => {
    throw new Error("The server cannot be reached. Is it still running?");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401) {
    sessionStorage.removeItem(KEY);
    dispatchEvent(new Event("keyrefused"));
  }
  const told = error?.message ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(told), { status: response.status, code: error?.code });
}
