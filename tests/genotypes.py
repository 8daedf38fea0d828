"""Simulated genotypes."""

from pathlib import Path

import numpy as np


def gametes(rng, n, chromosomes, markers):
    """Zeros and ones (n, chromosomes · markers), with markers about 10 cM apart."""
    crossovers = rng.random((n, chromosomes, markers)) < [0.5] + [0.1] * (markers - 1)
    return (crossovers.cumsum(axis=2) % 2).reshape(n, -1)


def families(rng, count, size, p):
    """Inbred lines of several families, and a polygenic trait whose loci are not among them."""
    parents, family = rng.choice([-1.0, 1.0], (2, count, p + 300)), np.repeat(range(count), size)
    G = np.where(rng.random((len(family), p + 300)) < 0.5, *parents[:, family])
    genetic = G[:, p:] @ rng.standard_normal(300)
    return G[:, :p], 1.5 * genetic / genetic.std() + rng.standard_normal(len(G))


def reciprocal_cross():
    """A file of F2 females, whose trait has one autosomal locus and follows the direction."""
    rng, pgm = np.random.default_rng(0), np.arange(200) % 2
    autosome = gametes(rng, 200, 1, 6) + gametes(rng, 200, 1, 6)
    codes = np.array(list("AHB"))[np.hstack([autosome, gametes(rng, 200, 1, 6) + pgm[:, None]])]
    y = autosome[:, 2] + 2 * pgm + rng.standard_normal(200)
    lines = [
        ["y", "sex", "pgm", *(f"m{j}" for j in range(12))],
        ["", "", "", *"111111XXXXXX"],
        ["", "", "", *[*range(0, 60, 10)] * 2],
        *([y[i], "f", pgm[i], *codes[i]] for i in range(200)),
    ]
    Path("reciprocal.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    return "reciprocal.csv"
