"""The classical objectives of one subject, as a reference. First derivatives use complex steps."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from support.bound_models import compute_central_differences

METHODS = {
    "FO": "METHOD=0",
    "FOCE": "METHOD=1",
    "FOCEI": "METHOD=1 INTERACTION",
    "Laplace": "METHOD=1 LAPLACE",
    "Laplace with interaction": "METHOD=1 LAPLACE INTERACTION",
}


def compute_complex_step_derivatives(function, point):
    """The first axis runs over the elements of `point`."""
    return np.array([np.imag(function(point + 1e-30j * unit)) * 1e30 for unit in np.eye(len(point))])


def compute_deviance(residuals, covariance):
    return np.log(np.linalg.det(covariance)) + residuals @ np.linalg.solve(covariance, residuals)


@dataclass
class ReferencePosterior:
    """`data_deviance` is -2 log of the likelihood at given ETAs."""

    data_deviance: object
    omega: np.ndarray

    def compute_value(self, eta):
        return self.data_deviance(eta) + compute_deviance(eta, self.omega)

    def compute_gradient(self, eta):
        return compute_complex_step_derivatives(self.compute_value, eta)

    def find_mode(self):
        return minimize(self.compute_value, np.zeros(len(self.omega)), jac=self.compute_gradient, tol=1e-7).x

    def compute_laplace_objective(self):
        mode = self.find_mode()
        return (
            self.compute_value(mode)
            + np.linalg.slogdet(compute_central_differences(self.compute_gradient, mode) / 2)[1]
        )

    def compute_quadrature_objective(self):
        """For one ETA."""
        half_width = 4 * self.omega[0, 0] ** 0.5
        grid, step = np.linspace(-half_width, half_width, 321, retstep=True)
        densities = [np.exp(-0.5 * self.compute_value(np.array([eta]))) for eta in grid]
        return -2 * np.log(sum(densities) * step / np.sqrt(2 * np.pi))


def compute_reference_objective(method, observed, mean, covariance, omega):
    """`mean` and `covariance` are functions of the ETAs."""
    zero = np.zeros(len(omega))
    if method == "FO":
        g = compute_complex_step_derivatives(mean, zero)
        return compute_deviance(observed - mean(zero), g.T @ omega @ g + covariance(zero))
    covariance_at_zero = covariance(zero)
    residual_covariance = covariance if "INTERACTION" in METHODS[method] else lambda _: covariance_at_zero
    posterior = ReferencePosterior(
        lambda eta: compute_deviance(observed - mean(eta), residual_covariance(eta)), omega
    )
    if "LAPLACE" in METHODS[method]:
        return posterior.compute_laplace_objective()
    mode = posterior.find_mode()
    g, weight = compute_complex_step_derivatives(mean, mode), np.linalg.inv(residual_covariance(mode))
    relative_derivatives = weight @ compute_complex_step_derivatives(residual_covariance, mode)
    curvature = (
        np.linalg.inv(omega)
        + g @ weight @ g.T
        + 0.5 * np.einsum("aij,bji->ab", relative_derivatives, relative_derivatives)
    )
    return posterior.compute_value(mode) + np.linalg.slogdet(curvature)[1]
