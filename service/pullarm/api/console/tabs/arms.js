// The arms: what each one is, whether it can be shown, and its share of the traffic.

import { addArm, editArm, removeArm, setPaused } from "../bandit/arms.js";
import { weightsOf } from "../bandit/definition.js";
import { KINDS, kindOf } from "../bandit/kinds.js";
import { banditPath, get } from "../lib/api.js";
import { count, duration, moment, money, shortened } from "../lib/format.js";
import { refreshAll, useLive } from "../lib/live.js";
import { mayEdit } from "../lib/session.js";
import { html, useRef, useState } from "../lib/view.js";
import { deliveryOf, spendCell } from "../results/delivery.js";
import { Card, badge, shareBar, userText, withDetail } from "../ui/basics.js";
import { LocalTable, numberColumn } from "../ui/table.js";
import { toastFailure } from "../ui/toast.js";

const RECENT_SECONDS = 3600;
/** After Pause, the same button says Resume. A second press this soon was meant for Pause. */
const HOLD_MS = 1200;

function PauseButton({ name, id, paused }) {
  const [busy, setBusy] = useState(false);
  const pressed = useRef(false);
  const verb = paused ? "Resume" : "Pause";
  async function onClick() {
    if (pressed.current) return;
    setBusy((pressed.current = true));
    const what = html`${paused ? "Resuming" : "Pausing"} ${userText(id, 60)}`;
    await setPaused(name, id, !paused).catch((error) => toastFailure(what, error));
    refreshAll();
    setTimeout(() => setBusy((pressed.current = false)), HOLD_MS);
  }
  return html`<button aria-label="${verb} ${id}" aria-disabled=${busy} onClick=${onClick}>${verb}</button>`;
}

/** Each arm's share of the timeline's traffic. It knows only the busiest, unless those had it all. */
function recentShares(timeline) {
  const growth = (totals) => (totals[0] == null || totals.at(-1) == null ? null : totals.at(-1) - totals[0]);
  const all = timeline && growth(timeline.decisions);
  if (!all) return () => null;
  const counts = new Map(timeline.arms.map(({ id, decisions }) => [id, growth(decisions)]));
  const complete = [...counts.values()].reduce((sum, each) => sum + each, 0) === all;
  return (id) => (counts.get(id) == null ? (complete ? 0 : null) : counts.get(id) / all);
}

/** The definition's arms as they are now, then those that only the statistics know. */
function rowsOf(definition, stats, timeline) {
  const counted = new Map(stats?.arms.map((arm) => [arm.id, arm]));
  const defined = new Map(definition.arms.map((arm) => [arm.id, arm]));
  const recent = recentShares(timeline);
  const weights = weightsOf(definition);
  return [...new Set([...defined.keys(), ...counted.keys()])].map((id) => {
    const { decisions, spent, status } = counted.get(id) ?? {};
    const aside = definition.open_arms ? status : "removed";
    const arm = defined.get(id) ?? { id, aside: aside === "live" ? null : aside };
    const share = stats?.decisions ? (decisions ?? 0) / stats.decisions : null;
    return { ...arm, decisions, spent, share, recent: recent(id), weight: weights && (weights.get(id) ?? 0) };
  });
}

function nameCell(definition, { id, payload }) {
  const roles = [
    id === definition.control && kindOf(definition).compares && badge("control"),
    id === definition.serve && badge("shipped", "good"),
  ];
  const text =
    payload != null && shortened(typeof payload === "string" ? payload : JSON.stringify(payload), 140);
  return withDetail(html`<div class="arm">${userText(id)}${roles}</div>`, text && userText(text));
}

function limitsCell({ starts_at, ends_at, frequency_cap: cap }) {
  const lines = [
    starts_at && `From ${moment(starts_at)}`,
    ends_at && `Until ${moment(ends_at)}`,
    cap && `${cap.count} for a user in ${duration(cap.period_seconds)}`,
  ].filter(Boolean);
  return lines.length ? lines.map((line) => html`<small>${line}</small>`) : "–";
}

function actionsCell(definition, { id, paused, aside, decisions }) {
  if (aside === "removed") return null;
  return html`
    <${PauseButton} name=${definition.name} id=${id} paused=${paused} />
    <button aria-label="Edit ${id}" onClick=${() => editArm(definition, id, decisions !== 0)}>Edit</button>
    <button aria-label="Remove ${id}" onClick=${() => removeArm(definition, id)}>Remove</button>
  `;
}

export function ArmsTab({ definition, stats }) {
  const { name, arms, open_arms } = definition;
  const { data: timeline } = useLive(
    () => get(`${banditPath(name)}/timeline?seconds=${RECENT_SECONDS}`),
    [name],
    5000,
  );
  const ads = kindOf(definition) === KINDS.ads;
  const any = (...fields) => arms.some((arm) => fields.some((field) => arm[field]));
  const columns = [
    { title: "Arm", kind: "name", cell: (arm) => nameCell(definition, arm), sortBy: (arm) => arm.id },
    { title: "Status", cell: (arm) => badge(...deliveryOf(arm)), sortBy: (arm) => deliveryOf(arm)[0] },
    { title: "Traffic, last hour", cell: (arm) => shareBar(arm.recent), sortBy: (arm) => arm.recent },
    !ads && { title: "Traffic, all time", cell: (arm) => shareBar(arm.share), sortBy: (arm) => arm.share },
    numberColumn("Decisions", count, (arm) => arm.decisions),
    arms.some(({ value }) => value !== 1) && numberColumn("Bid", money, (arm) => arm.value),
    any("budget") && { title: "Budget spent", kind: "prose", cell: spendCell },
    any("starts_at", "ends_at", "frequency_cap") && {
      title: "Dates and cap",
      kind: "prose",
      cell: limitsCell,
    },
    mayEdit() && { title: "Actions", kind: "action", cell: (arm) => actionsCell(definition, arm) },
  ];
  const note = open_arms && "Requests bring their own arms. Pause one to keep it out, whatever they offer.";
  const add = mayEdit() && html`<button onClick=${() => addArm(definition)}>Add an arm</button>`;
  const textOf = ({ id, payload }) => `${id} ${JSON.stringify(payload ?? "")}`;
  return html`<${Card} title="Arms" note=${note} tools=${add}>
    <${LocalTable} noun="arms" columns=${columns} rows=${rowsOf(definition, stats, timeline)}
      busiestBy="Decisions" textOf=${textOf} />
  <//>`;
}
