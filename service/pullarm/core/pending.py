"""Open decisions, and how much their silence means so far.

A decision of a given age has had the share F(age) of its chance to be rewarded, so it is worth that share
of an outcome (Vernade, Cappé and Perchet 2017). F is estimated from the delays of the rewards themselves.
Recent decisions can only show short delays, so the estimate is Lynden-Bell's, for right-truncated data.
"""

import numpy as np

from pullarm.core.batch import REPORTED, Rows
from pullarm.numerics.arrays import Arrays, Bools, Floats, Ints

_BINS = 68
_EDGES = 2 ** (np.arange(_BINS + 1) / 2) - 1
"""Delay bins in milliseconds, two to each doubling, past the longest window."""
_LAST_IN_BIN = np.ceil(_EDGES[1:] - 1).astype(np.int64)
_UP_TO = np.tri(_BINS + 1)
_AGE_TO_WIDTH = 4
_WINDOW_TO_WIDTH = 32


class Pending:
    """Decisions of about one age share a cohort, so that about a hundred rows cover any traffic.

    A cohort is an aligned span of 2^k milliseconds, which does not depend on how the log was read.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._spans: Ints = arrays.shared("cohort_spans", (3, 0), dtype=np.int64)
        """The time of each cohort's first decision, that of its last, and its window."""
        self._counts: Floats = arrays.shared("cohort_counts", (0, 1))
        """Each cohort's rewarded decisions, its rewards in each delay bin, then each arm's decisions."""
        self._closed_delays: Floats = arrays.shared("closed_delays", (0,))
        """The rewards of closed cohorts in each delay bin. There are bins up to the longest delay so far."""

    @property
    def _issued(self) -> Floats:
        start = 1 + len(self._closed_delays)
        self._counts = self._arrays.shared("cohort_counts", (len(self._counts), start + self._arrays.rows))
        return self._counts[:, start:]

    def fold(self, now: int, rows: Rows) -> None:
        """Adds decisions and rewards, then merges and closes cohorts."""
        old, decisions = len(self._counts), rows.decisions
        if not old + len(rows.arms):
            return
        # A delay of -1 falls before the first bin, on the column of rewarded decisions, where it adds 0.
        delay_columns = _EDGES.searchsorted(rows.delays, "right")
        if timed := set(delay_columns.tolist()) - {0}:
            self._cover(min(timed) - 1, max(timed))
        bins = len(self._closed_delays)
        width = 1 + bins + self._issued.shape[1]

        added = np.array([rows.times, rows.times, rows.windows])
        spans, cohorts = _group(now, np.concatenate([self._spans, added], axis=1))
        counts = np.zeros((spans.shape[1], width))
        # Cohorts that merge are neighbours. The assignment keeps the last one, and the loop adds the rest.
        moved = cohorts[:old]
        counts[moved] = self._counts
        for row in (moved[1:] == moved[:-1]).nonzero()[0].tolist():
            counts[moved[row]] += self._counts[row]
        starts, cells = cohorts * width, counts.ravel()
        np.add.at(cells, starts[old : old + decisions] + (rows.arms[:decisions] + (1 + bins)), 1.0)
        if len(delay_columns):
            of_rewards = starts[old + decisions :]
            np.add.at(cells, of_rewards, rows.changes[decisions:, REPORTED])
            np.add.at(cells, of_rewards + delay_columns, np.minimum(delay_columns, 1.0))

        closed = spans[1] + spans[2] <= now
        if np.count_nonzero(closed):
            self._closed_delays += closed @ counts[:, 1 : 1 + bins]
            spans, counts = spans[:, ~closed], counts[~closed]
        self._spans, self._counts = spans, counts
        self._arrays.replace("cohort_spans", spans)
        self._arrays.replace("cohort_counts", counts)

    @property
    def times(self) -> Ints:
        """The middle of each cohort."""
        return np.asarray((self._spans[0] + self._spans[1]) >> 1)

    def pending(self, now: int, weights: Floats | None = None, stalled_since: int | None = None) -> Floats:
        """For each arm, the sum of 1 - F over its open decisions, each cohort with its weight.

        No reward could have come yet for the decisions that were made after `stalled_since`.
        """
        arrived = self.arrived(now, self.times)
        if stalled_since is not None:
            first, last = self._spans[0], self._spans[1]
            arrived *= np.clip((stalled_since + 1 - first) / (last + 1 - first), 0.0, 1.0)
        shares = self._open_share(now) * (1 - arrived)
        return (shares if weights is None else shares * weights) @ self._issued

    def waiting(self, now: int, *, until_closed: bool) -> int:
        """Open decisions with no reward yet, or all open ones. Exact but for the cohort that is closing."""
        counts = self._issued.sum(1) - (0 if until_closed else self._counts[:, 0])
        return round(float(counts @ self._open_share(now)))

    def busy(self) -> Bools:
        """Which arms have open decisions."""
        return np.asarray(self._issued.any(0))

    def forget(self, arms: Ints) -> None:
        self._issued[:, arms] = 0.0

    def next_close(self) -> int | None:
        return int((self._spans[0] + self._spans[2]).min()) if len(self._counts) else None

    def arrived(self, now: int, times: Ints) -> Floats:
        """F for decisions made at these times. It is 0 until a reward says how long they take."""
        bins = len(self._closed_delays)
        if not bins:
            return np.zeros(len(times))
        delays, closed = self._counts[:, 1 : 1 + bins], self._closed_delays
        old_enough = np.less_equal.outer(_LAST_IN_BIN[:bins], now - self._spans[1])
        # Row b counts the rewards in each bin, of the cohorts that are old enough to have shown bin b.
        seen = old_enough.astype(np.float64) @ delays + closed
        # The half keeps a lone slow reward from saying that no reward is ever quicker.
        stays = 1 - seen.diagonal() / (np.vecdot(seen, _UP_TO[:bins, :bins]) + 0.5)
        below_edge = np.ones(bins + 1)
        below_edge[:bins] = np.multiply.accumulate(stays[::-1])[::-1]
        below_edge[: self._arrays.notes["quickest_bin"] + 1] = 0
        return np.asarray(np.interp(now + 1 - times, _EDGES[: bins + 1], below_edge))

    def _cover(self, quickest: int, bins: int) -> None:
        """Notes the quickest bin with a reward, and makes room for so many bins."""
        notes = self._arrays.notes
        notes["quickest_bin"] = min(quickest, notes.get("quickest_bin", _BINS))
        if (more := bins - len(self._closed_delays)) > 0:
            self._counts = np.insert(self._counts, [1 + len(self._closed_delays)] * more, 0.0, axis=1)
            self._arrays.replace("cohort_counts", self._counts)
            self._closed_delays = self._arrays.shared("closed_delays", (bins,))

    def _open_share(self, now: int) -> Floats:
        """Only cohorts with an open decision are kept, so it is above 0."""
        first, last, window = self._spans[0], self._spans[1], self._spans[2]
        return np.asarray(np.minimum((last + window - now) / (last - first + 1), 1.0))


