"""Any model as arrays: the likelihoods, and one conic form for all the rest."""
