"""Events come back from a real store as they went in, however their action sets and features were shared."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pullarm.core.events import ActionSet, Decisions, FeedbackBatch, Replacement
from pullarm.core.subsets import subset_of
from pullarm.engine.log import codec
from pullarm.engine.log.ids import DecisionIds, Place
from pullarm.engine.log.journal import Journal
from pullarm.numerics.features import pack
from pullarm.store.base import Record
from pullarm.store.opening import open_store

FEATURES = st.sampled_from([b"", pack([1.0]), pack([0.5] * 30), pack({"title": "#" * 60})])
ARMS = st.dictionaries(st.sampled_from(["a", "#", "long" * 20]), FEATURES, min_size=1)


def events_with(arms, listed):
    action_set = ActionSet(tuple(arms), tuple(arms.values()) if any(arms.values()) else (), (), listed)
    replaced = [Replacement(arm, features, 0) for arm, features in arms.items()]
    batch = Decisions(1000, [action_set], [0], [b""], [0], [0], [1.0], replacements=replaced)
    return [batch, FeedbackBatch([batch.feedback(0, 5, 1.0)])]


async def round_trip(events):
    with tempfile.TemporaryDirectory() as folder:
        store = open_store(None, Path(folder))
        try:
            await store.check()
            await store.save("hero", Record("g", "r", b""), None)
            writers = Journal(store, "hero"), Journal(store, "hero")
            for number, event in enumerate(events):
                await writers[number % 3 == 0].append("r", event)
            codec._contents.clear()
            codec._action_sets.clear()
            return [entry.event for entry in (await Journal(store, "hero").read("r", 0, 2**20))[0]]
        finally:
            await store.close()


@settings(max_examples=25)
@given(st.lists(st.tuples(ARMS, st.booleans()), max_size=6))
def test_events_survive_the_log(action_sets):
    events = [event for action_set in action_sets * 2 for event in events_with(*action_set)]
    assert asyncio.run(round_trip(events)) == events


def decisions_among(action_set):
    return Decisions(1000, [action_set], [0], [b""], [0], [0], [1.0])


CATALOGUE = ActionSet(
    tuple(f"story {n}" for n in range(300)),
    tuple(pack([n] * 20) if n % 2 else b"" for n in range(300)),
    tuple(2.0 if n % 3 else 1.0 for n in range(300)),
)


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 299), min_size=2, max_size=9, unique=True), max_size=6))
def test_subsets_come_back_as_plain_action_sets(drawn):
    subsets = [subset_of(CATALOGUE, positions) for positions in [range(299, 0, -1), *drawn] * 3]
    for subset, event in zip(subsets, asyncio.run(round_trip(map(decisions_among, subsets))), strict=True):
        assert event.action_sets == [ActionSet(subset.ids, subset.features, subset.values, True)]


def test_a_subset_takes_two_bytes_an_arm_once_its_whole_has_paid_off():
    encoder, sizes = codec.Encoder(), []
    for start in range(5):
        event = decisions_among(subset_of(CATALOGUE, range(start, start + 100)))
        payload, draft = encoder.encode(event, 0, 0)
        sizes.append(len(payload) + sum(map(len, draft.contents if draft else ())))
        if draft:
            encoder.stored(draft, 0)
    assert sizes[2] < sizes[3] / 2
    assert sizes[4] < 2 * 100 + 80


@given(st.integers(1, 2**37), st.integers(1, 50), st.integers(0, 2**32 - 1))
def test_an_id_names_its_place_in_its_own_generation_only(seq, rows, nonce):
    ids, other = DecisionIds("0a" * 16), DecisionIds("0b" * 16)
    issued = ids.of_entry(seq, rows, nonce)
    assert [ids.place(each) for each in issued] == [Place(seq, row, nonce) for row in range(rows)]
    assert not any(map(other.place, issued))
