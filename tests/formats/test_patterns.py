import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillpack.formats.patterns import Patterns, checked


@pytest.mark.filterwarnings("ignore:Possible:FutureWarning")
@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.text("ab-./*?#!\\[]^ (){}+$\n", max_size=8))
def test_a_pattern_that_the_config_file_takes_never_fails_a_sync(text):
    try:
        pattern = checked(text)
    except ValueError:
        return
    assert not Patterns((pattern,)).cover("", "")
