"""The records of a control stream and their options. docs/compatibility.md is generated from these tables.

An ambiguous abbreviation resolves to the first matching entry, so older names are listed first.
"""

from dataclasses import replace

from nmpy.control.options import OptionSpec, OptionValueKind, SupportLevel


def declare_supported(
    names: str, value_kind: OptionValueKind = OptionValueKind.NONE
) -> tuple[OptionSpec, ...]:
    """Declare one supported option per word of `names`. In a word, aliases follow slashes."""
    return _declare_options(names, value_kind, SupportLevel.SUPPORTED)


def declare_accepted(
    names: str, value_kind: OptionValueKind = OptionValueKind.NONE, note: str = ""
) -> tuple[OptionSpec, ...]:
    """Declare options that are parsed and ignored. `note` states why they cannot change a result."""
    return _declare_options(names, value_kind, SupportLevel.ACCEPTED, note)


def declare_recorded(names: str, note: str) -> tuple[OptionSpec, ...]:
    """Declare accepted options that the model stores, because the names of resume files depend on them."""
    return tuple(replace(option, is_recorded=True) for option in declare_accepted(names, note=note))


def declare_refused(
    names: str, value_kind: OptionValueKind = OptionValueKind.NONE, note: str = ""
) -> tuple[OptionSpec, ...]:
    """Declare unsupported options, whose use is an error. `note` is the error's hint."""
    return _declare_options(names, value_kind, SupportLevel.REFUSED, note)


def declare_refused_unless_zero(names: str, note: str = "") -> tuple[OptionSpec, ...]:
    """Declare numeric options that are unsupported for any value but 0."""
    return _declare_options(names, OptionValueKind.NUMBER, SupportLevel.REFUSED, note, no_op_values=(0,))


def declare_switches(names: str) -> tuple[OptionSpec, ...]:
    """Declare supported options whose value is 0 or 1."""
    return tuple(OptionSpec(name, OptionValueKind.INTEGER, limits=(0, 1)) for name in names.split())


def _declare_options(
    names: str,
    value_kind: OptionValueKind,
    support: SupportLevel,
    note: str = "",
    no_op_values: tuple[float, ...] = (),
) -> tuple[OptionSpec, ...]:
    spellings = (word.split("/") for word in names.split())
    return tuple(
        OptionSpec(name, value_kind, tuple(aliases), support, note, no_op_values=no_op_values)
        for name, *aliases in spellings
    )


_THREADS_NOTE = "Use --threads."
_PRECISION_NOTE = "They tune NONMEM's finite differences and sums; nmpy controls its own precision."
_DESIGN_NOTE = "It serves only $DESIGN."
_CLOCKSEED = declare_refused_unless_zero("CLOCKSEED", "Give a seed, so that the run can be repeated.")

RECORDS = (
    *declare_supported("PROBLEM INPUT/INPT DATA/INFILE SUBROUTINES/SUBS MODEL TOL ABBREVIATED"),
    *declare_supported("PK DES ERROR/ERRORS PRED MIX/MIXTURE"),
    *declare_supported("THETA/THETAS/THTA OMEGA/OMEGAS SIGMA/SIGMAS MSFI ETAS PHIS"),
    *declare_supported("PRIOR THETAP THETAPV OMEGAP OMEGAPD SIGMAP SIGMAPD"),
    *declare_supported("SIMULATION/SIMULATE/SIML ESTIMATION/ESTIMATE/ESTM COVARIANCE/COVR"),
    *declare_supported("TABLE/TABLES SCATTERPLOT/SCATTERPLOTS/SCATTERS/SCATTERGRAMS DEFAULT/DEFAULTS"),
    *declare_accepted("SIZES", note="Memory is allocated as needed."),
    *declare_accepted("CONTR", note="$MIX may read any data item."),
    *declare_supported("ANNEAL"),
    *declare_accepted("WARNINGS", note="It only limits NM-TRAN's messages."),
    *declare_supported("FORMAT"),
    *declare_refused("INFN", note="An empty one is accepted."),
    *declare_refused("AES AESINITIAL", note="Equilibrium compartments are not built."),
    *declare_refused(
        "BIND CHAIN DESIGN/OPTDESIGN INDEX/INDEXES/INDXS LEVEL NONPARAMETRIC OMIT RCOV RCOVI SUPER"
    ),
    *declare_refused("THETAI/THI THETAR/THR", note="Transform the THETAs in the code."),
    *declare_refused(
        "OLKJDF OVARF SLKJDF SVARF TTDF", note="Only normal and inverse Wishart priors are built."
    ),
)

