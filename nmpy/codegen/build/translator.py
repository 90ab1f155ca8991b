"""Script that reads Cython source from standard input and translates it to C.

It is a separate process so that Cython can start while the source is being generated. Its arguments are the
path of the .pyx file to write, and the directory that contains the nmpy package.
"""

import gc
import sys
from importlib import import_module
from pathlib import Path

_DIRECTIVES = {"language_level": 3, "cdivision": True, "emit_code_comments": False}


def translate_source(source: bytes, path: Path, package_root: str) -> int:
    """Write `source` to `path` and the C file beside it. Return the number of errors."""
    main = import_module("Cython.Compiler.Main")
    options = main.CompilationOptions(
        main.default_options, include_path=[package_root], compiler_directives=_DIRECTIVES
    )
    path.write_bytes(source)
    return int(main.compile_single(str(path), options, path.stem).num_errors)


if __name__ == "__main__":
    gc.disable()
    sys.setrecursionlimit(20_000)  # each ELSE IF is one level deeper
    target, root = Path(sys.argv[1]), sys.argv[2]
    translate_source(b"", target.with_stem("warm_up"), root)  # Cython's first file is the slowest
    error_count = translate_source(sys.stdin.buffer.read(), target, root)
    gc.freeze()  # garbage collection at exit would take a fifth of the run time
    sys.exit(error_count > 0)
