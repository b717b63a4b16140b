// The public API, called with the user's key. Paths are relative, so a proxy may add a prefix.

const KEY = "pullarm.key";
const TIMEOUT_MS = 20_000;

export const storedKey = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
export const storeKey = (key, remember) => (remember ? localStorage : sessionStorage).setItem(KEY, key);
export const forgetKey = () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY));

/** A failed call. Beside the API's codes there is "no_answer": the call may or may not have had its effect. */
export class Problem extends Error {
  constructor({ status, code, detail, method, key }) {
    super(detail);
    Object.assign(this, { status, code, method, key });
  }
}

/** Resolves to the response and its body, which `read` takes from it. */
export async function call(method, path, options = {}) {
  const { body, headers, key = storedKey(), signal = AbortSignal.timeout(TIMEOUT_MS) } = options;
  const { read = (response) => response.text() } = options;
  const unanswered = () => {
    throw new Problem({ code: "no_answer", method });
  };
  const response = await fetch(path, {
    method,
    body: JSON.stringify(body),
    headers: {
      ...headers,
      ...(body && { "Content-Type": "application/json" }),
      ...(key && { Authorization: `Bearer ${key}` }),
    },
    cache: "no-store",
    signal,
  }).catch(unanswered);
  if (response.ok || response.status === 304)
    return { response, content: await read(response).catch(unanswered) };
  // Any other kind of error page is a proxy's.
  if (response.headers.get("Content-Type") !== "application/problem+json") unanswered();
  throw new Problem({ ...(await response.json().catch(unanswered)), method, key });
}

export const get = async (path, options) => JSON.parse((await call("GET", path, options)).content);
export const post = async (path, body) => JSON.parse((await call("POST", path, { body })).content);
/** Whether the API takes it as the name of a bandit or a metric. */
export const isName = (text) => /^[A-Za-z0-9][\w.-]{0,127}$/.test(text);
export const banditPath = (name) => `bandits/${encodeURIComponent(name)}`;

/** A browser resolves "." and ".." in a path however they are escaped, so no route can be given such an id. */
export const fitsInPath = (id) => id !== "." && id !== "..";

/** "?a=1", leaving out parameters that are empty. */
export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** For JSON that is passed on. Numbers keep their text: JavaScript would round a 64-bit id in a payload. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value));

/** For a `catch`: gives null in place of the problems that have one of these codes. */
export const nullIf =
  (...codes) =>
  (problem) => {
    if (codes.includes(problem.code)) return null;
    throw problem;
  };
