"""Other tools at their defaults. They get what pullarm does not: standardised, one-hot features."""

import dataclasses
from bisect import bisect
from collections import defaultdict
from functools import cache, partial

import numpy as np


def prepared(scenario):
    """The scenario with each context as a vector, scaled with hindsight over the whole run."""
    from sklearn.feature_extraction import DictVectorizer

    rounds = list(scenario.rounds)
    if rounds[0].contexts is not None:
        encoder = DictVectorizer(sparse=False)
        table = encoder.fit_transform([context for visit in rounds for context in visit.contexts])
        numbers = ["=" not in name for name in encoder.feature_names_]
        table[:, numbers] = (table - table.mean(0))[:, numbers] / (table.std(0)[numbers] + 1e-12)
        parts = np.split(table, np.cumsum([len(visit.means) for visit in rounds])[:-1])
        rounds = [dataclasses.replace(visit, contexts=x) for visit, x in zip(rounds, parts, strict=True)]
    return dataclasses.replace(scenario, rounds=rounds)


class Peer:
    """Joins rewards to decisions, and reports a zero for each decision whose window closes in silence."""

    def __init__(self, scenario, seed):
        self.scenario, self.seed = scenario, seed
        self.rng = np.random.default_rng([seed, 1])
        self.contextual = scenario.rounds[0].contexts is not None
        self.round = -1
        self.open = {}

    def choose(self, visit):
        self.round += 1
        rows = np.ones((len(visit.means), 1))
        if self.contextual:
            rows = np.hstack([rows, visit.contexts])
        picks = self.pick(list(visit.arms), rows)
        self.open[self.round] = {at: (visit.arms[i], rows[at], note) for at, (i, note) in enumerate(picks)}
        return [position for position, _ in picks]

    def learn(self, feedback):
        outcomes = [(*self.open[number].pop(visitor), reward) for number, visitor, reward in feedback]
        if window := self.scenario.window:
            outcomes += [(*decision, 0.0) for decision in self.open.pop(self.round - window, {}).values()]
        if outcomes:
            self.update([(*decision, reward / self.scenario.reward_max) for *decision, reward in outcomes])

    def pick(self, arms, rows):
        """For each row, a position in `arms` and whatever `update` needs to know of the decision."""
        raise NotImplementedError

    def update(self, outcomes):
        """Each is an arm, its row, the note from `pick` and a reward scaled to [0, 1]."""
        raise NotImplementedError


class Mabwiser(Peer):
    def __init__(self, scenario, seed, *, thompson):
        from mabwiser.mab import LearningPolicy

        super().__init__(scenario, seed)
        if self.contextual:
            self.rule = LearningPolicy.LinTS() if thompson else LearningPolicy.LinUCB()
        elif thompson:
            # Its Thompson sampling takes only 0 and 1, so a reward is a coin with that chance.
            self.rule = LearningPolicy.ThompsonSampling(lambda _, reward: self.rng.random() < reward)
        else:
            self.rule = LearningPolicy.UCB1()
        self.model, self.fitted = None, False

    def pick(self, arms, rows):
        from mabwiser.mab import MAB

        self.model = self.model or MAB(arms, self.rule, seed=self.seed)
        for arm in [arm for arm in arms if arm not in self.model.arms]:
            self.model.add_arm(arm)
        for arm in [arm for arm in self.model.arms if arm not in arms]:
            self.model.remove_arm(arm)
        if not self.fitted:
            return [(position, None) for position in self.rng.integers(len(arms), size=len(rows))]
        return [(arms.index(arm), None) for arm in np.atleast_1d(self.model.predict(rows))]

    def update(self, outcomes):
        arms, rows, _, rewards = map(np.array, zip(*outcomes, strict=True))
        self.model.partial_fit(arms, rewards, rows if self.contextual else None)
        self.fitted = True


class BayesianBandits(Peer):
    agent = None

    def pick(self, arms, rows):
        import bayesianbandits as tool

        known = [arm.action_token for arm in self.agent.arms] if self.agent else []
        new = [tool.Arm(arm, learner=tool.NormalInverseGammaRegressor()) for arm in arms if arm not in known]
        if self.agent is None:
            policy = tool.ThompsonSampling()
            # A draw for each visitor, as if each were pulled alone. By default a batch's rows share one.
            policy.consumes = tool.DrawKind.MARGINAL_ONLY
            self.agent = tool.ContextualAgent(new, policy, random_seed=self.rng)
        else:
            for arm in new:
                self.agent.add_arm(arm)
        for arm in set(known) - set(arms):
            self.agent.remove_arm(arm)
        return [(arms.index(arm), None) for arm in self.agent.pull(rows)]

    def update(self, outcomes):
        by_arm = defaultdict(list)
        for arm, row, _, reward in outcomes:
            by_arm[arm].append((row, reward))
        for arm, pairs in by_arm.items():
            self.agent.select_for_update(arm).update(*map(np.array, zip(*pairs, strict=True)))


class Gittins(Peer):
    def __init__(self, scenario, seed):
        import gittins

        super().__init__(scenario, seed)
        self.tool, self.state = gittins, gittins.create(bits=14, horizon=1e9)

    def pick(self, arms, rows):
        candidates = [(arm, {}) for arm in arms]
        contexts = ({f"x{at}": value for at, value in enumerate(row[1:].tolist()) if value} for row in rows)
        records = [self.tool.decide(self.state, x, candidates, self.round, str(self.seed)) for x in contexts]
        return [(record.chosen, record.decision_id) for record in records]

    def update(self, outcomes):
        for _, _, decision, reward in outcomes:
            self.tool.learn(self.state, decision, reward, self.round)


class VowpalWabbit(Peer):
    def __init__(self, scenario, seed, *, options):
        from vowpalwabbit import Workspace

        super().__init__(scenario, seed)
        self.model = Workspace(f"--cb_explore_adf -q UA --quiet {options}")

    def pick(self, arms, rows):
        picks, offer = [], [f"|A {arm}" for arm in arms]
        predict = cache(lambda shared: np.cumsum(self.model.predict([shared, *offer])).tolist())
        for row in rows:
            shared = "shared |U " + " ".join(f"x{at}:{value:.5g}" for at, value in enumerate(row) if value)
            edges = [0.0, *predict(shared)]
            line = bisect(edges, self.rng.random() * edges[-1])
            picks.append((line - 1, ([shared, *offer], line, edges[line] - edges[line - 1])))
        return picks

    def update(self, outcomes):
        for _, _, (lines, chosen, chance), reward in outcomes:
            lines[chosen] = f"0:{-reward}:{chance} {lines[chosen]}"
            self.model.learn(lines)


PEERS = {
    "mabwiser ucb": partial(Mabwiser, thompson=False),
    "mabwiser thompson": partial(Mabwiser, thompson=True),
    "bayesianbandits": BayesianBandits,
    "gittins": Gittins,
    "vw epsilon": partial(VowpalWabbit, options=""),
    "vw squarecb": partial(VowpalWabbit, options="--squarecb"),
}
