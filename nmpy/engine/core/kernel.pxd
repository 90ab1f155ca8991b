# The ABI between the engine and a model's compiled code (the kernel).
#
# A dual is `stride` doubles: a value, then `tangent_count` directional derivatives (tangents). The engine
# selects the directions, usually the ETAs that affect the subject, by seeding `eta` and `theta_duals`.
# Elements past index `tangent_count` are neither read nor written. Subscripts in model code are 1-based;
# every array here is 0-based. The engine owns all memory that a KernelFrame points to.

from libc.math cimport trunc


cpdef enum Status:
    OK
    EXITED               # an EXIT statement was executed
    LOOP_LIMIT_EXCEEDED  # a DO WHILE exceeded its iteration limit
    INVALID_INDEX        # a subscript is outside its array
    NOT_FINITE           # an amount, coefficient or prediction is NaN or infinite
    TOO_MANY_STEPS       # the integrator cannot reach the end of an interval
    CHATTERING           # the rates on both sides of a switch of $DES point towards it
    NO_STEADY_STATE
    INVALID_DOSE         # a negative lag or bioavailability, or a rate or duration that is not positive
    INVALID_SCALE        # a scale parameter is zero
    INVALID_VARIANCE     # a residual variance is not positive
    INVALID_LIKELIHOOD   # a likelihood is not positive
    INVALID_REPETITION   # RPTO or RPTON is out of range, or the series has no base record
    NO_MODE              # the Hessian in the ETAs is not positive definite, or a line search failed
    OUT_OF_MEMORY
    CANCELLED


cdef struct Interval:
    double lower, upper


# Bounds on a function of time over a step, and on its derivative with respect to time.
cdef struct Enclosure:
    Interval value, derivative


# The definition of a switch's mode: the sign of its argument (comparisons, MIN, MAX, ABS), or its integer
# part.
cdef enum SwitchKind:
    SIGN_SWITCH
    INTEGER_SWITCH

cdef enum:
    NO_SWITCH_SELECTED = -1


# One execution of an operation in $DES that is not smooth. `enclose` writes the first five fields.
cdef struct Switch:
    SwitchKind kind
    bint is_reached       # executed in the last call of `enclose`
    bint is_locked        # `des` uses `mode` regardless of the argument
    double mode
    Enclosure argument
    bint is_tracking      # never locked, because $DES resets the argument to zero
    bint is_stationary    # the argument and its derivative are zero at both ends of the step
    bint has_crossed      # in the event being applied
    bint is_deferred      # crossed at the same time, but as a separate event
    double start_value    # the argument at the start of the step
    double crossed_value  # the argument just before the event
    Enclosure end_argument


# The switch at `site` in the code has the index `site + iteration * site_count`, where `iteration` counts the
# iterations of the innermost loop around it.
cdef struct SwitchTable:
    Switch* switches
    size_t count, site_count
    size_t required_count      # set by `enclose`, which skips the switches past `count`
    bint is_locking            # `enclose` locks the switches that it finds unlocked
    bint is_bypassed           # `des` ignores the locked modes
    Py_ssize_t selected_index  # `des` stores this switch's argument at KernelLayout.switch_argument_index
    Enclosure time             # the inputs of `enclose`
    Enclosure* amounts


cdef inline double compute_switch_mode(SwitchKind kind, double argument) noexcept nogil:
    """Return the mode for `argument`. NaN gives NaN, so mode and argument compare equally with 0."""
    if kind == INTEGER_SWITCH:
        return trunc(argument)
    return 1 if argument > 0 else -1 if argument < 0 else argument


cdef struct KernelFrame:
    int stride
    int tangent_count
    # True in a routine's first call of a pass, or if one of KernelLayout.guarded_columns has changed.
    bint inputs_changed
    bint is_reporting  # store every variable, including those that only a table reads

    const double* theta
    const double* theta_duals       # THETA as duals; NULL unless KernelLayout.has_theta_tangents
    const double* omega             # shape (eta_count, eta_count)
    const double* sigma             # shape (eps_count, eps_count)
    int eta_count
    int eps_count
    double* eta                     # `eta_count` duals
    double* eps                     # `eps_count` values; zero except in simulation
    double* data                    # the current record's items, ordered as KernelLayout.columns
    const double* dose_data         # DOSREC: the record from which the current dose originates
    const double* all_data          # the items of all records
    const int* observation_records  # for $MIX: the subject's observation records, else its first record
    int observation_count

    double* scalars            # variables without tangents, indexed by KernelLayout.slots
    double* duals              # variables with tangents, and all that the engine reads
    double* amounts            # duals: A(n), with the output compartment last
    double* rates              # duals: DADT(n)
    double* jacobian           # d DADT(i) / d A(j) for each pair in KernelLayout.jacobian_pattern
    double* prediction         # dual: F
    double* time               # dual: T in $DES, TSTATE elsewhere
    double* dose_time          # dual: DOSTIM
    double* mu_values          # one value per ETA
    SwitchTable* switch_table  # NULL unless a solver is locating switches

    double newind, newl2, icall, irep, nrep, mixnum, mixest, a_0flg, mnow
    double nirec, ndrec, nindr, lirec, comact, npde_mode, rpti
    double* mixp
    double* mpast
    double* mnext

    # Set when a routine returns a status other than OK.
    int statement_index  # index among the statements of pk + des + error + mix, in that order
    int exit_level
    int exit_code

    void* callback_context  # opaque engine state for the callbacks below
    double (*draw_random)(KernelFrame* frame, int source) noexcept nogil  # `source` is 1-based
    void (*draw_etas)(KernelFrame* frame) noexcept nogil
    void (*draw_eps)(KernelFrame* frame) noexcept nogil
    void (*write_output)(
        KernelFrame* frame, int statement_index, const double* values, int count
    ) noexcept nogil

    # State of `is_cancelled`.
    int poll_countdown  # calls until the next poll; remains 0 after cancellation
    void* poll_context
    bint (*poll_cancellation)(void* poll_context) noexcept nogil


cdef inline bint is_cancelled(KernelFrame* frame) noexcept nogil:
    """Return True if the job is cancelled. Cheap; every potentially long loop must call it."""
    if frame.poll_countdown > 0:
        frame.poll_countdown -= 1
        return False
    return frame.poll_cancellation != NULL and frame.poll_cancellation(frame.poll_context)


ctypedef int (*KernelRoutine)(KernelFrame* frame) noexcept nogil  # returns a Status


# The entry points of a compiled model. A routine that the model does not define is NULL.
cdef struct Kernel:
    KernelRoutine pk
    # Called after `pk` to compute what is constant until the next event. For a linear system: `jacobian` as
    # duals, and `rates` at zero amounts. Otherwise: the duals at KernelLayout.switch_time_indices, and the
    # expressions hoisted out of `des`.
    KernelRoutine prepare
    KernelRoutine des       # writes all of `rates` from `amounts` and `time`
    KernelRoutine jacobian  # nonlinear systems: writes `jacobian` as plain values
    KernelRoutine enclose   # if the layout has switch sites: bounds the arguments in `switch_table`
    KernelRoutine error     # $ERROR or $PRED
    KernelRoutine mix
    # Writes `mu_values` from `theta` and `data` only, and stores no variable. Returns EXITED if they cannot
    # be computed.
    KernelRoutine mu_values
