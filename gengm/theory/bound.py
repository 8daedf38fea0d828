"""The paper's theorem: the region Λ of penalties, and the error bound that holds inside it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from gengm._support.checks import as_count
from gengm._support.errors import Refusal
from gengm.theory.truth import Noise, Truth


@dataclass(frozen=True, eq=False)
class Region:
    """``Λ = [c_λ·h_a, d_λ·h_a] × [c_μ·h_b, d_μ·h_b] × [0, η̄]`` for one sample.

    Parameters
    ----------
    truth : Truth
        It must satisfy H1.
    noise : Noise
        From `Truth.noise`.
    beta : float
        At least 1.
    c_lam, d_lam, e_lam, c_mu, d_mu, e_mu : float
        The theorem's free constants, with ``d > c > 1`` and ``e > 0``.
    """

    truth: Truth
    noise: Noise
    beta: float = 1.0
    _: KW_ONLY
    c_lam: float = 2.0
    d_lam: float = 3.0
    e_lam: float = 1.0
    c_mu: float = 2.0
    d_mu: float = 3.0
    e_mu: float = 1.0

    def __post_init__(self) -> None:
        if not 1 <= self.beta < np.inf:
            raise Refusal(f"The theorem needs a finite beta >= 1, but beta is {self.beta}.")
        for name in ("lam", "mu"):
            c, d, e = (getattr(self, f"{letter}_{name}") for letter in "cde")
            if not (d > c > 1 and e > 0):
                raise Refusal(
                    f"The theorem needs d_{name} > c_{name} > 1 and e_{name} > 0, "
                    f"but they are {d}, {c} and {e}."
                )
        self.truth.require_h1()

    @property
    def lam_range(self) -> tuple[float, float]:
        """The least and the greatest λ."""
        return self.c_lam * self.noise.h_a, self.d_lam * self.noise.h_a

    @property
    def mu_range(self) -> tuple[float, float]:
        """The least and the greatest μ."""
        return self.c_mu * self.noise.h_b, self.d_mu * self.noise.h_b

    @property
    def c_lam_mu(self) -> float:
        """``c_{λ,μ}`` of (5.18)."""
        return max(
            (1 + 1 / self.c_lam) * self.d_lam + self.e_lam,
            (1 + 1 / self.c_mu) * self.d_mu + self.e_mu,
        )

    def eta_max(self, lam: float, mu: float) -> float:
        """η̄, which depends on the other two penalties."""
        room_a = min((1 - 1 / self.c_lam) * lam, self.e_lam * self.noise.h_a)
        room_b = min((1 - 1 / self.c_mu) * mu, self.e_mu * self.noise.h_b)
        return min(room_a / self.truth.l_a, room_b / self.truth.l_b) / self._weight()

    def contains(self, lam: float, mu: float, eta: float) -> bool:
        """Whether the three penalties lie in Λ."""
        return not self._outside(lam, mu, eta)

    def alpha(self, lam: float, mu: float, eta: float) -> float:
        """(5.9): off the true support, the ℓ1 error is at most α times that on it (Lemma 5.9).

        It can be infinite at η = η̄, where the theorem then promises nothing.
        """
        if outside := self._outside(lam, mu, eta):
            raise Refusal(f"These penalties lie outside the region Λ: {'; '.join(outside)}.")
        penalties, w = np.array([lam, mu]), eta * self._weight()
        slack = penalties / [self.c_lam, self.c_mu] + w * np.array([self.truth.l_a, self.truth.l_b])
        most, least = (penalties + slack).max(), (penalties - slack).min()
        return float(most / least) if least > 1e-14 * most else np.inf

    def _weight(self) -> float:
        """The factor ``β·s_L^(β−1)`` on η in the gradient at the truth."""
        return self.beta * self.truth.s_L ** (self.beta - 1)

    def _outside(self, lam: float, mu: float, eta: float) -> list[str]:
        ranges = [
            ("lam", lam, *self.lam_range),
            ("mu", mu, *self.mu_range),
            ("eta", eta, 0.0, self.eta_max(lam, mu)),
        ]
        return [
            f"{name}={value:.4g} is not in [{low:.4g}, {high:.4g}]"
            for name, value, low, high in ranges
            if not low <= value <= high
        ]


@dataclass(frozen=True)
class Guarantee:
    """If ``n > n0``, then ``‖θ̂ − θ*‖_F ≤ bound`` with at least this ``probability``.

    Attributes
    ----------
    bound : float
    n0 : float
        (5.19). It depends on ``b1``.
    applies : bool
        Whether ``n > n0``. If not, ``bound`` is only the value of a formula.
    probability : float
        ``1 − exp(−b2·n) − b3``, or 0 if that is negative.
    alpha, s_alpha, gamma : float
        (5.9), (5.11) and the curvature of Lemma 5.10.
    """

    bound: float
    n0: float
    applies: bool
    probability: float
    alpha: float
    s_alpha: float
    gamma: float


def error_bound(
    region: Region,
    lam: float,
    mu: float,
    eta: float,
    *,
    n: int,
    b1: float,
    b2: float,
    b3: float = 0.05,
) -> Guarantee:
    """What the theorem promises for ``n`` observations and penalties inside ``region``.

    ``b1`` and ``b2`` are absolute constants to which the paper gives no value. Only ``n0``, and
    so ``applies``, depends on ``b1``; only ``probability`` depends on ``b2``. ``b3`` is the
    chance that the noise exceeds its bound.
    """
    if not (b1 > 0 and b2 > 0 and 0 < b3 < 1):
        raise Refusal(f"The theorem needs b1 > 0, b2 > 0 and 0 < b3 < 1, not {b1}, {b2}, {b3}.")
    truth, n = region.truth, as_count(n, "n")
    alpha, gamma = region.alpha(lam, mu, eta), _curvature(truth, eta, region.beta)
    low, high = truth.spectra["Σxx"]
    s_alpha = truth.support_size * (1 + 12 * alpha**2 * high / low)
    log_size = np.log(truth.p + truth.q)
    log_term = np.log(10 / b3) + 2 * log_size
    scale = 16 * truth.m_star * region.c_lam_mu * np.sqrt(truth.support_size * log_term) / gamma
    n0 = max((scale / truth.r) ** 2, b1 * (truth.q + np.ceil(s_alpha) * log_size), log_term)
    probability = max(1 - np.exp(-b2 * n) - b3, 0.0)
    return Guarantee(
        float(scale / n**0.5),
        float(n0),
        bool(n > n0),
        float(probability),
        alpha,
        s_alpha,
        gamma,
    )


def _curvature(truth: Truth, eta: float, beta: float) -> float:
    """γ of Lemma 5.10, at the ε_S and ε_L that make it largest.

    As in (5.17), a₂ goes with Σxx and a₃ with L; the paper's last display swaps them. The trace
    in Lemma 5.8 is of a q×q matrix, so it lies between q·ω̲_L and q·ω̄_L, where the paper has p.
    """
    spectra, q = truth.spectra, truth.q
    low, high = spectra["Ωyy"]
    least_L, most_L = spectra["TLT"][0] / (4 * high), 4 * spectra["TLT"][1] / low
    most_S = 4 * spectra["TΣT"][1] / low
    least_w, most_w = (eta * beta * (q * omega) ** (beta - 1) for omega in (least_L, most_L))

    def balanced(share: float) -> float:
        """γ when a₁ = 1 − cost, and ε_L takes this share of the cost that evens the two terms."""

        def of_links(cost: float) -> float:
            eps_S = (1 - share) * cost / most_S
            eps_L = share * cost / (most_w * most_L) if share else 0.0
            a2, a3 = 2 * eps_S / (2 + eps_S), least_w * 2 * eps_L / (2 + eps_L)
            return a2 * spectra["Σxx"][0] / (40 * high) + a3 * spectra["L"][0] / (4 * high)

        return of_links(brentq(lambda c: (1 - c) / (8 * high**2) - of_links(c), 0, 1, xtol=1e-300))

    if eta == 0 or spectra["L"][0] == 0:
        return balanced(0.0)
    best = minimize_scalar(lambda share: -balanced(share), bounds=(0, 1), method="bounded")
    return max(balanced(0.0), -float(best.fun))