_FDATA_NOTE = "They concern only NM-TRAN's intermediate copy of the data."
DATA = (
    *declare_supported("IGNORE ACCEPT NULL RECORDS/NRECORDS/RECS/NRECS TRANSLATE", OptionValueKind.TERM),
    *declare_supported("REWIND NOREWIND CHECKOUT/CHECKDATA BLANKOK"),
    OptionSpec("LAST20", OptionValueKind.INTEGER, limits=(-1, 99)),
    OptionSpec("MISDAT", OptionValueKind.NUMBER),
    OptionSpec("REPL", OptionValueKind.INTEGER, limits=(1, 1_000_000)),
    *declare_accepted("WIDE NOWIDE NOFDATACSV", note=_FDATA_NOTE),
    *declare_accepted("LRECL", OptionValueKind.INTEGER, _FDATA_NOTE),
    *declare_refused("NOOPEN PRED_IGNORE_DATA"),
)

_INITIAL_SEARCH_NOTE = (
    "They control the search for an omitted initial estimate, for which nmpy takes the midpoint."
)
THETA = (
    *declare_supported("FIXED NAMES"),
    *declare_accepted("UNINT", note=_DESIGN_NOTE),
    *declare_accepted("ABORT NOABORT NOABORTFIRST", note=_INITIAL_SEARCH_NOTE),
    *declare_accepted(
        "NUMBERPOINTS/NUMBERPTS/NUMPOINTS/NUMPTS", OptionValueKind.INTEGER, _INITIAL_SEARCH_NOTE
    ),
)

VARIANCE = (
    *declare_supported(
        "FIXED BLOCK DIAGONAL SAME VARIANCE STANDARD/SD COVARIANCE CORRELATION/CORRELATON CHOLESKY"
    ),
    *declare_supported("VALUES NAMES SCALE"),
    *declare_accepted("UNINT", note=_DESIGN_NOTE),
)

PRIOR = (
    *declare_supported("NWPRI"),
    *declare_supported("NTHETA NETA NEPS NTHP NETP NEPP", OptionValueKind.INTEGER),
    OptionSpec("PLEV", OptionValueKind.NUMBER),
    *declare_accepted("DISPLAY", OptionValueKind.OPTIONAL, "It only prints a trace of the calls."),
    *declare_accepted(
        "ICMAX", OptionValueKind.NUMBER, "It only limits the attempts at a draw within the bounds."
    ),
    *declare_accepted("NSAM", OptionValueKind.NUMBER, "It serves only ITYP and ISS."),
    *declare_accepted("CNT", OptionValueKind.NUMBER, "It is an output of the routine."),
    *declare_refused("TNPRI", note="Use NWPRI."),
    OptionSpec("NPEXP", OptionValueKind.NUMBER, support=SupportLevel.REFUSED, no_op_values=(0, 1)),
    *declare_refused_unless_zero("ITYP ISS IFND MODE IVAR"),
)

ETAS = (
    OptionSpec("FILE", OptionValueKind.TEXT),
    OptionSpec("TBLN", OptionValueKind.INTEGER, limits=(1, 10**9)),
    *declare_accepted("FORMAT/DELIM", OptionValueKind.TEXT, "The file is read with any delimiter."),
)

MSFI = (
    OptionSpec("NPOPETAS", OptionValueKind.OPTIONAL, ("POPETAS",)),
    *declare_accepted(
        "NORESCALE RESCALE NEW", note="A search always restarts from the file's final estimates."
    ),
    *declare_accepted("MSFTEST NOMSFTEST", note="The file is always checked against the model."),
    *declare_accepted(
        "VERSION", OptionValueKind.OPTIONAL, "It names a layout of NONMEM's binary file, which is not read."
    ),
    *declare_refused("ONLYREAD", note="It serves TNPRI. Use NWPRI."),
)

RANDOM_SOURCE = (*declare_supported("NORMAL UNIFORM NEW"), *declare_refused("NONPARAMETRIC"))

