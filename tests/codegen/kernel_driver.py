"""Calls a kernel through ctypes, as the engine would."""

import ctypes
import re
from pathlib import Path

import numpy as np

import nmpy.engine
from nmpy.codegen import compile_model
from nmpy.model import load_stream

ABI_SOURCE = (Path(nmpy.engine.__file__).parent / "core" / "kernel.pxd").read_text()
STATUS_NAMES = re.findall(r"^    ([A-Z_]+)\b", ABI_SOURCE, re.MULTILINE)
ROUTINE_NAMES = re.findall(r"^    KernelRoutine (\w+)", ABI_SOURCE, re.MULTILINE)
DOUBLE_POINTER = ctypes.POINTER(ctypes.c_double)
VECTOR_LENGTH = 64  # of every vector that the engine supplies

RANDOM = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int)
DRAW = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
WRITE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, DOUBLE_POINTER, ctypes.c_int)


def iter_frame_fields():
    """Yield the ctypes fields of KernelFrame, parsed from kernel.pxd."""
    callbacks = {"draw_random": RANDOM, "draw_etas": DRAW, "draw_eps": DRAW, "write_output": WRITE}
    types = {"int": ctypes.c_int, "bint": ctypes.c_int, "double": ctypes.c_double, "double*": DOUBLE_POINTER}
    struct = ABI_SOURCE.partition("cdef struct KernelFrame:")[2].partition("\n\n\n")[0]
    for line in re.sub(r"\(\n[^)]*\)", "()", struct).splitlines():  # without multi-line parameter lists
        line = line.partition("#")[0].replace("const ", "").strip()
        if callback := re.search(r"\(\*(\w+)\)", line):
            yield callback[1], callbacks.get(callback[1], ctypes.c_void_p)
        elif line:
            kind, *names = line.replace(",", "").split()
            yield from ((name, types.get(kind, ctypes.c_void_p)) for name in names)


class KernelFrame(ctypes.Structure):
    _fields_ = tuple(iter_frame_fields())


def make_problem(records, thetas=12, etas=6, epsilons=3, items="WT SEX OCC"):
    """Return a problem with the code `records` and the given parameter counts."""
    text = f"$PROBLEM\n$INPUT ID TIME DV AMT {items}\n$DATA none.csv\n{records}\n"
    text += f"$THETA {'1 ' * thetas}\n$OMEGA {'1 ' * etas}\n$SIGMA {'1 ' * epsilons}\n"
    return load_stream(Path("model.ctl"), text).problems[0]


class KernelDriver:
    """The frame of one subject. Each array is an attribute named after its KernelFrame field."""

    def __init__(self, problem, tangent_count=1, is_reporting=False):
        model = compile_model(problem.code, problem.kinetics)
        self.layout = layout = model.layout
        addresses = (ctypes.c_void_p * len(ROUTINE_NAMES)).from_address(model.address)
        routine = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(KernelFrame))
        self.routines = {
            name: routine(address) for name, address in zip(ROUTINE_NAMES, addresses, strict=True) if address
        }
        self.frame = KernelFrame(
            stride=tangent_count + 2,
            tangent_count=tangent_count,
            inputs_changed=True,
            is_reporting=is_reporting,
            icall=2,
            mixnum=1,
        )
        self.frame.eta_count, self.frame.eps_count = problem.eta_count, problem.eps_count
        for name in ("theta", "omega", "sigma", "eps", "mu_values", "mixp", "mpast", "mnext"):
            self._attach_array(name, np.zeros(VECTOR_LENGTH * VECTOR_LENGTH))
        for name, count in ("data", len(layout.columns)), ("dose_data", len(layout.columns)):
            self._attach_array(name, np.zeros(count))
        self._attach_array("scalars", np.zeros(layout.scalar_count))
        counts = dict.fromkeys(("eta", "amounts", "rates"), VECTOR_LENGTH) | {"duals": layout.dual_count}
        counts |= dict.fromkeys(("prediction", "time", "dose_time"), 1) | {
            "jacobian": len(layout.jacobian_pattern)
        }
        for name, count in counts.items():
            duals = np.zeros((count, tangent_count + 2))
            duals[:, -1] = np.nan  # padding after the tangents, which must not be read
            self._attach_array(name, duals)

    def _attach_array(self, name, array):
        setattr(self, name, array if array.ndim == 1 else array[:, :-1])
        setattr(self.frame, name, array.ctypes.data_as(DOUBLE_POINTER))

    def set_data(self, **items):
        self.data[:] = [items.get(label, 0) for label in self.layout.columns]

    def call_routine(self, name):
        return STATUS_NAMES[self.routines[name](self.frame)]

    def run_routines(self, *names):
        for name in names:
            assert name not in self.routines or self.call_routine(name) == "OK"

    def get_dual(self, name, *indices):
        """Return the value of a variable, followed by its tangents if it is a dual."""
        slot = self.layout.slots[name]
        index = slot.index + (np.ravel_multi_index(np.array(indices) - 1, slot.shape) if indices else 0)
        return self.duals[index] if slot.is_dual else self.scalars[index : index + 1]

    def build_jacobian_matrix(self, size):
        """Return shape (size, size, n): duals for a linear system, else values with n = 1."""
        entries = self.jacobian if self.layout.is_linear else self.jacobian.base.ravel()[:, None]
        matrix = np.zeros((size, size, entries.shape[1]))
        for index, entry in zip(self.layout.jacobian_pattern, entries, strict=False):
            matrix[index] = entry
        return matrix
