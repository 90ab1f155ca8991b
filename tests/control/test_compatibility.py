import pytest
from control.compatibility_page import PAGE_PATH, TABLES, render_page

from nmpy.control.options import SupportLevel


def test_the_page_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == render_page(), "run tests/control/compatibility_page.py"


@pytest.mark.parametrize("title", TABLES)
def test_no_spelling_is_declared_twice(title):
    spellings = [name for option in TABLES[title] for name in option.spellings]
    assert len(spellings) == len(set(spellings))


@pytest.mark.parametrize("title", TABLES)
def test_every_accepted_option_has_a_reason(title):
    assert [
        option.name for option in TABLES[title] if option.support is SupportLevel.ACCEPTED and not option.note
    ] == []