SIMULATION = (
    OptionSpec(
        "SUBPROBLEMS",
        OptionValueKind.INTEGER,
        ("SUBPROBS", "NSUBPROBLEMS", "NSUBPROBS"),
        limits=(0, 2**31 - 1),
    ),
    *declare_supported("ONLYSIMULATION PREDICTION NOPREDICTION REWIND NOREWIND OMITTED"),
    OptionSpec("TRUE", OptionValueKind.TEXT, choices=declare_supported("INITIAL FINAL PRIOR")),
    OptionSpec("SOURCE_EPS", OptionValueKind.INTEGER, limits=(1, 100)),
    OptionSpec(
        "RANMETHOD",
        OptionValueKind.TEXT,
        note="Only 4, the default, is built; the other generators are refused.",
    ),
    *declare_accepted(
        "REQUESTFIRST REQUESTSECOND", note="Derivatives are computed where a table needs them."
    ),
    *declare_accepted("SUPRESET NOSUPRESET REPLACE NOREPLACE", note="They serve only $SUPER and BOOTSTRAP."),
    *declare_accepted("PARAFILE", OptionValueKind.TEXT, _THREADS_NOTE),
    *declare_refused_unless_zero("BOOTSTRAP TTDF"),
    *declare_refused("STRAT STRATF", OptionValueKind.TEXT),
    *_CLOCKSEED,
)

DEFAULT = (OptionSpec("NOSUB", OptionValueKind.INTEGER, limits=(-1, 1)),)

FORMAT = (
    OptionSpec(
        "FMTN", OptionValueKind.INTEGER, limits=(-23, 23), note="A negative value, for G format, is refused."
    ),
)

_METHODS = (
    *declare_supported("ZERO/0/FO CONDITIONAL/1/FOCE ITS IMP IMPMAP DIRECT SAEM"),
    *declare_refused("HYBRID BAYES NUTS CHAIN"),
)

EM = (
    *declare_supported("NITER/NSAMPLE NBURN", OptionValueKind.INTEGER),
    OptionSpec("ISAMPLE", OptionValueKind.INTEGER, limits=(1, 10**7)),
    OptionSpec("ISAMPEND", OptionValueKind.INTEGER, limits=(0, 10**7)),
    *declare_supported(
        "CITER/CNSAMP CINTERVAL DF MAPITER ISAMPLE_M1 ISAMPLE_M2 ISAMPLE_M3", OptionValueKind.INTEGER
    ),
    *declare_supported("ISAMPLE_M1A ISAMPLE_M1B", OptionValueKind.INTEGER),
    *declare_supported("STDOBJ CALPHA IACCEPT GRDQ", OptionValueKind.NUMBER),
    OptionSpec("EONLY", OptionValueKind.INTEGER, limits=(0, 1)),
    OptionSpec(
        "CTYPE",
        OptionValueKind.INTEGER,
        limits=(0, 4),
        note="FO, FOCE and Laplace keep their own convergence test.",
    ),
    OptionSpec("AUTO", OptionValueKind.INTEGER, limits=(0, 3)),
    OptionSpec("CONSTRAIN", OptionValueKind.INTEGER, limits=(0, 7)),
    OptionSpec("MAPINTER", OptionValueKind.INTEGER, limits=(-100, 10**9)),
    OptionSpec("SEED", OptionValueKind.INTEGER, limits=(-(2**31), 2**31 - 1)),
    OptionSpec("RANMETHOD", OptionValueKind.TEXT),
    *declare_switches("PHITYPE"),
)

