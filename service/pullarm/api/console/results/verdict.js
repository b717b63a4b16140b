// What the reader came for, in a headline and a sentence.

import { KINDS, isExperiment, kindOf } from "../bandit/kinds.js";
import { withLabels } from "../lib/errors.js";
import { change, money, plural } from "../lib/format.js";
import { banditLink } from "../lib/route.js";
import { html } from "../lib/view.js";
import { userText } from "../ui/basics.js";

/** Where arms come and go, or each visitor has a best of their own, no one arm is the answer. */
export const leadsWithLift = (definition, report) =>
  !isExperiment(definition) && (report.personalised || !kindOf(definition).compares);

/** Against the app's own choice once that is known, and otherwise against an even split. */
export function liftOf(report) {
  const { baseline } = report;
  if (baseline && (baseline.lift != null || report.lift == null))
    return { ...baseline, over: "your app's own choice" };
  const { lift, lift_interval, relative_lift, lift_reason } = report;
  return { lift, lift_interval, relative_lift, reason: lift_reason, over: "an even split" };
}

function liftVerdict(definition, stats, report) {
  const { lift_interval: interval, relative_lift: relative, reason, over } = liftOf(report);
  const [tone, word] =
    interval?.[0] > 0 ? ["good", "better"] : interval?.[1] < 0 ? ["bad", "worse"] : ["accent"];
  const size = relative == null ? "" : `${change(Math.abs(relative)).replace("+", "")} `;
  if (kindOf(definition) === KINDS.ads)
    return [tone, `The ads have earned ${money(stats.total_value)}`, reason];
  return [
    tone,
    word ? `It does ${size}${word} than ${over}` : `Too early to say how it compares with ${over}`,
    reason,
  ];
}

function armVerdict({ status, winner, recommended, winner_reason: reason, traffic_mismatch }) {
  if (traffic_mismatch) return ["bad", "The traffic is not split as it should be", reason];
  if (status === "blocked") return ["bad", "The verdict is blocked", reason];
  if (status === "winner") return ["good", html`${userText(winner)} is the winner`, reason];
  if (status === "no_difference") return ["accent", "There is no difference that matters", reason];
  return [
    "accent",
    recommended == null ? "Too early to say" : html`No winner yet. ${userText(recommended)} leads`,
    reason,
  ];
}

function verdictOf(definition, stats, report) {
  const { serve, control, name } = definition;
  if (serve != null) {
    const headline = html`${serve === control ? "Rolled back" : "Shipped"}: everyone gets ${userText(serve)}`;
    return ["plain", headline, report.winner_reason];
  }
  if (!stats.decisions && !stats.unexposed_decisions)
    return [
      "accent",
      "Waiting for traffic",
      html`To start, <a href=${banditLink(name, "code")}>connect your app</a>.`,
    ];
  const byLift = leadsWithLift(definition, report) && !report.traffic_mismatch;
  return byLift ? liftVerdict(definition, stats, report) : armVerdict(report);
}

export function Verdict({ definition, stats, report }) {
  const [tone, headline, reason] = verdictOf(definition, stats, report);
  const byLift = leadsWithLift(definition, report);
  const notes = [
    byLift && report.status === "blocked" && reason !== report.winner_reason && report.winner_reason,
    !byLift && report.status === "collecting" && stats.decisions > 0 && report.needed_reason,
    ...report.notes,
  ].filter(Boolean);
  const list = html`<ul class="muted">${notes.map((note) => html`<li>${withLabels(note)}</li>`)}</ul>`;
  // Most notes are about comparing arms, which a bandit that leads with its lift does not show.
  return html`<section class="verdict ${tone}" aria-label="Verdict">
    <h2>${headline}</h2>
    <p>${typeof reason === "string" ? withLabels(reason) : reason}</p>
    ${notes.length > 0 && (byLift ? html`<details><summary>${plural(notes.length, "note")}</summary>${list}</details>` : list)}
  </section>`;
}
