// The arms side by side, on the main result. Means and ranges all come from the report, so they agree.

import { unitsOf } from "../bandit/kinds.js";
import { chance, count, duration, plural, roundPercent } from "../lib/format.js";
import { html } from "../lib/view.js";
import { Card, badge, swatch, userText, withDetail } from "../ui/basics.js";
import { LocalTable, numberColumn } from "../ui/table.js";
import { effectColumns, meanColumn } from "./effects.js";

function nameColumn(palette, marks) {
  const cell = (arm) =>
    html`<div class="arm">${swatch(palette.colourOf(arm.id))}${userText(arm.id)}${marks(arm)}</div>`;
  return { title: "Arm", kind: "name", cell, sortBy: ({ id }) => id };
}

export function Comparison({ definition, stats, report, palette }) {
  const units = unitsOf(definition, report.scale);
  const statuses = new Map(stats.arms.map(({ id, status }) => [id, status]));
  const rows = report.arms.map((arm) => ({ ...arm, isControl: arm.id === report.control }));
  const marks = ({ id, isControl, live }) => [
    id === report.winner && badge("winner", "good"),
    isControl && badge("control"),
    !live && badge(statuses.get(id) ?? "removed", "warn"),
  ];
  const counted = ({ outcomes, switched_units: switched }) =>
    withDetail(count(outcomes), switched > 0 && `${count(switched)} saw another arm too`);
  const columns = [
    nameColumn(palette, marks),
    { title: "Counted", kind: "number", cell: counted, sortBy: (arm) => arm.outcomes },
    meanColumn(units.title, () => units),
    ...effectColumns(() => units),
    {
      title: "Chance to be best",
      kind: "number",
      cell: (arm) => (arm.outcomes ? chance(arm.probability_best) : "–"),
      sortBy: (arm) => arm.probability_best,
    },
  ];
  const note = `Ranges are at ${roundPercent(report.confidence)} confidence, and hold however often you look.`;
  return html`<${Card} title=${definition.reward_metric ? `Result: ${definition.reward_metric}` : "Result"} note=${note}>
    <${LocalTable} noun="arms" columns=${columns} rows=${rows} pageSize=${10} busiestBy="Counted" />
  <//>`;
}

/** Worth showing while much of the traffic is not in the verdict yet. */
export function needsInterim({ interim, arms }) {
  const total = (field) => arms.reduce((sum, arm) => sum + arm[field], 0);
  return interim != null && total("pending") > total("settled") / 4;
}

export function Interim({ definition, report, palette }) {
  const units = unitsOf(definition, report.scale);
  const columns = [
    nameColumn(palette, () => null),
    numberColumn("Decisions", count, (arm) => arm.decisions),
    numberColumn("With a result", count, (arm) => arm.rewarded),
    numberColumn(`${units.title} so far`, units.value, (arm) => arm.mean_reward),
  ];
  const pending = report.arms.reduce((sum, arm) => sum + arm.pending, 0);
  const note = `This includes ${plural(pending, "decision")} whose wait of ${duration(definition.reward_window_seconds)}
    is not over. It favours arms whose results come quickly, so it is no verdict.`;
  return html`<${Card} title="So far" note=${note}>
    <${LocalTable} noun="arms" columns=${columns} rows=${report.interim.arms} pageSize=${10} busiestBy="Decisions" />
  <//>`;
}
