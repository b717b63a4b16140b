"""The shapes of traffic on which commands and clients are timed."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple


class Shape(NamedTuple):
    arms: int
    fields: Callable[[Random], dict] = lambda _: {}

    def ids(self):
        return [f"arm{number}" for number in range(self.arms)]

    def requests(self, count):
        random = Random(0)
        return [self.fields(random) for _ in range(count)]


def numbers(length):
    return lambda random: {"context": [round(random.gauss(), 3) for _ in range(length)]}


def visitor(random):
    device, city = random.choice(["phone", "tablet", "laptop"]), f"city{random.randrange(500)}"
    return {"context": {"device": device, "age": random.randint(18, 80), "city": city}}


SHAPES = {
    "20 arms": Shape(20),
    "2 arms": Shape(2),
    "2,000 arms": Shape(2000),
    "20 of 200": Shape(200, lambda random: {"arms": random.sample(Shape(200).ids(), 20)}),
    "32 numbers": Shape(20, numbers(32)),
    "512 numbers": Shape(20, numbers(512)),
    "named": Shape(20, visitor),
}
