import os

import pytest

from nmpy.common.threads import get_default_thread_count


@pytest.mark.parametrize(("cpu_limit", "expected"), [(3, 3), (32, 8)])
def test_the_default_thread_count_respects_the_cgroup_quota(monkeypatch, cpu_limit, expected):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: cpu_limit)
    assert get_default_thread_count() == expected
