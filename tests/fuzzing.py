"""Property tests are seeded. NMPY_FUZZ_SECONDS=N runs each fuzz test on unseeded inputs for N seconds."""

import functools
import os
import time

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

FUZZ_SECONDS = float(os.environ.get("NMPY_FUZZ_SECONDS", "0"))

seeded_settings = settings(
    derandomize=not FUZZ_SECONDS,
    deadline=None,
    database=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.too_slow],
)


def make_fuzz_test(test):
    batch = seeded_settings(test)

    @functools.wraps(batch)
    def run_until_deadline(**fixtures):
        deadline, input_count = time.monotonic() + FUZZ_SECONDS, 0
        while time.monotonic() < deadline:
            batch(**fixtures)
            input_count += seeded_settings.max_examples
        print(f"{test.__name__}: {input_count} inputs")

    return run_until_deadline if FUZZ_SECONDS else batch


@st.composite
def mutate_text(draw, text, fragments):
    """`text` with up to three short substrings replaced by elements of `fragments`."""
    insertions = st.lists(st.sampled_from([*fragments, " ", "\n"]), max_size=6).map("".join)
    edits = st.tuples(st.integers(0, len(text)), st.integers(0, 4), insertions)
    for start, removed, inserted in draw(st.lists(edits, min_size=1, max_size=3)):
        text = text[:start] + inserted + text[start + removed :]
    return text
