"""No policy or report keeps an erased unit's context, and each goes on working without it."""

import random

import pytest

from pullarm.core.errors import Problem
from pullarm.engine.data.units import erase_unit, show_unit
from pullarm.policies.registry import POLICIES
from pullarm.store.base import START, View
from tests.support.engine import NAME, LocalEngine
from tests.support.every_policy import advice_for, arms_for, spec_for
from tests.support.stores import read_all, state_of

CONTEXTUAL = [name for name, kind in POLICIES.items() if kind.contextual]


async def stored(site):
    view = View(NAME, (await site.store.load(NAME)).revision, START)
    kinds = (await state_of(site.store, view)).checkpoints
    found = {kind: (await site.store.load_checkpoint(view, kind)).data for kind in kinds}
    return found | {"log": b"".join(entry.payload for entry in await read_all(site.store, view))}


@pytest.mark.parametrize("name", [*CONTEXTUAL, "split"])
async def test_an_erased_context_is_in_no_checkpoint(name):
    rng = random.Random(0)
    async with LocalEngine() as site:
        await site.define(
            arms_for(name, 3, id=list("abc")), policy=spec_for(name), segments=["city"], sticky=False
        )

        async def traffic(rounds):
            for _ in range(rounds):
                requests = [
                    {"unit": f"u{rng.random()}", "context": {"city": rng.choice("xyz")}} for _ in range(9)
                ]
                requests.append({"unit": "ann", "context": {"city": "marked-value", "marked-name": 1}})
                choices = await site.choose([each | {"advice": advice_for(name)} for each in requests])
                await site.reward([{"decision_id": choice["decision_id"]} for choice in choices[::3]])
                await site.learn()

        await traffic(10)
        site.wait(4000)
        await traffic(3)
        before = await site.stats()
        await erase_unit(site.engine, "ann", None)
        for _ in range(8):
            site.wait(5)
            await site.learn()
        with pytest.raises(Problem, match="anything stored"):
            await show_unit(site.engine, "ann", None)
        assert [kind for kind, data in (await stored(site)).items() if b"marked" in data] == []
        site.wait(4000)
        await site.learn()
        await site.report(by="city")
        after = await site.stats()
        assert (
            (after["decisions"], after["total_reward"])
            == (before["decisions"], before["total_reward"])
            == (130, 52)
        )
