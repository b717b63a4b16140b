// Making and revoking API keys.

import { call, get, isName, nullIf, post, storeKey } from "../lib/api.js";
import { exact, moment } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { openSession, serviceIsOpen, session } from "../lib/session.js";
import { html } from "../lib/view.js";
import { Copyable, PageTitle, badge, loading, notice, userText } from "../ui/basics.js";
import { confirm, openDialog, openForm } from "../ui/dialog.js";
import * as inputs from "../ui/inputs.js";
import { LocalTable } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const ROLES = inputs.radios([
  ["decide", "Server", "Chooses and reports results. Keep it secret."],
  ["browser", "Web page or mobile app", "Chooses and reports results, within limits. Anyone may see it."],
  ["read", "Read only", "Sees results and logs, here or in a dashboard."],
  ["admin", "Admin", "May do everything."],
]);
const NAME = {
  name: "name",
  label: "Name",
  type: inputs.id,
  required: true,
  hint: "Who or what will use it.",
};
const notAName = (name) => !isName(name) && `“${name}” cannot be a bandit's name.`;

function showSecret({ key }) {
  const body = (close) =>
    html`<div class="stack">
      ${notice("Copy it now. The service keeps only a hash, so it cannot be shown again.", "warn")}
      <${Copyable} title="Key" text=${key} />
      <footer><button class="primary" onClick=${close}>I have copied it</button></footer>
    </div>`;
  openDialog("Your new key", body, { lasting: true });
}

/** The first key ends the time in which anyone may call, so it must be one that keeps the console open. */
function makeFirstKey() {
  let made;
  async function submit({ name }) {
    made = await post("keys", { name, role: "admin" });
    storeKey(made.key, false);
    await openSession();
  }
  const intro = `Once there is a key, every caller needs one, and apps without a key are refused.
    The first is an admin key, and this tab will sign in with it. Make your apps' keys right after.`;
  const form = {
    title: "Make the first key",
    intro,
    fields: [NAME],
    action: "Make key",
    danger: true,
    submit,
  };
  openForm({ ...form, onDone: () => showSecret(made) });
}

/** `suggested` fills the form: {name, role, bandits}. */
export function makeKey(suggested = {}) {
  const fields = ({ role }) => [
    { ...NAME, value: suggested.name },
    { name: "role", label: "What is it for?", type: ROLES, value: suggested.role },
    {
      name: "bandits",
      label: "Bandits",
      type: inputs.list({ max: 1000, check: notAName }),
      value: suggested.bandits,
      hint: "One on each line. Leave it empty for all bandits.",
    },
    {
      name: "requests_per_second",
      label: "Most requests a second, for each replica",
      type: inputs.number({ above: 0 }),
      placeholder: role === "browser" ? "the default for web pages" : "no limit",
      advanced: true,
    },
  ];
  let made;
  const submit = async ({ requests_per_second: limit, ...grant }) =>
    (made = await post("keys", { ...grant, requests_per_second: limit ?? undefined }));
  // The key is shown even if the dialog was closed while it was being made.
  const onDone = () => showSecret(made);
  openForm({
    title: "Make a key",
    fields,
    draft: `key/${suggested.name}`,
    action: "Make key",
    submit,
    onDone,
  });
}

function revoke({ id, name }) {
  async function submit() {
    await call("DELETE", `keys/${encodeURIComponent(id)}`).catch(nullIf("key_not_found"));
    toast("Revoked ", userText(name, 60));
  }
  const own =
    id === session.get().grant.id &&
    notice("You are signed in with this key, and will be signed out.", "warn");
  const intro = html`<p>Whatever uses ${userText(name)} will be refused within five seconds. It cannot be undone.</p>${own}`;
  confirm({ title: "Revoke this key?", intro, action: "Revoke key", submit });
}

const COLUMNS = [
  { title: "Name", kind: "name", cell: ({ name }) => userText(name), sortBy: ({ name }) => name },
  {
    title: "For",
    cell: ({ role }) => html`${ROLES.describe(role)} ${badge(role)}`,
    sortBy: ({ role }) => role,
  },
  { title: "Bandits", kind: "prose", cell: ({ bandits }) => userText(bandits?.join(", ") ?? "All", 120) },
  {
    title: "Requests a second",
    kind: "number",
    cell: ({ requests_per_second: most }) => (most ? exact(most) : "Any"),
  },
  { title: "Made", cell: ({ created }) => moment(created), sortBy: ({ created }) => created },
  {
    title: "Actions",
    kind: "action",
    cell: (key) => html`<button aria-label="Revoke ${key.name}" onClick=${() => revoke(key)}>Revoke</button>`,
  },
];

export function KeysPage() {
  const { data } = useLive(() => get("keys"), [], 5000);
  const open = serviceIsOpen();
  const note = open
    ? "There are no keys, so the service answers anyone on this machine, and nobody else."
    : "PULLARM_ADMIN_KEY is set where the service starts, and is not listed here.";
  return html`
    <${PageTitle} title="Keys" note=${note}>
      <button class="primary" onClick=${() => (open ? makeFirstKey() : makeKey())}>Make a key</button>
    <//>
    ${
      data
        ? html`<section class="card">
          <${LocalTable} noun="keys" columns=${COLUMNS} rows=${data.keys} textOf=${({ name }) => name} />
        </section>`
        : loading()
    }
  `;
}
