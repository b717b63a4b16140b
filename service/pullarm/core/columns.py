"""Turns logged events into the columns that are folded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from pullarm.core.events import Decisions, Offer, Report
from pullarm.core.roster import Roster
from pullarm.policies.base import Policy
from pullarm.policies.features.packing import NO_FEATURES, Features
from pullarm.policies.inputs import Advice, Offers


@dataclass
class Columns:
    """Decisions, gathered as plain lists because most entries in a log are small."""

    policy: Policy
    with_offers: bool
    arms: list[str] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    windows: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    contexts: list[Features] = field(default_factory=list)
    arm_features: list[Features] = field(default_factory=list)
    offers: list[Offer | None] = field(default_factory=list)

    def add_decisions(self, time: int, batch: Decisions) -> None:
        count = len(batch)
        self.arms += batch.arm_ids()
        self.probabilities += batch.probability
        self.times += [time] * count
        self.windows += [batch.window_ms] * count
        self.slots += batch.slot or [0] * count
        if self.policy.contextual:
            self.contexts += batch.context or [NO_FEATURES] * count
            if any(menu.features for menu in batch.menus):
                self.arm_features += [
                    batch.menu_of(row).features_of(arm) for row, arm in enumerate(batch.arm)
                ]
            else:
                self.arm_features += [NO_FEATURES] * count
        if self.with_offers:
            one_row = {distribution: row for row, distribution in enumerate(batch.distribution)}
            offers = {distribution: batch.offer(row) for distribution, row in one_row.items()}
            self.offers += [offers[distribution] for distribution in batch.distribution]

    def add_reports(self, reports: Sequence[Report]) -> None:
        self.arms += [report.arm for report in reports]
        self.probabilities += [report.probability for report in reports]
        self.times += [report.issued_at for report in reports]
        self.windows += [report.window_ms for report in reports]
        self.slots += [report.slot for report in reports]
        if self.policy.contextual:
            self.contexts += [report.context for report in reports]
            self.arm_features += [report.arm_features for report in reports]
        if self.with_offers:
            self.offers += [report.offer for report in reports]

    def offer_matrices(self, roster: Roster, low: float, span: float) -> Offers | None:
        if not self.with_offers:
            return None
        # Imported history knows only its chosen arm, so the others are taken to have shared the rest evenly.
        by_row = [
            offer or _even_offer(roster.default_menu.ids, arm, probability)
            for offer, arm, probability in zip(self.offers, self.arms, self.probabilities, strict=True)
        ]
        # Rows that were drawn from one distribution share an offer, which is laid out once.
        offers = list({id(offer): offer for offer in by_row}.values())
        place = {id(offer): position for position, offer in enumerate(offers)}
        rows = [place[id(offer)] for offer in by_row]
        ids = list(dict.fromkeys(chain.from_iterable(offer.ids for offer in offers)))
        column_of = {arm: column for column, arm in enumerate(ids)}
        columns = [None if offer.ids == ids else [column_of[arm] for arm in offer.ids] for offer in offers]
        cells = (
            np.repeat(np.arange(len(offers)), [len(offer.ids) for offer in offers]),
            np.fromiter(chain.from_iterable(own or range(len(ids)) for own in columns), np.int64),
        )
        eligible, probabilities = np.zeros((len(offers), len(ids)), bool), np.zeros((len(offers), len(ids)))
        eligible[cells] = True
        probabilities[cells] = [share for offer in offers for share in offer.probabilities]
        arm_rewards = None
        if self.policy.full_information:
            arm_rewards = np.zeros(eligible.shape)
            told = [reward for offer in offers for reward in offer.arm_rewards or [low] * len(offer.ids)]
            arm_rewards[cells] = (np.array(told) - low) / span
            arm_rewards = arm_rewards[rows]
        spread = [
            spread_advice(each.advice, own, len(ids)) for each, own in zip(offers, columns, strict=True)
        ]
        advice = [spread[row] for row in rows] if self.policy.takes_advice else []
        return Offers(roster.rows_of(ids), eligible[rows], probabilities[rows], advice, arm_rewards)


def spread_advice(advice: Advice | None, columns: list[int] | None, width: int) -> Advice:
    """Advice in a menu's order, laid out over its arms' columns. None stands for all of them, in order."""
    if not advice or columns is None:
        return advice or {}
    spread = {expert: [0.0] * width for expert in advice}
    for shares, laid_out in zip(advice.values(), spread.values(), strict=True):
        for column, share in zip(columns, shares, strict=True):
            laid_out[column] = share
    return spread


def _even_offer(ids: Sequence[str], arm: str, probability: float) -> Offer:
    others = [other for other in ids if other != arm]
    return Offer([arm, *others], [probability] + [(1 - probability) / max(len(others), 1)] * len(others))
