"""Calls a solver from Python, with Python callbacks as its kernel."""

import numpy as np

from nmpy.engine.core.kernel cimport NOT_FINITE, OK, TOO_MANY_STEPS, KernelFrame, Kernel
from nmpy.engine.solvers.solver cimport Solver, SolverOptions

from nmpy.engine.solvers import create_solver

STATUS_NAMES = {OK: "ok", NOT_FINITE: "not finite", TOO_MANY_STEPS: "too many steps"}


cdef double* get_address(array):
    return NULL if array is None else <double*><size_t>array.ctypes.data


cdef int call_des(KernelFrame* frame) noexcept with gil:
    cdef SolverDriver driver = <SolverDriver>frame.callback_context
    cdef int width = frame.tangent_count + 1
    driver.des_call_count += 1
    rates = driver.des(frame.time[0], driver.view_duals(frame.amounts).copy())
    driver.view_duals(frame.rates)[:, :width] = rates[:, :width]
    return OK


cdef int call_jacobian(KernelFrame* frame) noexcept with gil:
    cdef SolverDriver driver = <SolverDriver>frame.callback_context
    driver.jacobian_call_count += 1
    matrix = driver.jacobian(frame.time[0], driver.view_duals(frame.amounts)[:, 0].copy())
    for index, entry in enumerate(driver.pattern):
        frame.jacobian[index] = matrix[entry]
    return OK


cdef class SolverDriver:
    cdef KernelFrame frame
    cdef Kernel kernel
    cdef Solver solver
    cdef object pattern, entries, rates, time
    cdef public object des, jacobian
    cdef public int des_call_count, jacobian_call_count

    def __init__(self, layout, size, stride, relative_tolerance=1e-6, absolute_tolerance=1e-12):
        self.pattern = layout.jacobian_pattern
        self.entries = np.zeros((len(self.pattern), stride))
        self.rates = np.zeros((size, stride))
        self.time = np.zeros(stride)
        self.frame.stride = stride
        self.frame.jacobian = get_address(self.entries)
        self.frame.rates = get_address(self.rates)
        self.frame.time = get_address(self.time)
        self.frame.callback_context = <void*>self
        self.kernel.des = call_des
        self.kernel.jacobian = call_jacobian
        self.solver = create_solver(layout, size, stride, relative_tolerance, absolute_tolerance)
        self.solver.attach_kernel(&self.frame, &self.kernel)
        self.begin_pass()

    cdef view_duals(self, double* buffer):
        return np.asarray(<double[:self.solver.compartment_count, :self.frame.stride]>buffer)

    def begin_pass(self, is_replaying=False):
        self.solver.set_options(SolverOptions(self.frame.stride - 1, is_replaying, False))
        self.solver.begin_pass()
        self.solver.update_system()

    def set_tangent_count(self, tangent_count):
        self.solver.set_options(SolverOptions(tangent_count, self.solver.options.is_replaying, False))

    def disable_compartment(self, compartment):
        self.solver.is_on[compartment] = False
        self.solver.update_system()

    def set_linear_system(self, matrix, constants):
        for index, entry in enumerate(self.pattern):
            self.entries[index] = matrix[entry]
        self.rates[:] = constants
        self.solver.update_system()

    def advance_interval(self, amounts, start, end, inflow=None, key=0):
        """Return the amounts at `end`, or raise ArithmeticError(status, time, compartment)."""
        result = np.array(amounts, dtype=float, order="C")
        status = self.solver.advance_interval(get_address(result), get_address(inflow), start, end, key)
        if status != OK:
            solver = self.solver
            raise ArithmeticError(STATUS_NAMES[status], solver.failure_time, solver.failure_compartment)
        return result

    def compute_rates(self, amounts, time, side, inflow=None):
        rates = np.zeros(self.solver.compartment_count)
        self.solver.compute_rates(get_address(amounts), get_address(inflow), time, side, get_address(rates))
        return rates
