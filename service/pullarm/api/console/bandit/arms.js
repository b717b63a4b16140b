// Adding, editing, pausing and removing arms.

import { Mistake } from "../lib/errors.js";
import { exact } from "../lib/format.js";
import { html } from "../lib/view.js";
import { userText } from "../ui/basics.js";
import { confirm, openForm } from "../ui/dialog.js";
import { CANCELLED } from "../ui/form.js";
import * as inputs from "../ui/inputs.js";
import { toast } from "../ui/toast.js";
import { deleteArm, edit, findArm, nested, overwriteCheck, putArm, weightsOf } from "./definition.js";
import { KINDS, kindOf } from "./kinds.js";
import { fieldsOf } from "./settings.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const CHARGES = inputs.select([
  ["reward", "For each result (bid × result)"],
  ["decision", "Each time it is shown (the bid)"],
]);

function deliveryFields({ budget, frequency_cap: cap }, values) {
  const budgeted = values["budget.amount"] != null;
  return [
    {
      name: "value",
      label: "Bid",
      type: inputs.number({ min: 0, max: 1e15 }),
      required: true,
      hint: "What a result of 1, such as a click, is worth. Arms compete on bid × expected result.",
    },
    { name: "starts_at", label: "Starts", type: inputs.moment, half: true, hint: `Times are in ${ZONE}.` },
    { name: "ends_at", label: "Ends", type: inputs.moment, half: true },
    {
      name: "budget.amount",
      label: "Budget",
      type: inputs.number({ min: 0, max: 1e18 }),
      value: budget?.amount,
      placeholder: "none",
      half: budgeted,
    },
    budgeted && {
      name: "budget.period_seconds",
      label: "Renewed every",
      type: inputs.duration(),
      value: budget ? budget.period_seconds : 86400,
      half: true,
      hint: "Periods run from its start, or else from midnight UTC. Leave it empty for one total.",
    },
    budgeted && { name: "budget.per", label: "It spends", type: CHARGES, value: budget?.per },
    {
      name: "frequency_cap.count",
      label: "Most times for one user",
      type: inputs.number({ min: 1, max: 100, whole: true }),
      value: cap?.count,
      placeholder: "no limit",
      half: values["frequency_cap.count"] != null,
    },
    values["frequency_cap.count"] != null && {
      name: "frequency_cap.period_seconds",
      label: "Within any",
      type: inputs.duration(),
      value: cap?.period_seconds ?? 86400,
      required: true,
      half: true,
    },
  ];
}

function armFields(definition, arm, values) {
  const weights = weightsOf(definition);
  const advanced = kindOf(definition) !== KINDS.ads;
  return fieldsOf(arm, [
    { name: "id", label: "Name", type: inputs.id, required: true, hint: "Your code gets this name." },
    weights && {
      name: "weight",
      path: "policy.weights",
      label: "Weight",
      type: inputs.number({ min: 0, max: 1e12 }),
      value: arm.id === undefined ? null : (weights.get(arm.id) ?? 0),
      required: true,
      hint: `Its part of the split. The weights now add up to ${exact([...weights.values()].reduce((a, b) => a + b))}.`,
    },
    ...deliveryFields(arm, values).map((field) => field && { ...field, advanced }),
    {
      name: "payload",
      label: "Payload",
      type: inputs.json,
      placeholder: '{"text": "20% off"}',
      hint: "Optional JSON that your app gets with each choice of this arm.",
    },
    {
      name: "features",
      label: "Features",
      type: inputs.features,
      advanced: true,
      placeholder: "topic: sport",
      hint: "What describes it, as name: value lines or JSON. Arms that are alike learn from each other.",
    },
  ]);
}

/** The arm's changed fields. A budget or a cap is replaced whole, and goes when its first field is emptied. */
function armPatch(changes, values) {
  const { weight: _, ...patch } = nested(changes);
  const { budget, frequency_cap } = nested(values);
  if (patch.budget) patch.budget = budget.amount == null ? null : budget;
  if (patch.frequency_cap) patch.frequency_cap = frequency_cap.count == null ? null : frequency_cap;
  return patch;
}

/** What else in the definition names the arm, and must change with it. */
function relatedChanges(definition, from, to, weight) {
  const weights = weightsOf(definition);
  const changes = {};
  if (weights && (from !== to || weight !== weights.get(to)))
    changes.policy = { weights: Object.fromEntries(new Map([[from, null]]).set(to, weight)) };
  if (from !== to && definition.serve === from) changes.serve = to;
  return Object.keys(changes).length ? changes : undefined;
}

const TAKEN = "This bandit has an arm of that name already.";

