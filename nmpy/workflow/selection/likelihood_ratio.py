"""The likelihood-ratio test, and its degrees of freedom."""

import numpy as np
from scipy.special import chdtrc

from nmpy.model.problem import Problem


def compute_p_value(ofv_decrease: float, degrees_of_freedom: int) -> float:
    """Return the chi-squared p-value. `ofv_decrease` is the reduced model's OFV minus the full model's."""
    return float(chdtrc(degrees_of_freedom, np.maximum(ofv_decrease, 0)))


def count_estimated_parameters(problem: Problem) -> int:
    """Count the parameters, excluding fixed ones, the zeros of band matrices and SAME repeats."""
    blocks = [block for block in problem.omegas + problem.sigmas if not (block.fixed or block.same)]
    variances = sum(int(np.count_nonzero(np.tril(block.initial))) for block in blocks)
    return sum(not theta.fixed for theta in problem.thetas) + variances
