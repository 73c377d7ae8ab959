"""benchmarks/noc.py, on made-up traces."""

import pytest

import noc


def test_traces_take_the_time_of_their_narrowest_link(tmp_path, capsys):
    # A port carries 32 bytes a cycle, and one core sends, or receives, the whole matrix.
    rows = [
        "trace,bytes,first_to_last_cycles",
        "1x1_BLOCK_TO_1x2_BLOCK,262144,8192",
        "1x1_BLOCK_TO_2x1_HEIGHT,524288,16384",
        "DRAM_TO_1x1_BLOCK,262144,8192",
        "DRAM_TO_1x1_HEIGHT,524288,16384",
    ]
    (tmp_path / noc.FILE).write_text("\n".join(rows))
    assert noc.main([str(tmp_path)]) == 0
    lines = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:6]]
    assert [cells[2] for cells in lines] == ["2"] * 4
    assert [float(cells[4]) for cells in lines] == pytest.approx([1] * 4, abs=0.05)


def test_a_missing_file_is_named(tmp_path, capsys):
    assert noc.main([str(tmp_path)]) == 2
    assert noc.FILE in capsys.readouterr().err
