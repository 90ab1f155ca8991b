"""A compiled model bound to its data, shared by all threads."""

from libc.string cimport memset

from math import prod

import numpy as np


cdef build_record_dtype():
    """Return the NumPy equivalent of EventRecord. Cython converts a struct to a dict in field order."""
    cdef EventRecord record
    memset(&record, 0, sizeof(record))
    fields = [(name, np.double if type(value) is float else np.intc) for name, value in dict(record).items()]
    return np.dtype(fields, align=True)


RECORD_DTYPE = build_record_dtype()


cdef DualRange get_dual_range(layout, str name):
    slot = layout.slots.get(name)
    return DualRange(ABSENT, 0) if slot is None else DualRange(slot.index, prod(slot.shape))


cdef class ModelData:
    """The kernel, its layout and the data set as C arrays, which are borrowed and not copied.

    `records` has RECORD_DTYPE, `data` has shape (record count, len(layout.columns)), and `starts` holds each
    subject's first record index followed by the record count. `kinetics` is None for $PRED.

    `max_tangent_count` is the most inputs that one pass differentiates by: the ETAs, plus the THETAs if
    `layout.has_theta_tangents`. An array of the wrong type raises TypeError; of the wrong shape, ValueError.
    """

    def __init__(self, model, kinetics, records, data, starts, int theta_count, int eta_count, eps_blocks):
        self.max_tangent_count = eta_count + (theta_count if model.layout.has_theta_tangents else 0)
        self.max_stride = self.max_tangent_count + 1
        self.arena = Arena()
        self.layout = model.layout
        self.kinetics = kinetics
        self.kernel = <Kernel*><size_t>model.address
        self.theta_count = theta_count
        self.eta_count = eta_count
        self.eps_count = len(eps_blocks)
        self.eps_blocks = self.arena.copy_integers(eps_blocks)
        self._bind_data(records, data, starts)
        self._locate_variables(model.layout)
        if kinetics is not None:
            self._locate_kinetics(model.layout, kinetics)

    def _bind_data(self, records, data, starts):
        self.subject_count = len(starts) - 1
        self.record_count, self.column_count = starts[self.subject_count], len(self.layout.columns)
        self.records = <EventRecord*>self.arena.borrow_array(records, RECORD_DTYPE, (self.record_count,))
        self.data = self.arena.borrow_doubles(data, (self.record_count, self.column_count))
        self.subject_starts = <int64_t*>self.arena.borrow_array(starts, np.int64, (self.subject_count + 1,))
        first_records = starts[: self.subject_count]
        self.max_record_count = np.diff(starts).max()
        observation_counts = np.add.reduceat(records["is_observed"], first_records)
        self.max_observation_count = observation_counts.max()
        self.observed_subject_count = np.count_nonzero(observation_counts)
        is_mix_record = records["is_observed"] != 0
        is_mix_record[first_records[observation_counts == 0]] = True
        mix_records = np.flatnonzero(is_mix_record).astype(np.int32)
        mix_record_starts = mix_records.searchsorted(starts).astype(np.int32)
        self.observation_records = self.arena.borrow_integers(mix_records, mix_records.shape)
        self.observation_starts = self.arena.borrow_integers(mix_record_starts, starts.shape)
        self.max_group_size = int(np.bincount(records["l2_group"], records["is_observed"]).max())

    def _locate_variables(self, layout):
        self.scalar_count = layout.scalar_count
        self.dual_count = layout.dual_count
        self.error_has_side_effects = layout.error_has_side_effects
        self.carried_variable_count = len(layout.carried_variables)
        self.carried_variables = <VariableLocation*>self.arena.allocate_bytes(
            self.carried_variable_count * sizeof(VariableLocation)
        )
        for index, slot in enumerate(layout.carried_variables):
            self.carried_variables[index] = VariableLocation(slot.is_dual, slot.index)
        self.eps_derivative_indices = self.arena.copy_integers(
            [layout.eps_derivative_indices.get(eps, ABSENT) for eps in range(self.eps_count)]
        )
        self.y_index = layout.get_dual_index("Y")
        self.f_flag_index = layout.get_dual_index("F_FLAG")
        self.lower_limit_index = layout.get_dual_index("YLO")
        self.upper_limit_index = layout.get_dual_index("YUP")
        self.update_flag_index = layout.get_dual_index("A_UFLG")
        self.initial_steady_state_index = layout.get_dual_index("I_SS")
        self.subpopulation_count_index = layout.get_dual_index("NSPOP")
        self.initial_amounts = get_dual_range(layout, "A_0")
        self.updated_amounts = get_dual_range(layout, "A_U")
        self.model_times = get_dual_range(layout, "MTIME")
        self.mixture_probabilities = get_dual_range(layout, "P")
        self.correlations = get_dual_range(layout, "CORRL2")
        if self.correlations.count:
            self.correlated_block_count = layout.slots["CORRL2"].shape[1]
            # CORRL2 correlates all L2 records of a subject.
            self.max_group_size = self.max_observation_count

    def _locate_kinetics(self, layout, kinetics):
        self.compartment_count = len(kinetics.compartments)
        self.compartments = <CompartmentParameters*>self.arena.allocate_bytes(
            (self.compartment_count + 1) * sizeof(CompartmentParameters)
        )
        for index, compartment in enumerate((*kinetics.compartments, kinetics.output)):
            self.compartments[index] = CompartmentParameters(
                layout.get_dual_index(compartment.scale),
                layout.get_dual_index(compartment.bioavailability),
                layout.get_dual_index(compartment.rate),
                layout.get_dual_index(compartment.duration),
                layout.get_dual_index(compartment.lag),
                compartment.initially_on,
            )
        self.pk_calls = kinetics.pk_calls
        self.error_calls = kinetics.error_calls
        self.is_linear = layout.is_linear
        self.system_varies = layout.system_varies
        self.des_is_read = layout.des_is_read
        self.switch_time_indices = self.arena.copy_integers(layout.switch_time_indices)
        self.switch_time_count = len(layout.switch_time_indices)

    cdef bint has_observations(self, int subject) noexcept nogil:
        cdef int record
        for record in range(self.subject_starts[subject], self.subject_starts[subject + 1]):
            if self.records[record].is_observed:
                return True
        return False

    def set_cancelled(self, bint cancelled):
        """Set or clear the flag that makes every running pass return CANCELLED."""
        self.cancelled = cancelled
