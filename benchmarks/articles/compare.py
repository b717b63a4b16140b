"""Regret on 2,000 articles with embeddings: `auto` against Vowpal Wabbit with context x arm interactions.

pip install -r benchmarks/articles/requirements.txt
python -m benchmarks.articles.compare
"""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks.regret.peers import prepared
from pullarm.offline.simulation import LearnerPlayer, play
from pullarm.offline.simulation.articles import articles


class VowpalWabbit:
    """Gets standardised, one-hot readers, and each article's id and embedding. Rewards come each round."""

    def __init__(self, scenario, seed, *, options):
        from vowpalwabbit import Workspace

        self.model = Workspace(f"--cb_explore_adf -q UA -b 22 --quiet {options}")
        self.rng = np.random.default_rng([seed, 1])
        self.lines = {
            arm: f"|I {arm} |A {_features(embedding)}"
            for arm, embedding in scenario.rounds[0].arm_features.items()
        }

    def choose(self, visit):
        self.arms, self.picks = visit.arms, []
        self.actions = [self.model.example(self.lines[arm]) for arm in visit.arms]
        for row in visit.contexts:
            reader = self.model.example(f"shared |U {_features(row)}")
            chances = np.array(self.model.predict([reader, *self.actions]))
            position = self.rng.choice(len(chances), p=chances / chances.sum())
            self.picks.append((reader, position, chances[position]))
        return [position for _, position, _ in self.picks]

    def learn(self, feedback):
        for _, visitor, reward in feedback:
            reader, position, chance = self.picks[visitor]
            offer = self.actions.copy()
            offer[position] = self.model.example(f"0:{-reward}:{chance} {self.lines[self.arms[position]]}")
            self.model.learn([reader, *offer])


def _features(vector):
    return " ".join(f"{place + 1}:{value:.4g}" for place, value in enumerate(vector) if value)


PLAYERS = {
    "even split": partial(LearnerPlayer, {"type": "epsilon_greedy", "epsilon": 1.0}),
    "auto": partial(LearnerPlayer, "auto", open_arms=True),
    "vw epsilon": partial(VowpalWabbit, options=""),
    "vw squarecb": partial(VowpalWabbit, options="--squarecb"),
    "vw squarecb, slow rate": partial(VowpalWabbit, options="--squarecb -l 0.02"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=PLAYERS, default=PLAYERS)
    options = parser.parse_args()
    for name in options.only:
        regrets, began = [], time.process_time()
        for seed in range(options.seeds):
            scenario = articles(seed, options.rounds)
            scenario = prepared(scenario) if name.startswith("vw") else scenario
            regrets.append(round(play(PLAYERS[name](scenario, seed), scenario).regret[-1]))
        seconds = time.process_time() - began
        print(
            f"{name:24} regret {np.mean(regrets):7.0f}   by seed {regrets}   {seconds:.0f} CPU s", flush=True
        )


if __name__ == "__main__":
    main()
