"""Every atom and constraint that CVXPY exports, as a function of a 4×4 matrix M.

The identity lies inside the domain of each. Those that take a setting have a second argument.
"""

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import partial_optimize

W = np.random.default_rng(0).uniform(0.2, 1, (4, 4))
EYE, ROW = np.eye(4), W[0]

AFFINE = {
    "AddExpression": lambda M: M + W,
    "MulExpression": lambda M: W @ M,
    "Sum": lambda M: cp.Sum(M, axis=0),
    "Trace": cp.Trace,
    "block": lambda M: cp.block([[M, W]]),
    "bmat": lambda M: cp.bmat([[M], [W]]),
    "broadcast_to": lambda M: cp.broadcast_to(M[0], (3, 4)),
    "concatenate": lambda M: cp.concatenate([M, W], axis=1),
    "conj": cp.conj,
    "conv": lambda M: cp.conv(ROW, M[0]),
    "convolve": lambda M: cp.convolve(ROW, M[0]),
    "cumsum": lambda M: cp.cumsum(M, axis=1),
    "deep_flatten": lambda M: cp.deep_flatten([M, M[0]]),
    "diag": lambda M: cp.diag(cp.diag(M, 1)),
    "diff": lambda M: cp.diff(M),
    "einsum": lambda M: cp.einsum("ij,jk->k", M, W),
    "hermitian_wrap": lambda M: cp.hermitian_wrap(M + M.H),
    "hstack": lambda M: cp.hstack([M, W]),
    "imag": lambda M: cp.imag(W + 1j * M),
    "kron": lambda M: cp.kron(W[:2, :2], M),
    "matmul": lambda M: cp.matmul(M, ROW),
    "mean": lambda M: cp.mean(M, axis=1),
    "moveaxis": lambda M: cp.moveaxis(M, [0], [1]),
    "multiply": lambda M: cp.multiply(W, M),
    "outer": lambda M: cp.outer(M[0], ROW),
    "partial_trace": lambda M: cp.partial_trace(M, (2, 2)),
    "partial_transpose": lambda M: cp.partial_transpose(M, (2, 2)),
    "permute_dims": lambda M: cp.permute_dims(M, (1, 0)),
    "promote": lambda M: cp.promote(M[0, 1], (3,)),
    "psd_wrap": lambda M: cp.psd_wrap(M + M.H),
    "real": lambda M: cp.real(M + 1j * W),
    "reshape": lambda M: cp.reshape(M, (2, 8), "C"),
    "scalar_product": lambda M: cp.scalar_product(W, M),
    "skew_symmetric_wrap": lambda M: cp.skew_symmetric_wrap(M - M.T),
    "squeeze": lambda M: cp.squeeze(M[:1]),
    "stack": lambda M: cp.stack([M, W]),
    "sum": lambda M: cp.sum(M, axis=1, keepdims=True),
    "swapaxes": lambda M: cp.swapaxes(M, 0, 1),
    "symmetric_wrap": lambda M: cp.symmetric_wrap(M + M.T),
    "trace": lambda M: cp.trace(W @ M),
    "transpose": cp.transpose,
    "upper_tri": lambda M: 2 * cp.upper_tri(M),
    "vdot": lambda M: cp.vdot(W, M),
    "vec": lambda M: cp.vec(M, "C"),
    "vec_to_upper_tri": lambda M: cp.vec_to_upper_tri(M[0, :3]),
    "vstack": lambda M: cp.vstack([M, W]),
    # The operators that have no exported name.
    "-": lambda M: -(-M),  # noqa: B002
    "/": lambda M: M / W,
    "[:]": lambda M: M[1:, ::2],
    "[[]]": lambda M: M[[0, 0, 2], [1, 1, 3]],
}


def _perspective(M, k=1.5):
    x, s = cp.Variable(3), cp.Variable(nonneg=True)
    tied = cp.transforms.indicator([x == M[0, 1:], s == M[0, 0]])
    return cp.perspective(k * cp.sum_squares(x), s) + tied


def _partial(M, k=1.5):
    z = cp.Variable(4)
    program = cp.Problem(cp.Minimize(cp.sum_squares(z)), [k * M[0] <= z])
    return partial_optimize(program, [z])


def _support(M):
    z = cp.Variable(4)
    return cp.suppfunc(z, [cp.norm(z) <= 1, z >= -0.2])(M[0])


