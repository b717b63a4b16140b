"""Exponential weights on importance-weighted rewards, for rewards that an adversary may set."""

from typing import Literal

from pullarm.policies.parts.exponential import Eta, ExponentialPolicy, Gamma, exp3_rates


class Exp3(ExponentialPolicy):
    """Exponential weights for adversarial rewards. Left out, gamma decays with t and eta is gamma / K."""

    type: Literal["exp3"] = "exp3"
    gamma: Gamma = None
    eta: Eta = None

    def rates(self, arms: int, t: float) -> tuple[float, float]:
        return exp3_rates(self.gamma, self.eta, arms, arms, t)
