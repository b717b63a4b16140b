// Plain counts for each arm: how often it was shown, what it earned, and how much of its budget is gone.

import { KINDS, kindOf, rewardUnits } from "../bandit/kinds.js";
import { count, duration, moment, money } from "../lib/format.js";
import { html } from "../lib/view.js";
import { Card, badge, shareBar, swatch, userText } from "../ui/basics.js";
import { LocalTable, numberColumn } from "../ui/table.js";

/** Whether an arm can be shown now, as a badge's text and tone. */
export function deliveryOf({ aside, paused, weight, starts_at, ends_at, budget, spent }) {
  const now = new Date();
  if (aside) return [aside, "plain"];
  if (paused) return ["paused", "warn"];
  if (weight === 0) return ["no weight", "warn"];
  if (ends_at && new Date(ends_at) <= now) return ["ended", "plain"];
  if (starts_at && new Date(starts_at) > now) return [`starts ${moment(starts_at)}`, "accent"];
  return budget && spent >= budget.amount ? ["budget spent", "warn"] : ["live", "good"];
}

export function spendCell({ budget, spent = 0, period_ends_at: renews, colour }) {
  if (!budget) return html`<span class="muted">No budget</span>`;
  const { amount, period_seconds: period } = budget;
  const when = period == null ? "in all" : period === 86400 ? "a day" : `every ${duration(period)}`;
  return html`${shareBar(amount ? spent / amount : 1, colour)}
    <small>${money(spent)} of ${money(amount)} ${when}</small>
    ${period != null && renews && html`<small>This period ends ${moment(renews)}</small>`}`;
}

export function Delivery({ definition, stats, report, palette }) {
  const defined = new Map(definition.arms.map((arm) => [arm.id, arm]));
  const rows = stats.arms.map((arm) => ({
    ...arm,
    ...(defined.get(arm.id) ?? { aside: arm.status === "live" ? null : arm.status }),
    colour: palette.colourOf(arm.id),
  }));
  const units = rewardUnits(definition, report);
  const ads = kindOf(definition) === KINDS.ads;
  const budgets = definition.arms.some(({ budget }) => budget);
  const columns = [
    {
      title: "Arm",
      kind: "name",
      cell: (arm) => html`<div class="arm">${swatch(arm.colour)}${userText(arm.id)}</div>`,
      sortBy: ({ id }) => id,
    },
    { title: "Status", cell: (arm) => badge(...deliveryOf(arm)) },
    ads && numberColumn("Bid", money, (arm) => arm.value),
    numberColumn("Shown", count, (arm) => arm.decisions),
    numberColumn("Results", count, (arm) => arm.rewarded_decisions),
    numberColumn(units.title, units.format, (arm) => units.turn(plainMean(definition, arm))),
    (ads || report.scale === "money") && numberColumn("Earned", money, (arm) => arm.total_value),
    budgets && {
      title: "Budget spent",
      cell: spendCell,
      sortBy: ({ budget, spent }) => (budget?.amount ? spent / budget.amount : null),
    },
  ];
  const note = budgets
    ? "Budgets show the present period, and are paced to last through it. The other figures are for all time."
    : "For all time. Arms go to different visitors, slots and hours, so these figures do not rank them.";
  return html`<${Card} title=${budgets ? "Spend" : "What was shown"} note=${note}>
    <${LocalTable} noun="arms" columns=${columns} rows=${rows} pageSize=${10} busiestBy="Shown" />
  <//>`;
}

/** Takes an arm of /stats. */
function plainMean(
  { default_reward: silence },
  { decisions, rewarded_decisions: rewarded, total_reward: total },
) {
  if (silence === "ignore") return rewarded ? total / rewarded : null;
  return decisions ? (total + silence * (decisions - rewarded)) / decisions : null;
}