ESTIMATION = (
    OptionSpec("METHOD", OptionValueKind.TEXT, choices=_METHODS),
    OptionSpec("MAXEVALS", OptionValueKind.INTEGER, ("MAXEVALUATIONS",), limits=(-1, 10**15)),
    OptionSpec("SIGDIGITS", OptionValueKind.INTEGER, ("NSIGDIGITS",), limits=(1, 15)),
    OptionSpec("PRINT", OptionValueKind.INTEGER),
    *declare_supported(
        "INTERACTION NOINTERACTION LAPLACIAN/LAPLACEAN NOLAPLACIAN/NOLAPLACEAN POSTHOC NOPOSTHOC"
    ),
    *declare_supported("PREDICTION LIKELIHOOD -2LOGLIKELIHOOD/-2LLIKELIHOOD"),
    *declare_recorded("NUMERICAL NONUMERICAL", "They choose how the same second derivatives are computed."),
    *declare_recorded("ABORT NOABORT NOHABORT", "The search always steps back from where the model fails."),
    *declare_supported("OMITTED LNTWOPI"),
    *declare_supported("THETABOUNDTEST/TBOUNDTEST/TBT NOTHETABOUNDTEST/NOTBOUNDTEST/NOTBT"),
    *declare_supported("OMEGABOUNDTEST/OBOUNDTEST/OBT NOOMEGABOUNDTEST/NOOBOUNDTEST/NOOBT"),
    *declare_supported("SIGMABOUNDTEST/SBOUNDTEST/SBT NOSIGMABOUNDTEST/NOSBOUNDTEST/NOSBT"),
    *declare_supported("MSFO FILE FORMAT/DELIM ORDER", OptionValueKind.TEXT),
    OptionSpec("MCETA", OptionValueKind.INTEGER, limits=(0, 10**6)),
    OptionSpec("SADDLE_RESET", OptionValueKind.INTEGER, limits=(0, 1000)),
    OptionSpec("FNLETA", OptionValueKind.INTEGER, limits=(0, 3)),
    OptionSpec("ATOL", OptionValueKind.INTEGER, limits=(0, 99), note="It can only tighten the tolerance."),
    *declare_switches("ETASTYPE NOPRIOR NOCOV NOTITLE NOLABEL"),
    *EM,
    *declare_switches("EVALSHRINK"),
    *declare_accepted("SLOW", OptionValueKind.OPTIONAL, _PRECISION_NOTE),
    *declare_accepted("NOSLOW FAST SORT NOSORT", note=_PRECISION_NOTE),
    *declare_accepted("REPEAT NOREPEAT", note="Convergence is always confirmed with a fresh Hessian."),
    *declare_accepted("NOREPEAT1 NOREPEAT2 NOCENTERING NOFO NOETABARCHECK", note="They are the defaults."),
    *declare_accepted("SIGL SIGLO NONINFETA KNUTHSUMOFF", OptionValueKind.NUMBER, _PRECISION_NOTE),
    *declare_accepted(
        "OPTMAP", OptionValueKind.NUMBER, "It chooses the algorithm that finds the same conditional modes."
    ),
    *declare_accepted("SADDLE_HESS", OptionValueKind.NUMBER, "`SADDLE_RESET` always uses the S matrix."),
    *DEFAULT,
    *declare_accepted(
        "IACCEPTL ISCALE_MIN ISCALE_MAX IKAPPA MAPCOV MAPITERS",
        OptionValueKind.NUMBER,
        "They tune only the proposals, not the distribution that is sampled.",
    ),
    *declare_accepted(
        "DERCONT",
        OptionValueKind.NUMBER,
        "Each difference reuses the solver's steps and is too short to span a jump.",
    ),
    *declare_accepted(
        "MUM GRD",
        OptionValueKind.TEXT,
        "They choose how a THETA is updated, not the estimate that it converges to.",
    ),
    *declare_accepted("PARAFPRINT", OptionValueKind.NUMBER, _THREADS_NOTE),
    *declare_accepted("PARAFILE FPARAFILE", OptionValueKind.TEXT, _THREADS_NOTE),
    *declare_accepted(
        "BAYES_PHI_STORE BIONLY DFS KAPPA LEVCENTER LEVWT MADAPT MASSRESET NUTS_BASE NUTS_DELTA NUTS_EPARAM"
        " NUTS_GAMMA NUTS_INIT NUTS_MASS NUTS_MAXDEPTH NUTS_OPARAM NUTS_REG/NUTSREG NUTS_SPARAM"
        " NUTS_STEPINTER NUTS_STEPITER NUTS_TERM NUTS_TEST NUTS_TRANSFORM OACCEPT OLKJDF OSAMPLE_M1"
        " OSAMPLE_M2 OSAMPLE_M3 OVARF PACCEPT PKAPPA PSAMPLE_M1 PSAMPLE_M2 PSAMPLE_M3 PSCALE_MIN PSCALE_MAX"
        " SELECT SLKJDF SVARF TBLN THIN TTDF",
        OptionValueKind.TEXT,
        "They serve only methods and records that are refused.",
    ),
    *declare_refused("CENTERING FO STIELTJES REPEAT1 REPEAT2 ETABARCHECK OLNTWOPI PRIORC"),
    *declare_refused("ZERO GRID", OptionValueKind.TERM),
    OptionSpec(
        "ETADER",
        OptionValueKind.NUMBER,
        support=SupportLevel.REFUSED,
        note="Use LAPLACIAN.",
        no_op_values=(0, 1, 2),
    ),
    *declare_refused_unless_zero("BOOTDATA ETASAMPLES NUMDER TPU WISHTYPE"),
    *_CLOCKSEED,
)

