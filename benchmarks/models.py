"""Models for generated studies: the records from $SUBROUTINES to $SIGMA."""

_PROPORTIONAL = "$ERROR\nIPRED=F\nY=F+F*EPS(1)\n$SIGMA 0.02\n"


def _format_lognormal_pk(eta_count: int, **typical_values: float) -> str:
    """Return initial estimates and the start of $PK. The first `eta_count` parameters have an ETA."""
    lines = [
        f"{name}=THETA({number})" + (f"*EXP(ETA({number}))" if number <= eta_count else "")
        for number, name in enumerate(typical_values, 1)
    ]
    thetas = " ".join(f"(0,{value})" for value in typical_values.values())
    return f"$THETA {thetas}\n$OMEGA {'0.1 ' * eta_count}\n$PK\n" + "\n".join(lines) + "\n"


def _format_model_record(count: int, observed_compartment: int) -> str:
    names = (
        f"COMP=(C{number}{',DEFOBS' if number == observed_compartment else ''})"
        for number in range(1, count + 1)
    )
    return "$MODEL " + "\n".join(names) + "\n"


_ORAL_PK = "$SUBROUTINES ADVAN2 TRANS2\n" + _format_lognormal_pk(3, CL=4, V=40, KA=1.2) + "S2=V\n"
ORAL = _ORAL_PK + _PROPORTIONAL

THREE_COMPARTMENTS = (
    "$SUBROUTINES ADVAN11 TRANS4\n"
    + _format_lognormal_pk(4, CL=4, V1=10, Q2=15, V2=25, Q3=2, V3=60)
    + f"S1=V1\n{_PROPORTIONAL}"
)

# Equal rate constants require the matrix exponential solver.
TRANSIT = (
    f"$SUBROUTINES ADVAN5\n{_format_model_record(6, 6)}{_format_lognormal_pk(3, CL=4, V=40, KTR=3)}"
    + "".join(f"K{number}{number + 1}=KTR\n" for number in range(1, 6))
    + f"K60=CL/V\nS6=V\n{_PROPORTIONAL}"
)

SATURABLE = f"""$SUBROUTINES ADVAN13 TOL=6
{_format_model_record(2, 2)}{_format_lognormal_pk(3, VM=14, V=40, KA=1.2, KM=2)}S2=V
$DES
DADT(1)=-KA*A(1)
DADT(2)=KA*A(1)-VM*A(2)/(KM*V+A(2))
{_PROPORTIONAL}"""

# Binding to a target is a thousand times as fast as elimination.
STIFF = f"""$SUBROUTINES ADVAN13 TOL=6
{_format_model_record(3, 1)}{_format_lognormal_pk(3, CL=2, V=40, R0=30, KINT=0.2)}S1=V
A_0(2)=R0
$DES
BINDING=10*A(1)*A(2)-100*A(3)
DADT(1)=-CL/V*A(1)-BINDING
DADT(2)=0.1*(R0-A(2))-BINDING
DADT(3)=BINDING-KINT*A(3)
{_PROPORTIONAL}"""

OCCASIONS = f"""{_ORAL_PK}IOV=ETA(4)
IF (OCC.EQ.2) IOV=ETA(5)
IF (OCC.EQ.3) IOV=ETA(6)
IF (OCC.EQ.4) IOV=ETA(7)
CL=CL*EXP(IOV)
$OMEGA BLOCK(1) 0.04
$OMEGA BLOCK(1) SAME(3)
{_PROPORTIONAL}"""

MIXTURE = f"""{_ORAL_PK}IF (MIXNUM.EQ.1) CL=CL*THETA(4)
$MIX
NSPOP=2
P(1)=THETA(5)
P(2)=1-THETA(5)
$THETA (0,0.3) (0,0.3,1)
{_PROPORTIONAL}"""


def make_covariate_model(effect_count: int) -> str:
    """Each effect on CL or V is a cosine of WT with its own frequency, so that all are identifiable."""
    terms = (
        f"{name}={name}*EXP(THETA({number + 4})*COS({number // 2 + 1}*(WT-50)/16))\n"
        for number, name in enumerate(("CL", "V") * (effect_count // 2))
    )
    return f"{_ORAL_PK}{''.join(terms)}S2=V\n$THETA {'0.05 ' * effect_count}\n{_PROPORTIONAL}"


def make_full_block_model(size: int) -> str:
    """Each of the `size` ETAs scales one cosine of TIME."""
    terms = (f"F=F+(THETA({n})+ETA({n}))*COS({n - 1}*TIME/7.64)\n" for n in range(1, size + 1))
    rows = ("0.02 " * row + "0.1\n" for row in range(size))
    return (
        f"$PRED\nF=0\n{''.join(terms)}IPRED=EXP(F/4)\nY=IPRED+IPRED*EPS(1)\n"
        f"$THETA {'1 ' * size}\n$OMEGA BLOCK({size})\n{''.join(rows)}$SIGMA 0.001\n"
    )


def make_chain_model(compartment_count: int, eta_count: int) -> str:
    """Saturable flows from each compartment to the next, in ten lines of code for each."""
    parameters, flows, rates = [], [], []
    for n in range(1, compartment_count + 1):
        eta = (n - 1) % eta_count + 1
        parameters += [
            f"TV{n}=THETA({eta})*(WT/70)**0.75",
            f"IF (OCC.GT.{n % 4}) TV{n}=TV{n}*1.1",
            f"VM{n}=TV{n}*EXP(ETA({eta}))",
            f"VOL{n}=THETA({eta_count + 1})*WT/{70 + n}",
            f"KM{n}=THETA({eta_count + 2})*SQRT(VOL{n})",
            f"LOSS{n}=0.001*VM{n}/VOL{n}",
        ]
        flows += [f"CON{n}=A({n})/VOL{n}", f"SAT{n}=CON{n}/(KM{n}+CON{n})", f"OUT{n}=VM{n}*SAT{n}"]
        rates.append(f"DADT({n})={f'OUT{n - 1}' if n > 1 else ''}-OUT{n}-LOSS{n}*A({n})")
    code = "\n".join(["$PK", *parameters, "$DES", *flows, *rates])
    return (
        f"$SUBROUTINES ADVAN13 TOL=6\n{_format_model_record(compartment_count, 1)}{code}\n"
        f"$THETA {'(0,20) ' * eta_count} (0,10) (0,5)\n$OMEGA {'0.1 ' * eta_count}\n{_PROPORTIONAL}"
    )
