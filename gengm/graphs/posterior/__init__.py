"""The posterior over graphs, by enumeration or by a Markov chain."""