_PRECONDITIONING_NOTE = "R is always computed along preconditioned directions."
COVARIANCE = (
    OptionSpec("MATRIX", OptionValueKind.TEXT, choices=declare_supported("R S RSR")),
    OptionSpec("PRINT", OptionValueKind.TEXT),
    *declare_supported("FORMAT/DELIM", OptionValueKind.TEXT),
    *declare_supported("CONDITIONAL UNCONDITIONAL COMPRESS NOFCOV OMITTED"),
    *declare_accepted(
        "SPECIAL", note="With single-subject data, S always comes from each record's gradient."
    ),
    *declare_accepted("SLOW", OptionValueKind.OPTIONAL, _PRECISION_NOTE),
    *declare_accepted("NOSLOW FAST", note=_PRECISION_NOTE),
    *declare_accepted("RESUME", note="The step is computed again in full."),
    *(
        OptionSpec(
            name,
            OptionValueKind.INTEGER,
            limits=(0, 99),
            note="They can only tighten the tolerance, for all steps.",
        )
        for name in ("TOL", "ATOL")
    ),
    *declare_accepted("SIGL SIGLO KNUTHSUMOFF", OptionValueKind.NUMBER, _PRECISION_NOTE),
    *declare_switches("THBND"),
    OptionSpec(
        "CHOLROFF",
        OptionValueKind.NUMBER,
        support=SupportLevel.REFUSED,
        note="Use POSDEF=3.",
        no_op_values=(0, 1),
    ),
    *declare_accepted("PRECOND PFCOND PRETYPE", OptionValueKind.NUMBER, _PRECONDITIONING_NOTE),
    *declare_accepted("PRECONDS", OptionValueKind.TEXT, _PRECONDITIONING_NOTE),
    *declare_accepted("PARAFILE PARAFPRINT", OptionValueKind.TEXT, _THREADS_NOTE),
    *declare_refused("SIRSAMPLE", OptionValueKind.TEXT),
    *declare_accepted(
        "SIRNITER SIRCENTER SIRDF SIRPRINT SIRTHBND SIRMINWT SIRMAXWT SIR_CAPCORR SIRSEED SIRCLOCKSEED"
        " SIRPARAFILE SIRPARAFPRINT IACCEPT IACCEPTL RANMETHOD FILE",
        OptionValueKind.TEXT,
        "They serve only SIRSAMPLE.",
    ),
    *declare_refused_unless_zero("FPOSDEF"),
    OptionSpec(
        "POSDEF", OptionValueKind.TEXT, choices=(*declare_supported("-1 0 3"), *declare_refused("1 2"))
    ),
)

TABLE = (
    *declare_supported("BY EXCLUDE_BY PRINT NOPRINT APPEND NOAPPEND FORWARD NOFORWARD"),
    *declare_supported("HEADER NOHEADER ONEHEADER ONEHEADERALL/ONEHEADERPERFILE NOTITLE NOLABEL"),
    *declare_supported(
        "FIRSTONLY/FIRSTRECORDONLY/FIRSTRECONLY LASTONLY/LASTRECORDONLY/LASTRECONLY FIRSTLASTONLY"
    ),
    *declare_supported("CONDITIONAL UNCONDITIONAL OMITTED WRESCHOL"),
    *declare_supported("FILE FORMAT LFORMAT RFORMAT IDFORMAT", OptionValueKind.TEXT),
    OptionSpec(
        "RANMETHOD", OptionValueKind.TEXT, note="S gives Sobol points. The random numbers are never NONMEM's."
    ),
    OptionSpec("ESAMPLE", OptionValueKind.INTEGER, limits=(2, 10**6)),
    OptionSpec("SEED", OptionValueKind.INTEGER),
    *declare_switches("NPDTYPE"),
    *DEFAULT,
    *declare_accepted("PARAFILE", OptionValueKind.TEXT, _THREADS_NOTE),
    *declare_refused("FIXEDETAS", OptionValueKind.TERM),
    *declare_refused_unless_zero("VARCALC INTERPTYPE"),
    *_CLOCKSEED,
)

SCATTERPLOT = (
    *declare_supported("VS/* BY UNIT ORD0/ORDZERO NOORD0/NOORDZERO"),
    *declare_supported("ABS0/ABSZERO/AB0/ABZERO NOABS0/NOABSZERO/NOAB0/NOABZERO"),
    *declare_supported("FIRSTONLY/FIRSTRECORDONLY/FIRSTRECONLY OBSONLY CONDITIONAL UNCONDITIONAL OMITTED"),
    *(OptionSpec(name, OptionValueKind.INTEGER, limits=(1, 10**9)) for name in ("FROM", "TO")),
    *DEFAULT,
)