CURVED = {
    "GeoMean": lambda M: cp.GeoMean(cp.diag(M), [1, 2, 3, 4]),
    "GeoMeanApprox": lambda M: cp.GeoMeanApprox(cp.diag(M), [1, 2, 3, 4]),
    "HuberAtom": lambda M, k=0.3: cp.HuberAtom(cp.abs(M), k),
    "HuberPerspectiveAtom": lambda M, k=0.3: cp.HuberPerspectiveAtom(M[0], M[1, 1], k),
    "MatrixFrac": lambda M: cp.MatrixFrac(W, M),
    "Pnorm": lambda M: cp.Pnorm(M, 2, axis=0),
    "PnormApprox": lambda M: cp.PnormApprox(M, 1.5),
    "Power": lambda M: cp.Power(M + 2, -0.7),
    "PowerApprox": lambda M: cp.PowerApprox(M, 6),
    "QuadForm": lambda M: cp.QuadForm(M[0], -W @ W.T),
    "abs": cp.abs,
    "cummax": cp.cummax,
    "cvar": lambda M: cp.cvar(M[0], 0.4),
    "dotsort": lambda M, k=0.3: cp.dotsort(M[0], k * ROW),
    "entr": lambda M: cp.entr(M + 1),
    "exp": cp.exp,
    "geo_mean": lambda M: cp.geo_mean(M + 2, axis=0),
    "harmonic_mean": lambda M: cp.harmonic_mean(cp.diag(M)),
    "huber": lambda M, k=0.3: cp.huber(M, k),
    "indicator": lambda M: cp.transforms.indicator([cp.sum(cp.abs(M)) <= 5]),
    "inv_pos": lambda M: cp.inv_pos(M + 2),
    "inv_prod": lambda M: cp.inv_prod(cp.diag(M)),
    "kl_div": lambda M: cp.kl_div(M + 2, W),
    "lambda_max": cp.lambda_max,
    "lambda_min": cp.lambda_min,
    "lambda_sum_largest": lambda M: cp.lambda_sum_largest(M, 2),
    "lambda_sum_smallest": lambda M: cp.lambda_sum_smallest(M, 2),
    "log": lambda M: cp.log(M + 2),
    "log1p": lambda M: cp.log1p(M + 1),
    "log_det": cp.log_det,
    "log_sum_exp": lambda M: cp.log_sum_exp(M, axis=1),
    "logistic": cp.logistic,
    "matrix_frac": lambda M, k=0.3: cp.matrix_frac(M, cp.Constant(EYE) + k * np.diag(ROW)),
    "max": lambda M: cp.max(M, axis=0),
    "maximum": lambda M: cp.maximum(M, -0.2, W - 0.7),
    "min": cp.min,
    "minimum": lambda M: cp.minimum(M, W),
    "mixed_norm": lambda M: cp.mixed_norm(M, 2, "inf"),
    "neg": cp.neg,
    "norm": lambda M: cp.norm(M, 2, axis=1),
    "norm1": lambda M: cp.norm1(M, axis=0),
    "norm2": lambda M: cp.norm2(M[0]),
    "normNuc": lambda M: cp.normNuc(M[:2] + M[2:]),
    "norm_inf": cp.norm_inf,
    "partial_optimize": _partial,
    "perspective": _perspective,
    "pnorm": lambda M: cp.pnorm(M[0] + 2, 0.5) / 4,
    "pos": cp.pos,
    "power": lambda M: cp.power(cp.abs(M), 1.5),
    "ptp": cp.ptp,
    "quad_form": lambda M, k=0.3: cp.quad_form(M[0], k * (W @ W.T)),
    "quad_over_lin": lambda M: cp.quad_over_lin(M[0], M[1, 1]),
    "rel_entr": lambda M: cp.rel_entr(M + 2, M.T + 3),
    "scalene": lambda M: cp.scalene(M, 1, 2),
    "sigma_max": lambda M: cp.sigma_max(W @ M),
    "sqrt": lambda M: cp.sqrt(M + 2),
    "square": cp.square,
    "std": cp.std,
    "sum_largest": lambda M: cp.sum_largest(M, 3),
    "sum_smallest": lambda M: cp.sum_smallest(M, 16),
    "sum_squares": lambda M: cp.sum_squares(M, axis=0),
    "suppfunc": _support,
    "tr_inv": cp.tr_inv,
    "tv": cp.tv,
    "var": cp.var,
    "von_neumann_entr": cp.von_neumann_entr,
    "xexp": lambda M: cp.xexp(cp.abs(M) / 2),
}

