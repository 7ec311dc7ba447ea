import pytest

from tests.faults.run import fault_run


@pytest.mark.timeout(600)
def test_short_fault_run(tmp_path):
    counts = fault_run(tmp_path, submissions=66, rounds=1, seed=7)
    assert counts.pop("jobs sent again") > 0
    assert counts == {"acknowledged": 66, "lost": 0, "doubled": 0, "wrongly scored": 0}
