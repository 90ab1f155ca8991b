"""Runs a kernel and the reference interpreter on one subject, and compares all outputs."""

from dataclasses import dataclass, replace

import numpy as np
from codegen.kernel_driver import KernelDriver
from codegen.reference_interpreter import ReferenceInterpreter
from numpy.testing import assert_allclose

TANGENT_COUNT = 2
ENGINE_READS = ("Y", "F_FLAG", "A_0", "MTIME", "S1", "S2", "F1", "ALAG1", "D1")


@dataclass(frozen=True)
class InputPoint:
    """The inputs that are constant over records. `dual_inputs` holds T, F, the amounts, then the ETAs."""

    theta: np.ndarray
    dual_inputs: np.ndarray
    eps: np.ndarray

    def shift_field(self, field, direction):
        return replace(self, **{field: getattr(self, field) + direction})


class KernelComparison:
    def __init__(self, problem, records, theta=None):
        self.problem, self.records = problem, records
        self.size = len(problem.kinetics.compartments) if problem.kinetics else 0
        self.first_eta = 2 + self.size
        random = np.random.default_rng(1)
        etas = random.uniform(-0.2, 0.2, problem.eta_count)
        self.point = InputPoint(
            random.uniform(0.5, 1.5, len(problem.thetas)) if theta is None else theta,
            np.concatenate([random.uniform(1, 2, self.first_eta), etas]),
            random.uniform(-0.1, 0.1, problem.eps_count),
        )
        self.directions = random.uniform(-1, 1, (TANGENT_COUNT, len(self.point.dual_inputs)))

    def interpret_records(self, point):
        """Return the interpreter's variables, DADT included, after each record."""
        code, interpreter, results = self.problem.code, ReferenceInterpreter(), []
        vectors = {"THETA": point.theta, "EPS": point.eps, "ETA": point.dual_inputs[self.first_eta :]}
        for name, values in (vectors | {"A": point.dual_inputs[2 : self.first_eta]}).items():
            interpreter.inputs.update({(name, number): float(x) for number, x in enumerate(values, 1)})
        supplied = {
            "T": point.dual_inputs[0],
            "TSTATE": point.dual_inputs[0],
            "F": point.dual_inputs[1],
            "ICALL": 2,
            "MIXNUM": 1,
        }
        for record_index, record in enumerate(self.records):
            inputs = supplied | record | {"NEWIND": 2 if record_index else 1}
            interpreter.inputs.update({(name,): float(value) for name, value in inputs.items()})
            interpreter.run_block(code.pk)
            if self.size:
                interpreter.compute_rates(code, self.problem.kinetics)
            interpreter.run_block(code.error)
            results.append(interpreter.variables.copy())
        return results

    def estimate_derivatives(self, point, field, direction, step):
        """Return the directional derivatives after each record, by a fourth-order central difference."""
        runs = [
            self.interpret_records(point.shift_field(field, direction * step * k)) for k in (-2, -1, 1, 2)
        ]
        return [
            {key: (a[key] - 8 * b[key] + 8 * c[key] - d[key]) / (12 * step) for key in list(a)}
            for a, b, c, d in zip(*runs, strict=True)
        ]

    def create_driver(self, is_reporting):
        driver = KernelDriver(self.problem, TANGENT_COUNT, is_reporting)
        duals = np.column_stack([self.point.dual_inputs, *self.directions])
        driver.time[0], driver.prediction[0] = duals[:2]
        driver.amounts[: self.size] = duals[2 : self.first_eta]
        driver.eta[: self.problem.eta_count] = duals[self.first_eta :]
        driver.theta[: len(self.point.theta)] = self.point.theta
        driver.eps[: len(self.point.eps)] = self.point.eps
        return driver

    def iter_record_results(self, is_reporting):
        """Yield the driver and its rates after each record, skipping every call that the layout allows."""
        driver, previous = self.create_driver(is_reporting), None
        layout = driver.layout
        for record_index, record in enumerate(self.records):
            driver.set_data(**record)
            guarded = [driver.data[column] for column in layout.guarded_columns]
            driver.frame.inputs_changed, previous = guarded != previous, guarded
            driver.frame.newind = 2 if record_index else 1
            driver.run_routines("pk")
            if driver.frame.inputs_changed or layout.system_varies:
                driver.run_routines("prepare")
                prepared = driver.rates[: self.size].copy()
            driver.run_routines("jacobian")
            if not layout.is_linear or layout.des_is_read or is_reporting:
                driver.run_routines("des")
            rates = (
                self.compute_linear_rates(driver, prepared)
                if layout.is_linear
                else driver.rates[: self.size].copy()
            )
            driver.run_routines("error")
            yield driver, rates

    def compute_linear_rates(self, driver, at_zero):
        matrix, amounts = driver.build_jacobian_matrix(self.size), driver.amounts[: self.size]
        rates = at_zero + matrix[:, :, 0] @ amounts
        rates[:, 1:] += np.einsum("ijk,j->ik", matrix[:, :, 1:], amounts[:, 0])
        return rates

    def check_outputs(self):
        values = self.interpret_records(self.point)
        tangents = [
            self.estimate_derivatives(self.point, "dual_inputs", direction, 1e-4)
            for direction in self.directions
        ]
        for record_index, (driver, rates) in enumerate(self.iter_record_results(is_reporting=False)):
            for key in list(values[record_index]):
                if key[0] in ENGINE_READS:
                    actual = driver.get_dual(*key)
                elif key[0] == "DADT" and 0 < key[1] <= self.size:
                    actual = rates[key[1] - 1]
                else:
                    continue
                assert_allclose(actual[0], values[record_index][key], rtol=1e-10, atol=1e-13, err_msg=key)
                assert_close(
                    actual[1:], [tangent[record_index].get(key, 0) for tangent in tangents], actual[0], key
                )

    def check_tables(self):
        for expected, (driver, _) in zip(
            self.interpret_records(self.point), self.iter_record_results(is_reporting=True), strict=True
        ):
            for key, value in expected.items():
                if key[0] != "DADT":
                    assert_allclose(driver.get_dual(*key)[0], value, rtol=1e-10, atol=1e-13, err_msg=key)

    def check_jacobian(self):
        units = np.eye(len(self.point.dual_inputs))[2 : self.first_eta]
        columns = [self.estimate_derivatives(self.point, "dual_inputs", unit, 1e-4)[0] for unit in units]
        driver, rates = next(self.iter_record_results(is_reporting=False))
        for row, actual in enumerate(driver.build_jacobian_matrix(self.size)[:, :, 0]):
            assert_close(actual, [column["DADT", row + 1] for column in columns], rates[row, 0], row)

    def check_eps_derivatives(self):
        step = 1e-4
        shifts = [0 * self.directions[0], *(sign * step * d for d in self.directions for sign in (1, -1))]
        for eps, unit in enumerate(np.eye(self.problem.eps_count)):
            runs = [
                self.estimate_derivatives(self.point.shift_field("dual_inputs", shift), "eps", unit, 1e-3)
                for shift in shifts
            ]
            for record_index, (driver, _) in enumerate(self.iter_record_results(is_reporting=False)):
                h = np.array([run[record_index].get(("Y",), 0) for run in runs])
                dual_index = driver.layout.eps_derivative_indices.get(eps)
                actual = np.zeros(1 + TANGENT_COUNT) if dual_index is None else driver.duals[dual_index]
                expected = [h[0], *(h[1::2] - h[2::2]) / (2 * step)]
                assert_close(actual, expected, driver.get_dual("Y")[0], eps, tolerance=1e-5)

    def check_mu_values(self):
        """A change of a mu THETA must be cancelled by the opposite change of mu in the ETAs."""
        driver = self.create_driver(is_reporting=False)
        for theta in driver.layout.mu_thetas:
            shifted = self.point.shift_field("theta", 0.01 * (np.arange(len(self.point.theta)) == theta))
            for record in self.records:
                single_record = KernelComparison(self.problem, [record], self.point.theta)
                before, after = (
                    self.compute_mu_values(driver, record, point) for point in (self.point, shifted)
                )
                if before is not None:
                    shift = np.concatenate([np.zeros(self.first_eta), before - after])
                    (expected,), (actual,) = map(
                        single_record.interpret_records,
                        (self.point, shifted.shift_field("dual_inputs", shift)),
                    )
                    for key in [key for key in expected if key[0] in (*ENGINE_READS, "DADT")]:
                        assert_allclose(
                            actual[key], expected[key], rtol=1e-9, atol=1e-12, err_msg=(theta, key)
                        )

    def compute_mu_values(self, driver, record, point):
        driver.set_data(**record)
        driver.theta[: len(point.theta)] = point.theta
        return (
            driver.mu_values[: self.problem.eta_count].copy()
            if driver.call_routine("mu_values") == "OK"
            else None
        )


def assert_close(actual, expected, value, label, tolerance=1e-7):
    """The absolute tolerance grows with `value`, as does the rounding error of its finite difference."""
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * (1 + abs(value)), err_msg=label)