CONSTRAINTS = {
    "Equality": lambda M: M[0, 1] == M[2, 3] + 0.3,
    "ExpCone": lambda M: cp.ExpCone(M[0, 1:3] + 1.5, M[1, 1] * np.ones(2), ROW[:2] + 1.2),
    "Inequality": lambda M: cp.abs(M) <= 1.2,
    "NonNeg": lambda M: cp.NonNeg(M[0, 1:]),
    "NonPos": lambda M: cp.NonPos(cp.trace(M) - 4.2),
    "PSD": lambda M: 1.3 * EYE >> M,
    "PowCone3D": lambda M, k=0.3: cp.PowCone3D(M[0, 0], M[1, 1], 3 + M[0, 1], k),
    "PowCone3DApprox": lambda M: cp.PowCone3DApprox(M[0, 0], M[1, 1], 3 + M[0, 1], 0.25),
    "PowConeND": lambda M: cp.PowConeND(cp.diag(M), 3 + M[0, 1], ROW / ROW.sum()),
    "RSOC": lambda M: cp.RSOC(M[0, 0], M[1, 1], M[2] + 2),
    "SOC": lambda M: cp.SOC(cp.diag(M), 2 * M[:2] - W[:2] - 1),
    "Zero": lambda M: cp.Zero(cp.sum(M, axis=0) - 1),
}

# Each with the words that its refusal has.
REFUSED = {
    name: (function, "not convex")
    for name, function in {
        "Prod": cp.Prod,
        "ceil": cp.ceil,
        "condition_number": cp.condition_number,
        "cumprod": lambda M: cp.cumprod(M[0]),
        "diff_pos": lambda M: cp.diff_pos(M, W),
        "dist_ratio": lambda M: cp.dist_ratio(M[0], W[0], W[1]),
        "eye_minus_inv": cp.eye_minus_inv,
        "floor": cp.floor,
        "gen_lambda_max": lambda M: cp.gen_lambda_max(M, M + EYE),
        "gmatmul": lambda M: cp.gmatmul(W, cp.Variable((4, 4), pos=True)),
        "length": lambda M: cp.length(M[0]),
        "one_minus_pos": cp.one_minus_pos,
        "pf_eigenvalue": cp.pf_eigenvalue,
        "prod": cp.prod,
        "resolvent": lambda M: cp.resolvent(M, 3.0),
        "sign": cp.sign,
        "atan2": lambda M: cp.nlp.atan2(M, M),
        **{
            name: getattr(cp.nlp, name)
            for name in "asinh atan atanh cos normcdf sin sinh tan tanh".split()  # noqa: SIM905
        },
    }.items()
}
REFUSED |= {
    name: (lambda M, name=name, count=count: getattr(cp.logic, name)(*_flags(count)), "convex")
    for name, count in {"And": 2, "Not": 1, "Or": 2, "Xor": 2, "iff": 2, "implies": 2}.items()
}
REFUSED |= {
    "FiniteSet": (lambda M: cp.FiniteSet(M[0, 1], [-1.0, 0.0]), "FiniteSet, which is not convex"),
    "OpRelEntrConeQuad": (lambda M: cp.OpRelEntrConeQuad(M, M, M, 2, 2), "OpRelEntrConeQuad"),
    "RelEntrConeQuad": (lambda M: cp.RelEntrConeQuad(*M[:3], 2, 2), "RelEntrConeQuad"),
    "SvecPSD": (lambda M: cp.constraints.SvecPSD(M[0, :3], 2), "SvecPSD"),
    "log_normcdf": (lambda M: -cp.log_normcdf(M), "log_normcdf, which CVXPY only approximates"),
    "loggamma": (lambda M: cp.loggamma(M + 2), "loggamma, which CVXPY only approximates"),
    "quantum_cond_entr": (lambda M: -cp.quantum_cond_entr(M, (2, 2)), "only approximates"),
    "quantum_rel_entr": (lambda M: cp.quantum_rel_entr(M, EYE), "only approximates"),
    "von_neumann_entr, by quadrature": (lambda M: -cp.von_neumann_entr(M, (1, 1)), "quad_approx"),
    "power, rounded to 1": (lambda M: cp.power(M, 1.0001), "exponent 1.0001"),
    "power, rounded to 2": (lambda M: cp.power(M, 2.0001), "exponent 2.0001"),
}


def _flags(count):
    return [cp.Variable(boolean=True) for _ in range(count)]


# What CVXPY exports beside its atoms and constraints.
OTHERS = """
    CallbackParam Cone Constant Constraint CvxpyDeprecationWarning DCPError DGPError DNLPError
    DPPError Expression Maximize Minimize Objective Parameter Problem SolverError Variable
    disable_warnings enable_warnings get_num_threads installed_solvers linearize set_num_threads
    targets_and_priorities warnings_enabled weighted_sum
""".split()  # noqa: SIM905
