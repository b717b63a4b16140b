// The frame: the top bar, which page is shown, and the banner that says when the figures are stale.

import { isName, storedKey } from "./lib/api.js";
import { inWords } from "./lib/errors.js";
import { clock } from "./lib/format.js";
import { paused, refreshAll, troubles, useLive } from "./lib/live.js";
import { route } from "./lib/route.js";
import { mayEdit, mayManageKeys, openSession, session, signOut } from "./lib/session.js";
import { html, render, useLayoutEffect, useRef } from "./lib/view.js";
import { BanditPage } from "./pages/bandit.js";
import { CreatePage } from "./pages/create.js";
import { KeysPage } from "./pages/keys.js";
import { ListPage } from "./pages/list.js";
import { SignInPage } from "./pages/sign-in.js";
import { UsersPage } from "./pages/users.js";
import { DeadEnd, loading } from "./ui/basics.js";
import { Dialogs, closeDialogs } from "./ui/dialog.js";
import { ThemePicker } from "./ui/theme.js";
import { Toasts } from "./ui/toast.js";

function pageAt(path) {
  const [section, name, tab] = path.split("/");
  const notAllowed = html`<${DeadEnd} title="Not allowed">Your key does not allow this.<//>`;
  if (section === "bandits" && isName(name ?? ""))
    return html`<${BanditPage} key=${name} name=${name} tab=${tab} />`;
  if (section === "new") return mayEdit() ? html`<${CreatePage} key=${name} job=${name} />` : notAllowed;
  if (section === "keys") return mayManageKeys() ? html`<${KeysPage} />` : notAllowed;
  if (section === "users") return html`<${UsersPage} />`;
  return path ? html`<${DeadEnd} title="No such page">Check the address.<//>` : html`<${ListPage} />`;
}

function Connecting() {
  const { refusal } = useLive(openSession, []);
  return refusal ? html`<${DeadEnd} title="Not allowed">${inWords(refusal)}<//>` : loading();
}

function Liveness() {
  const [held, failing] = [paused.use(), troubles.use().size > 0];
  const state = held ? "Frozen" : failing ? "Stale" : "Live";
  function toggle() {
    paused.set(!held);
    if (held) refreshAll();
  }
  const title = "Stop or start this page's updates. Traffic is not affected.";
  return html`<button id="live" class="quiet" data-state=${state} title=${title} onClick=${toggle}>${state}</button>`;
}

function Trouble() {
  const [first] = troubles.use().values();
  const state = first?.freshAt ? `Not updated since ${clock(first.freshAt)}.` : "Not loaded yet.";
  return html`<div id="trouble" class="width" role="alert">
    ${first && html`<p class="notice bad"><strong>${state}</strong> ${inWords(first.problem)} Trying again.</p>`}
  </div>`;
}

function Navigation({ path }) {
  const section = ["users", "keys"].includes(path) ? path : "";
  const link = (to, title) => html`<a href="#/${to}" aria-current=${to === section && "page"}>${title}</a>`;
  return html`<nav class="tabs" aria-label="Console">
    ${link("", "Bandits")}${link("users", "Users")}${mayManageKeys() && link("keys", "Keys")}
  </nav>`;
}

function Console() {
  const { path } = route.use();
  const { grant, signIn, refused } = session.use();
  const main = useRef();
  useLayoutEffect(() => {
    closeDialogs();
    if (!main.current.contains(document.activeElement)) main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path, signIn]);
  const page = grant
    ? pageAt(path)
    : signIn
      ? html`<${SignInPage} refused=${refused} />`
      : html`<${Connecting} />`;
  return html`
    <header class="bar">
      <div class="width">
        <a class="brand" href="#/"><img src="console/icon.svg" alt="" width="24" height="24" />pullarm</a>
        ${grant && html`<${Navigation} path=${path} />`}
        <div class="tools">
          ${!signIn && html`<${Liveness} />`}
          <${ThemePicker} />
          ${grant && storedKey() && html`<button class="quiet" onClick=${signOut}>Sign out</button>`}
        </div>
      </div>
    </header>
    <${Trouble} />
    <main class="width stack" tabindex="-1" ref=${main}>${page}</main>
    <${Dialogs} />
    <${Toasts} />
  `;
}

render(html`<${Console} />`, document.getElementById("console"));
