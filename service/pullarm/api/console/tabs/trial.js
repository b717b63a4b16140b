// What the bandit would choose for a visitor. It is a dry run, so nothing is stored or learned.

import { findArm, withoutNulls } from "../bandit/definition.js";
import { rewardUnits } from "../bandit/kinds.js";
import { readLatest } from "../bandit/log.js";
import { post } from "../lib/api.js";
import { money } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { html, useState } from "../lib/view.js";
import { Card, notice, shareBar, userText } from "../ui/basics.js";
import { Form } from "../ui/form.js";
import * as inputs from "../ui/inputs.js";
import { LocalTable, numberColumn } from "../ui/table.js";

const FIELDS = [
  { name: "unit", label: "User id", type: inputs.id, hint: "Optional. A user who has an arm keeps it." },
  {
    name: "arms",
    label: "Arms on offer",
    type: inputs.list({ max: 10_000 }),
    hint: "One on each line. Leave it empty for all that are live.",
    advanced: true,
  },
  {
    name: "count",
    label: "Slots to fill",
    type: inputs.number({ min: 1, max: 100, whole: true }),
    advanced: true,
  },
  {
    name: "advice",
    label: "Experts' advice",
    type: inputs.json,
    hint: "For policies that take it.",
    advanced: true,
  },
];

function contextField(example) {
  const hint = example
    ? html`As name: value lines, or JSON. Your app last sent ${userText(JSON.stringify(example), 200)}`
    : "What your app knows of the visitor, as name: value lines or JSON.";
  return {
    name: "context",
    label: "Context",
    type: inputs.features,
    placeholder: "device: ios\ncountry: DE",
    hint,
  };
}

function outcome({ arm, slots, enrolled, baseline, degraded }) {
  if (arm == null) return notice("No arm can be shown now, because of dates, budgets or caps.", "warn");
  const drawn = (slots ?? [{ arm }]).map(
    (slot, at) => html`${at > 0 && ", "}<strong>${userText(slot.arm)}</strong>`,
  );
  return html`<p class="chosen">This draw gave ${drawn}.</p>
    ${enrolled === false && html`<p class="muted">This user does not take part, and so gets the control.</p>`}
    ${baseline && html`<p class="muted">This request falls in the share that is left to your app.</p>`}
    ${degraded && notice("The store is down, so this comes from what the service last knew.", "warn")}`;
}

function Answer({ definition, report, choice }) {
  const expected = new Map(Object.entries(choice.expected_rewards ?? {}));
  const rows = Object.entries(choice.probabilities ?? {})
    .map(([id, probability]) => ({ id, probability, expected: expected.get(id) }))
    .sort((a, b) => b.probability - a.probability);
  const units = rewardUnits(definition, report);
  const worth = (arm) =>
    arm.expected == null ? null : arm.expected * (findArm(definition, arm.id)?.value ?? 1);
  const columns = [
    { title: "Arm", kind: "name", cell: ({ id }) => userText(id), sortBy: ({ id }) => id },
    {
      title: "Chance to be chosen",
      cell: (arm) => shareBar(arm.probability),
      sortBy: (arm) => arm.probability,
    },
    numberColumn("Expected result", units.value, (arm) => arm.expected),
    report?.scale === "money" && { title: "Times its bid", kind: "number", cell: (arm) => money(worth(arm)) },
  ];
  return html`<${Card} title="What it would do">
    <div class="padded" role="status">${outcome(choice)}</div>
    ${rows.length > 0 && html`<${LocalTable} noun="arms" columns=${columns} rows=${rows} pageSize=${10} />`}
  <//>`;
}

export function TrialTab({ definition, report }) {
  const { name } = definition;
  const [choice, setChoice] = useState(null);
  const { data: latest } = useLive(() => readLatest(name, 1), [name], 60_000);
  async function submit(values) {
    setChoice(null);
    setChoice(await post("choose", { ...withoutNulls(values), bandit: name, dry_run: true }));
  }
  return html`<div class="columns">
    <${Card} title="Try a visitor" note="This is a dry run. Nothing is stored, counted or learned.">
      <div class="padded">
        <${Form} fields=${[contextField(latest?.[0]?.context), ...FIELDS]} action="Try it" submit=${submit} readOnly />
      </div>
    <//>
    ${choice && html`<${Answer} ...${{ definition, report, choice }} />`}
  </div>`;
}