def _group(now: int, spans: Ints) -> tuple[Ints, Ints]:
    """Joins the spans that fall in one cohort. Returns the cohorts' spans, and each old span's cohort."""
    keys = _cohort_keys(now, spans[0], spans[2])
    order = keys.argsort(kind="stable")
    in_order, begins = keys[order], np.ones(len(keys), bool)
    np.not_equal(in_order[1:], in_order[:-1], out=begins[1:])
    (firsts,) = begins.nonzero()
    spans = spans.take(order, axis=1)
    joined = np.maximum.reduceat(spans, firsts, axis=1)
    joined[0] = np.minimum.reduceat(spans[0], firsts)
    return joined, in_order[firsts].searchsorted(keys)


def _cohort_keys(now: int, times: Ints, windows: Ints) -> Ints:
    """In the order of window, then time. A span is at most a quarter of its age, and a 32nd of the window."""
    widest = np.minimum((now - times) // _AGE_TO_WIDTH, windows // _WINDOW_TO_WIDTH)
    level = np.log2(np.maximum(widest, 1)).astype(np.int64)
    # A span's age is that of its end, which may make it one level too young.
    level = np.maximum(level - ((now >> level) - (times >> level) <= _AGE_TO_WIDTH), 0)
    start = (times >> level) << level
    return np.asarray(((windows // 1000) << 38) + np.maximum(start, now - 2**37))
