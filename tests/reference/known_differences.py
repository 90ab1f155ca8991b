"""The real NONMEM runs that nmpy does not reproduce, each with the evidence for its cause."""

KNOWN_DIFFERENCES = {
    "core/ferx-dose-cmt-advan11-inf-cmt3": """NONMEM's ADVAN11 is inexact here: its PRED is 1.566883e-3 where
        nmpy and SciPy's matrix exponential give 1.566900e-3.""",
    "ode/ddmore-sultiame-nonlinear-pk": """NONMEM ran with TOL=3, SIGL=3 and NSIG=1, and stopped at -43.5.
        nmpy reaches -49.55, and its objective is the same at TOL=11.""",
    "likelihood/ddmore-sld-suv-os-gist": """The OFV is 136.14 against 136.54, with no search. The probable
        cause: NM-TRAN warns there (warning 25) that the model has more ETAs than LVR2, its limit for the
        second derivatives of Laplace's method. The run has no .phi file or table to tell more.""",
    "likelihood/nm-ad3tr4-loq6": """Both searches run into subject 41's nearly singular Hessian, whose
        logarithm rounding decides. nmpy stops there and names the subject.""",
    "simulation/xpose-sim": """In NONMEM, SIMEPS on a record without an observation overwrites the first
        observation's deviate, which loses the correlation that CORRL2 asks for. That rule gives all 180 of
        its values to 5e-5. nmpy keeps the correlation, and says so.""",
    "simulation/nmtests-1001-3": """For a steady-state dose whose lag exceeds its interval, NONMEM tables
        negative concentrations. nmpy gives the true steady state.""",
    "advanced/ddmore-pk-rats": """The system is unstable at the initial estimates, where NONMEM integrates it
        with TOL=3. The final OFVs are 2034.59 and NONMEM's 2034.73.""",
    "em/nmsim-mod-lorlatinib-estimate": """NONMEM's SAEM stopped short: one residual SD is 0.0027 where nmpy
        finds 0.00029, with a sampled OFV that is lower by 1,490.""",
}

# Faults of nmpy, and differences whose cause is not established. Remove each case when it passes.
EXPECTED_FAILURES = {
    "core/nonlinear-analysis1": "Seven subjects have several ETA modes, and NONMEM starts in other ones.",
    "core/qptools-run106": "The covariance step gives no standard errors.",
    "em/nm-anneal": "The OFV agrees, but THETA3 is 1.24 against 1.02.",
    "em/nmsim-xgxr043": "SAEM ends 611 above NONMEM's.",
    "likelihood/ferx-npde-block-sigma-b": "NPD differs.",
    "likelihood/nm-ad3tr4-loq1": "The search stops at a subject's singular Hessian.",
    "simulation/integrative-run06": "The rows agree, but NONMEM 7.6.0 writes one header for all subproblems.",
    "ode/pmxploit-tmdd-djebli-al": "The search stalls 105 above NONMEM's.",
}
