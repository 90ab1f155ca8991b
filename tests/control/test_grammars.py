import os

import pytest

from nmpy.control.grammars import load_parser


def parse_words(text):
    """Parse `text`, bypassing the in-process parser cache as a new process would."""
    return load_parser.__wrapped__("options").parse(text).children


def test_a_truncated_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("NMPY_CACHE", str(tmp_path))
    parse_words("")
    cached = tmp_path / "grammars" / "options"
    half = cached.read_bytes()[: cached.stat().st_size // 2]
    cached.write_bytes(half)
    assert parse_words("A=1") == ["A", "=", "1"]
    assert cached.stat().st_size > len(half)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("NMPY_CACHE", str(tmp_path))
    directory = tmp_path / "grammars"
    directory.mkdir()
    directory.chmod(0o777)
    assert parse_words("A") == ["A"]
    assert not list(directory.iterdir())
