"""The layer order inside the engine. import-linter cannot read Cython, so this test does."""

import re
from pathlib import Path

import nmpy.engine

ENGINE_DIRECTORY = Path(nmpy.engine.__file__).parent
LAYERS = ["core", "math", "solvers", "events", "likelihood", "tasks"]


def test_each_subpackage_is_a_layer():
    assert sorted(path.parent.name for path in ENGINE_DIRECTORY.glob("*/__init__.py")) == sorted(LAYERS)


def test_a_layer_imports_only_earlier_layers():
    violations = [
        (path.name, imported)
        for index, layer in enumerate(LAYERS)
        for path in (ENGINE_DIRECTORY / layer).rglob("*")
        if path.suffix in {".py", ".pyx", ".pxd"}
        for imported in re.findall(r"from nmpy\.engine\.(\w+)", path.read_text())
        if LAYERS.index(imported) > index
    ]
    assert violations == []
