"""CPU microseconds for the learner to fold lone decisions, as a site's many small bandits get them."""

import argparse
import time

import msgspec
import numpy as np

from pullarm.core.events import Logged
from tests.support.local import LocalBandit

FOLDS = 150
REWARDED_SHARE = 0.2
FEW, MANY = 20, 220


def cost(policy: str, decisions: int) -> tuple[float, int]:
    """The median cost of a fold with its serving memory, and the size of the checkpoint in bytes.

    One decision in five is rewarded, two seconds later on average. An hour of traffic comes first.
    """
    rng, bandit = np.random.default_rng(0), LocalBandit(policy, 8, default_reward=0)
    waiting, spent = [], []
    for seconds in [*np.geomspace(100, 1, FOLDS), *[1] * FOLDS]:
        for ticket in bandit.draw([bandit.ask()] * decisions):
            if rng.random() < REWARDED_SHARE:
                waiting.append(ticket)
        batch = bandit.unfolded.pop().event
        for row in range(decisions):
            bandit.now += round(1000 * seconds / decisions)
            columns = {
                name: getattr(batch, name)[row : row + 1] for name in ("distribution", "arm", "probability")
            }
            bandit.unfolded.append(Logged(bandit.now, msgspec.structs.replace(batch, **columns)))
        for _ in range(rng.binomial(len(waiting), 0.4)):
            bandit.reward(waiting.pop(rng.integers(len(waiting))), 1.0)
        start = time.process_time()
        bandit.learner.fold(bandit.unfolded, bandit.now)
        bandit.learner.serving()
        spent.append(time.process_time() - start)
        bandit.unfolded = []
    return 1e6 * np.median(spent[FOLDS:]), len(msgspec.msgpack.encode(bandit.learner.dump()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="split")
    policy = parser.parse_args().policy
    (few, size), (many, _) = cost(policy, FEW), cost(policy, MANY)
    entries = 1 + REWARDED_SHARE  # A decision and its reward are a log entry each.
    each = (many - few) / (entries * (MANY - FEW))
    fixed = few - entries * FEW * each
    print(f"a fold: {fixed:.0f} us, and {each:.2f} us an entry; checkpoint: {size:,} bytes")


if __name__ == "__main__":
    main()
