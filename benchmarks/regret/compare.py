"""The mean regret of `auto` on each scenario, beside other tools'.

python -m benchmarks.regret.compare                 # the peers' figures come from peers.json
python -m benchmarks.regret.compare --run-peers     # needs requirements.txt; rewrites those figures
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.regret import source
from benchmarks.regret.peers import PEERS, prepared
from pullarm.cli.output import note, print_table
from pullarm.offline.simulation import play, simulate


def peer_regret(peer, scenario, seed):
    scenario = prepared(scenario)
    return play(PEERS[peer](scenario, seed), scenario).regret[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source.add_options(parser)
    parser.add_argument("--policy", default="auto")
    parser.add_argument(
        "--figures", type=Path, help="the peers' regret on these scenarios and seeds, as JSON"
    )
    parser.add_argument("--run-peers", nargs="*", choices=PEERS, help="measure these or all, into --figures")
    parser.add_argument("--draws", type=int, default=1, help="play each run this often, with other draws")
    options = parser.parse_args()
    if not options.figures and (options.scenarios or options.seeds or options.first_seed):
        parser.error("peers.json is for the built-in scenarios and seeds; name another file with --figures")
    path = options.figures or Path(__file__).with_name("peers.json")
    peers = list(PEERS) if options.run_peers == [] else options.run_peers or []
    figures = json.loads(path.read_text()) if path.exists() or not peers else {}

    ours = {}
    for name, seeds, build in source.chosen(options):
        for peer in peers:
            regret = fmean(peer_regret(peer, build(seed), seed) for seed in seeds)
            figures.setdefault(name, {})[peer] = round(regret, 1)
            path.write_text(json.dumps(figures, indent=1) + "\n")
        if name not in figures:
            note(f"{name}: left out, since {path.name} has no figures for it")
            continue
        runs = [(seed, seed + 1000 * draw) for seed in seeds for draw in range(options.draws)]
        ours[name] = fmean(simulate(options.policy, build(seed), draws).regret[-1] for seed, draws in runs)
        note(f"{name}: {ours[name]:.1f}")

    rows = []
    for name, regret in ours.items():
        theirs = [figures[name][peer] for peer in PEERS]
        rows.append([name, regret, *theirs, regret / min(theirs)])
    ratios = [geometric_mean(ours[name] / figures[name][peer] for name in ours) for peer in PEERS]
    rows.append([f"{options.policy} / peer, geometric mean", None, *ratios, None])
    print_table(["scenario", options.policy, *PEERS, "over the best peer"], rows)


if __name__ == "__main__":
    main()
