"""Builds the engine and lists the packages. Everything else is declared in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# NMPY_CHECKED=1 builds with bounds checks and AddressSanitizer.
CHECKED = os.environ.get("NMPY_CHECKED") == "1"
SANITIZER = ["-fsanitize=address", "-g", "-O1"] if CHECKED else []
# Without contraction into fused multiply-adds, every CPU gives the same digits.
# Python's own flags make signed integers wrap, which only slows the engine's indexing.
GCC_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-ffp-contract=off", "-fno-wrapv"]
FLAGS = [] if sys.platform == "win32" else GCC_FLAGS
# Unless libm is named, glibc binds exp and log to their oldest and slowest versions.
LIBRARIES = [] if sys.platform == "win32" else ["m"]
# These lie at the top of the repository and are installed inside the package.
SHIPPED = {"nmpy.examples": "examples", "nmpy.grammar": "grammar"}

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        extra_compile_args=FLAGS + SANITIZER,
        extra_link_args=SANITIZER,
        libraries=LIBRARIES,
    )
    for source in sorted(Path("nmpy/engine").rglob("*.pyx"))
]
directives = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "wraparound": False,
    "initializedcheck": CHECKED,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}
setup(
    packages=[*find_packages(include=["nmpy*"]), *SHIPPED],
    package_dir=SHIPPED,
    ext_modules=cythonize(extensions, build_dir="build", compiler_directives=directives),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
