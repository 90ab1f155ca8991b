import importlib.util
from pathlib import Path

import pytest
from Cython.Build import cythonize
from setuptools import Distribution, Extension

import nmpy


@pytest.fixture(scope="session")
def driver_class(tmp_path_factory):
    directory = str(tmp_path_factory.mktemp("driver"))
    extension = Extension("solver_driver", [str(Path(__file__).with_name("solver_driver.pyx"))])
    extension.extra_compile_args = ["-O0"]
    modules = cythonize(
        [extension], build_dir=directory, include_path=[str(Path(nmpy.__file__).parents[1])], quiet=True
    )
    build = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    build.build_lib = build.build_temp = directory
    build.ensure_finalized()
    build.run()
    spec = importlib.util.spec_from_file_location("solver_driver", build.get_ext_fullpath("solver_driver"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.SolverDriver