export function addArm(definition) {
  let unconfirmed;
  async function submit(values, changes) {
    const arm = armPatch(changes, values);
    await edit(definition.name, (now) => {
      // The arm may be there because an earlier attempt went through, and its answer was lost.
      if (findArm(now, arm.id) && unconfirmed !== arm.id) throw new Mistake(TAKEN, "id");
      unconfirmed = arm.id;
      return putArm(now, arm.id, arm, relatedChanges(now, arm.id, arm.id, values.weight));
    });
    toast("Added ", userText(arm.id, 60));
  }
  const fields = (values) => armFields(definition, { value: 1 }, values);
  openForm({ title: "Add an arm", fields, draft: `${definition.name}/arm`, action: "Add arm", submit });
}

function editWarning(arm, patch, used) {
  if (patch.id && used)
    return html`Results belong to a name. Those so far stay with ${userText(arm.id)}, which will no longer be shown,
      and${" "}${userText(patch.id)} starts from nothing.`;
  const now = new Date().toISOString();
  const stops = patch.ends_at <= now || patch.starts_at > now || patch.budget?.amount === 0;
  return (
    used && stops && html`With these dates or this budget, ${userText(arm.id)} stops being shown at once.`
  );
}

/** An arm that a request brought is not in the definition until it is first edited. `used`: it has had traffic. */
export function editArm(definition, id, used) {
  const armIn = (version) => findArm(version, id) ?? { id, value: 1 };
  const check = overwriteCheck(armIn(definition));

  async function submit(values, changes) {
    const patch = armPatch(changes, values);
    const intro = editWarning(armIn(definition), patch, used);
    if (intro && !(await confirm({ title: "Are you sure?", intro, action: "Yes, save" }))) return CANCELLED;
    await edit(definition.name, (now) => {
      if (!findArm(now, id) && !now.open_arms)
        throw new Mistake("This arm has been renamed or removed meanwhile.");
      if (patch.id && patch.id !== id && findArm(now, patch.id)) throw new Mistake(TAKEN, "id");
      check(patch, armIn(now));
      const arm = { ...armIn(now), ...patch };
      const weight = changes.weight ?? weightsOf(now)?.get(id) ?? 0;
      return putArm(now, id, arm, relatedChanges(now, id, arm.id, weight));
    });
    toast("Saved.");
  }

  const fields = (values) => armFields(definition, armIn(definition), values);
  openForm({ title: "Edit an arm", fields, draft: `${definition.name}/arm/${id}`, action: "Save", submit });
}

const NO_ARM_LEFT =
  "It is the last arm that can be shown. Every request for this bandit will fail without it.";
const SHIPPED = "Everyone is getting this arm. Resume, roll back or ship another arm first.";

const isLastLive = ({ arms, open_arms }, id) =>
  !open_arms && arms.every((arm) => arm.paused || arm.id === id);

function pauseWarning(definition, id) {
  if (isLastLive(definition, id)) return NO_ARM_LEFT;
  const relied = definition.control === id && definition.coverage < 1;
  return relied && "It is the control, which the users who do not take part are getting.";
}

export async function setPaused(name, id, paused) {
  let agreed = false;
  async function plan(now) {
    if (paused && now.serve === id) throw new Mistake(SHIPPED);
    const intro = paused && !agreed && pauseWarning(now, id);
    if (intro && !(agreed = await confirm({ title: "Pause this arm?", intro, action: "Pause it" })))
      return null;
    const arm = findArm(now, id) ?? (now.open_arms && { id });
    if (!arm) throw new Mistake("This arm has been renamed or removed meanwhile.");
    return putArm(now, id, { ...arm, paused });
  }
  if (await edit(name, plan)) toast(paused ? "Paused " : "Resumed ", userText(id, 60));
}

export function removeArm(definition, id) {
  function plan(now) {
    if (now.serve === id) throw new Mistake(SHIPPED);
    if (!now.open_arms && !findArm(now, id)) return null;
    if (!now.open_arms && now.arms.length === 1)
      throw new Mistake("A bandit needs an arm. Add another first, or delete the bandit.");
    return deleteArm(now, id);
  }
  confirm({
    title: "Remove this arm?",
    intro: html`<p>
        ${userText(id)} will no longer be shown, and its payload, bid and budget are deleted. Its results stay.
        ${
          definition.open_arms
            ? " It comes back if a request offers it. To keep it out, pause it instead."
            : " A request that lists it will fail. To stop it for a while, pause it instead."
        }
      </p>
      ${isLastLive(definition, id) && html`<p><strong>${NO_ARM_LEFT}</strong></p>`}`,
    action: "Remove arm",
    submit: () => edit(definition.name, plan).then(() => toast("Removed ", userText(id, 60))),
  });
}
