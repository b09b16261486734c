import pytest

from tests.fuzz import parsers, run_case

PARSERS = parsers()


@pytest.mark.parametrize("parser", PARSERS)
def test_a_damaged_file_gives_a_sound_result_or_one_line(parser, tmp_path):
    accepted = [run_case(*PARSERS[parser], case, tmp_path) for case in range(80)]
    assert any(accepted) and not all(accepted)
