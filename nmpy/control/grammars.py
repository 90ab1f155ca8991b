"""The lark parsers, built on first use and stored in the user cache."""

from functools import cache
from importlib.resources import files

from lark import Lark

from nmpy.common.errors import RunError
from nmpy.common.user_cache import create_cache_directory


@cache
def load_parser(name: str) -> Lark:
    """Return the LALR parser of grammar/`name`.lark. All callers share one instance."""
    grammar = files("nmpy.grammar").joinpath(f"{name}.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", cache=_get_cache_path(name))


def _get_cache_path(name: str) -> str | bool:
    # Lark's default is the shared temporary directory, where another user could write a malicious pickle.
    try:
        return str(create_cache_directory("grammars") / name)
    except (OSError, RunError):
        return False
