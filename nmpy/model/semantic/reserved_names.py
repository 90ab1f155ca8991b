"""The predefined names of abbreviated code."""

import re

from nmpy.model.ir.nodes import SymbolKind

PARAMETER_KINDS = {"THETA": SymbolKind.THETA, "ETA": SymbolKind.ETA, "EPS": SymbolKind.EPS}
MATRIX_KINDS = {"OMEGA": SymbolKind.OMEGA, "SIGMA": SymbolKind.SIGMA}

PROTECTED_FUNCTIONS = {
    name: f"P{name}" for name in ("EXP", "LOG", "LOG10", "SQRT", "TAN", "ASIN", "ACOS", "ATAN")
}
_FORTRAN_FUNCTIONS = (*PROTECTED_FUNCTIONS, "SIN", "COS", "ABS", "INT", "MOD")
_NONMEM_FUNCTIONS = (*PROTECTED_FUNCTIONS.values(), "PHI", "GAMLN", "PDZ", "PZR", "PNP", "PHE", "PNG")

# Each spelling of a function, to its generic name.
FUNCTIONS = {name: name for name in (*_FORTRAN_FUNCTIONS, *_NONMEM_FUNCTIONS, "MIN", "MAX")}
FUNCTIONS |= {f"D{name}": name for name in _FORTRAN_FUNCTIONS}
FUNCTIONS |= {f"A{name}": name for name in ("LOG", "LOG10", "INT", "MOD")}
FUNCTIONS |= {f"{precision}{name}1": name for name in ("MIN", "MAX") for precision in "AD"}

_ALL_RECORDS = frozenset({"PK", "DES", "ERROR", "PRED", "MIX"})
_EVENT_RECORDS = _ALL_RECORDS - {"MIX"}
_PREDPP_RECORDS = _EVENT_RECORDS - {"PRED"}

# The variables that the engine supplies, and the code records that may read each.
ENGINE_INPUTS = dict.fromkeys(("ICALL", "IREP", "NREP", "NIREC", "NDREC", "NINDR"), _ALL_RECORDS)
ENGINE_INPUTS |= dict.fromkeys(("NEWIND", "NEWL2", "MIXNUM", "MIXEST", "MIXP", "LIREC"), _EVENT_RECORDS)
ENGINE_INPUTS |= dict.fromkeys(("COMACT", "NPDE_MODE"), _EVENT_RECORDS)
ENGINE_INPUTS |= dict.fromkeys(("TSTATE", "DOSTIM", "DOSREC", "MNOW", "MPAST", "MNEXT"), _PREDPP_RECORDS)
ENGINE_INPUTS |= {"A_0FLG": frozenset({"PK"}), "F": frozenset({"ERROR"}), "T": frozenset({"DES"})}
ENGINE_INPUTS |= {"RPTI": frozenset({"PRED"})}
ENGINE_INPUT_ARRAYS = frozenset({"MIXP", "DOSREC", "MPAST", "MNEXT"})

# The arrays that the engine reads, and the records that may assign to them.
ENGINE_OUTPUT_ARRAYS = {
    "DADT": frozenset({"DES"}),
    "A_0": frozenset({"PK"}),
    "A_U": frozenset({"PK"}),
    "MTIME": frozenset({"PK"}),
    "P": frozenset({"PK", "MIX"}),
    "CORRL2": _EVENT_RECORDS,
    "COM": _EVENT_RECORDS,
}
COMPARTMENT_ARRAYS = frozenset({"A", "DADT", "A_0", "A_U"})

# Flags that the code may read without assigning them; their default is 0.
ENGINE_FLAGS = frozenset({"F_FLAG", "MDVRES", "A_UFLG", "MTDIFF", "I_SS", "RPTO", "RPTON"})

# Setting one of these would change NONMEM's result.
UNSUPPORTED_FLAGS = frozenset(
    {"SKIP_", "CTLO", "CTUP", "ETASXI", "ISSMOD", "PRED_IGNORE_DATA", "IERPRDU", "IETAOL", "IEPSOL", "COMSAV"}
)
# NONMEM sets these in every model, so the code cannot use them as variables of its own.
UNSUPPORTED_INPUTS = re.compile(
    r"ISFINL|[NI]PROB|S[12](N?IT|NUM)|N(THES|ETAS|EPSS)_|NIND_7|INDR[12]|NWIND|IER[EC]|MSEC|MFIRST|IFIRSTEM"
    r"|C?DEN_|PR_(Y|CT)|PRED_IGNORE_DATA_TEST|ADDL_(ACTUAL|TIME|TIMEDIFF)"
)
# The code may set these, which only tune NONMEM or its messages, but cannot read NONMEM's values.
_TUNING_VARIABLES = frozenset(
    {"FIRSTEM", "NOFIRSTDERCODE", "I_REC", "DES_DER", "MITER", "METH", "MXSTEP", "ITASK_", "STOP_TIME"}
    | {"MUFIRSTREC", "OBJQUICK", "BAYES_EXTRA_REQUEST", "NETEXT", "ETEXT", "IERPRD"}
)

_UNAVAILABLE_NAMES = re.compile(
    r"NVNT|NETAS|IREV|IRGG|IDEF[AD]?|INDXS|EVTREC|DATREC|TEMPLT|PASSRC|DATA|OBJECT|OBJI_?|CNTID|IIDX"
    r"|GG?|HH?|MIXPT|IERSQ|I(WRS|PRD|RS)_"
    r"|(THETA|OMEGA|SIGMA)FR?|SE(THETR?|OMEG|SIGM)|(TH|OM|SG)SIMPR?|[A-Z]*(PRED|RES)I?_|NPDE?_"
    r"|E?(FIRST|LAST)(REC|OBS|DOS)|IRECIDX|ITER_REPORT|BAYES_EXTRA|EST_METHOD"
)
_DELAY = re.compile(r"A[DP]_[0-9]+_[0-9]+")
_USER_FUNCTION = re.compile(r"(FUNC|VECTR)[A-Z]{1,3}")


def describe_unsupported_name(name: str) -> str:
    """Return a noun phrase for an undefined `name` that NONMEM predefines, else an empty string."""
    if (
        name in UNSUPPORTED_FLAGS | _TUNING_VARIABLES
        or UNSUPPORTED_INPUTS.fullmatch(name)
        or _UNAVAILABLE_NAMES.fullmatch(name)
    ):
        return f"the reserved variable {name}"
    if _DELAY.fullmatch(name):
        return f"the delayed amount {name}"
    return f"{name}, which belongs to a user's Fortran function," if _USER_FUNCTION.fullmatch(name) else ""
