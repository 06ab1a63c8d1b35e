"""TensorFlow's and PyTorch's sources under DataParallel. This needs mpirun."""

from jobs import assert_rows_are_met_once_a_pass


def test_ranks_meet_each_row_once_however_they_shuffle(tmp_path):
    assert_rows_are_met_once_a_pass(2, tmp_path, "foreign")
