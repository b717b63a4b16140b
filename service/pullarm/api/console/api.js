// The public API, called with the user's key. Paths are relative, so a proxy may add a prefix.

const KEY = "pullarm.key";
const TIMEOUT_MS = 30_000;

export const storedKey = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
export const storeKey = (key, remember) => (remember ? localStorage : sessionStorage).setItem(KEY, key);
export const forgetKey = () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY));

class Problem extends Error {
  constructor({ status, code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

async function call(method, path, { body, headers, key = storedKey() } = {}) {
  const response = await fetch(path, {
    method,
    body: JSON.stringify(body),
    headers: { ...headers, ...(key && { Authorization: `Bearer ${key}` }) },
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Problem({ detail: "the service does not answer" });
  });
  if (response.ok) return response;
  const { status } = response;
  const ours = response.headers.get("Content-Type") === "application/problem+json";
  throw new Problem(ours ? await response.json() : { status, detail: `the server answered ${status}` });
}

export const get = async (path, options) => (await call("GET", path, options)).json();
export const post = async (path, body) => (await call("POST", path, { body })).json();
export const banditPath = (name) => `bandits/${encodeURIComponent(name)}`;

/** For JSON that is passed on. Numbers keep their text: JavaScript would round a 64-bit id in a payload. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value));

export async function choose(request) {
  const text = await (await call("POST", "choose", { body: request })).text();
  return { ...JSON.parse(text), payload: parseExactly(text).payload };
}

export async function readDefinition(name) {
  const response = await call("GET", banditPath(name));
  return { definition: parseExactly(await response.text()), etag: response.headers.get("ETag") };
}

/** Oldest first. */
export async function latestDecisions(name, count) {
  const lines = await (await call("GET", `${banditPath(name)}/log?last=${count}`)).text();
  return lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

export async function createBandit(name, definition) {
  // A PUT would replace a bandit of that name.
  const taken = await get(banditPath(name)).catch((problem) => {
    if (problem.code !== "bandit_not_found") throw problem;
  });
  if (taken) throw new Error(`There is a bandit named ${name} already. Choose another name.`);
  await call("PUT", banditPath(name), { body: definition });
}

/** Sends the whole definition, since no browser can put an arm named ".." in a path. */
export async function editArms(name, edit) {
  const { definition, etag } = await readDefinition(name);
  const body = { ...definition, arms: edit(definition.arms) };
  await call("PUT", banditPath(name), { body, headers: { "If-Match": etag } });
}

/** Each policy's type, with its one-line description. */
export async function policies() {
  const { schemas } = (await get("openapi.json")).components;
  const { mapping } = schemas.Bandit.properties.policy.anyOf[0].discriminator;
  const described = (reference) => schemas[reference.split("/").pop()].description.split("\n\n")[0];
  return new Map(Object.entries(mapping).map(([type, reference]) => [type, described(reference)]));
}
