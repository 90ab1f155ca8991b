"""The default number of threads."""

_MAX_DEFAULT_THREAD_COUNT = 8  # large machines are usually shared


def get_default_thread_count() -> int:
    """Return the CPU count that affinity and cgroup quota allow, at most `_MAX_DEFAULT_THREAD_COUNT`."""
    from loky import cpu_count

    return min(int(cpu_count()), _MAX_DEFAULT_THREAD_COUNT)
