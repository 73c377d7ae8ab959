"""benchmarks/dram.py, on a few of Ramulator 2's figures."""

import pytest

import dram

HEADER = "kind,pattern,request_bytes,ramulator2_percent_of_pins\n"


def run(folder, rows):
    (folder / dram.FILE).write_text(HEADER + rows)
    return dram.main([str(folder)])


def test_each_mechanism_meets_ramulator(tmp_path):
    # From CMU-SAFARI/ramulator2 at c5b1c3a. Refresh, tFAW, tCCD_L and the read queue limit them.
    rows = "lpddr5,read stream,256,92\nddr4,random read,64,44\nddr5,copy,256,72\n"
    assert run(tmp_path, rows + "hbm3,random read,512,81\n") == 0


def test_a_missed_row_is_reported(tmp_path, capsys):
    assert run(tmp_path, "ddr4,read stream,256,50\n") == 1
    assert "| 50% | 95." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "message"),
    [("", "needs rows"), ("ddr4,scan,64,1\n", "read stream"), ("ddr9,copy,64,1\n", "ddr9")],
)
def test_bad_data_is_named(tmp_path, capsys, rows, message):
    assert run(tmp_path, rows) == 2
    assert message in capsys.readouterr().err
