"""The model specification file of MSFO and $MSFI: nmpy's own JSON, which docs/running.md describes."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nmpy.common.arrays import Array
from nmpy.common.errors import Diagnostic, InputError, Position
from nmpy.data.dataset import Dataset
from nmpy.model.parameters import Theta, VarianceBlock
from nmpy.model.problem import Problem
from nmpy.model.steps import Estimation
from nmpy.results.estimation import IndividualEstimates
from nmpy.results.parameters import Estimates

FORMAT, VERSION = "nmpy model specification", 1


@dataclass(frozen=True)
class ModelSpecification:
    """A problem's parameter declarations and the final estimates of one estimation step."""

    thetas: tuple[Theta, ...]
    omegas: tuple[VarianceBlock, ...]
    sigmas: tuple[VarianceBlock, ...]
    final: Estimates
    ids: Array | None = None
    etas: Array | None = None  # subjects by ETAs, as in the tables; None if the file has none
    max_evaluations: int | None = None  # the MAXEVALS of the step that wrote the file, if it had one

    @classmethod
    def build_from_problem(
        cls,
        problem: Problem,
        final: Estimates,
        individuals: IndividualEstimates | None = None,
        step: Estimation | None = None,
    ) -> "ModelSpecification":
        """Combine the declarations of `problem` with the results of an estimation step."""
        limit = step.max_evaluations if step and not step.keeps_etas else None
        specification = cls(problem.thetas, problem.omegas, problem.sigmas, final, max_evaluations=limit)
        if individuals is None:
            return specification
        etas = individuals.etas if individuals.modes is None else individuals.modes
        return replace(specification, ids=individuals.ids, etas=etas)

    def get_etas(self, problem: Problem, data: Dataset) -> Array | None:
        """Return the stored ETAs under FNLETA=2, else None. Raises InputError if they do not match."""
        if not (problem.estimations and (step := problem.estimations[0]).keeps_etas):
            return None
        if self.ids is None or self.etas is None:
            cause = "FNLETA=2 needs the ETAs of the $MSFI file, and nmpy finds none in it"
            hint = "Add $ETAS FILE= with the .phi file of the run that wrote it."
            raise InputError(Diagnostic(cause, step.position, hint))
        if not np.array_equal(self.ids, data.get_column("ID")[data.starts[:-1]]):
            cause = "FNLETA=2 needs the same IDs, in the same order, as the run that wrote the $MSFI file"
            hint = "$ETAS FILE= with that run's .phi file matches subjects by ID."
            raise InputError(Diagnostic(cause, step.position, hint))
        return self.etas


def format_specification(specification: ModelSpecification) -> str:
    """Return `specification` as JSON, in full precision."""
    final = specification.final
    content = {
        "format": FORMAT,
        "version": VERSION,
        "thetas": [_serialize_theta(theta) for theta in specification.thetas],
        "omegas": [_serialize_block(block) for block in specification.omegas],
        "sigmas": [_serialize_block(block) for block in specification.sigmas],
        "final": {
            "theta": final.theta.tolist(),
            "omega": final.omega.tolist(),
            "sigma": final.sigma.tolist(),
        },
    }
    if specification.ids is not None and specification.etas is not None:
        content["individuals"] = {"ids": specification.ids.tolist(), "etas": specification.etas.tolist()}
    if specification.max_evaluations is not None:
        content["max_evaluations"] = specification.max_evaluations
    return json.dumps(content, indent=1) + "\n"


def read_specification(path: Path) -> ModelSpecification | None:
    """Read `path`. Returns None if nmpy did not write it; raises InputError if it is corrupt."""
    raw_bytes, position = path.read_bytes(), Position(str(path))
    if FORMAT.encode() not in raw_bytes:
        return None
    try:
        content = json.loads(raw_bytes)
        if (version := content["version"]) != VERSION:
            raise InputError(Diagnostic(f"this file has version {version}; nmpy reads {VERSION}", position))
        final = content["final"]
        specification = ModelSpecification(
            tuple(map(_parse_theta, content["thetas"])),
            _parse_blocks(content["omegas"]),
            _parse_blocks(content["sigmas"]),
            Estimates(
                _parse_finite_array(final["theta"]),
                _parse_square_matrix(final["omega"]),
                _parse_square_matrix(final["sigma"]),
            ),
            max_evaluations=int(content["max_evaluations"]) if "max_evaluations" in content else None,
        )
        if "individuals" not in content:
            return specification
        ids, etas = (_parse_finite_array(content["individuals"][key]) for key in ("ids", "etas"))
        return replace(specification, ids=ids, etas=etas.reshape(len(ids), len(specification.final.omega)))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(Diagnostic(f"this model specification file is corrupt: {error}", position)) from None


def _serialize_theta(theta: Theta) -> dict[str, object]:
    lower, upper = (bound if math.isfinite(bound) else None for bound in (theta.lower, theta.upper))
    return {
        "initial": theta.initial,
        "lower": lower,
        "upper": upper,
        "fixed": theta.fixed,
        "label": theta.label,
    }


def _parse_theta(entry: dict[str, Any]) -> Theta:
    lower = -math.inf if entry["lower"] is None else float(entry["lower"])
    upper = math.inf if entry["upper"] is None else float(entry["upper"])
    return Theta(float(entry["initial"]), lower, upper, bool(entry["fixed"]), str(entry["label"]))


def _serialize_block(block: VarianceBlock) -> dict[str, object]:
    return {"initial": block.initial, "fixed": block.fixed, "same": block.same, "labels": block.labels}


def _parse_blocks(entries: list[dict[str, Any]]) -> tuple[VarianceBlock, ...]:
    blocks: list[VarianceBlock] = []
    for entry in entries:
        start = blocks[-1].start + blocks[-1].size if blocks else 0
        initial = tuple(map(tuple, _parse_square_matrix(entry["initial"]).tolist()))
        if entry["same"] and not (blocks and blocks[-1].size == len(initial)):
            raise ValueError("a SAME block follows no block of its size")
        labels = tuple(map(str, entry["labels"]))
        blocks.append(VarianceBlock(start, initial, bool(entry["fixed"]), bool(entry["same"]), labels))
    return tuple(blocks)


def _parse_square_matrix(rows: list[Any]) -> Array:
    return _parse_finite_array(rows).reshape(len(rows), len(rows))


def _parse_finite_array(values: list[Any]) -> Array:
    return np.asarray_chkfinite(values, float).ravel()
