"""scripts/synth: its analysis of netlists small enough to work out by hand, and the core's pace."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from synthesis import liberty
from synthesis.cells import Library
from synthesis.netlist import Block, read_blif
from synthesis.timing import Timer

HEAD = """library (small) {
  time_unit : "1ns"; nom_voltage : 2; capacitive_load_unit (1, pf); /* cell (comment) { */
  lu_table_template (by_load) {
    variable_1 : total_output_net_capacitance; index_1 ("0, 0.01");
  }
"""
SLEWS = """rise_transition (scalar) { values ("0.01"); }
    fall_transition (scalar) { values ("0.01"); }"""
# Every input is 1 fF. The inverter rises in 10 ps and falls in 6, plus 1 for each fF of its load.
INVERTER = f"""cell (INV) {{ area : 1;
  pin (A) {{ direction : input; capacitance : 0.001; }}
  pin (Y) {{ direction : output; timing () {{ related_pin : "A"; timing_sense : negative_unate;
    cell_rise (by_load) {{ values ( \\
      "0.010, 0.020"); }}
    cell_fall (by_load) {{ values ("0.006, 0.016"); }} {SLEWS} }} }} }}
"""
# 40 ps from the clock, 20 of setup, and 3 fJ inside for each edge of the clock.
FLIP_FLOP = f"""cell (DFF) {{ area : 5; ff (IQ, IQN) {{ next_state : "D"; clocked_on : "C"; }}
  pin (C) {{ direction : input; capacitance : 0.001;
    internal_power () {{ rise_power (scalar) {{ values ("0.003"); }} }} }}
  pin (D) {{ direction : input; capacitance : 0.001;
    timing () {{ related_pin : "C"; timing_type : setup_rising;
      rise_constraint (scalar) {{ values ("0.02"); }}
      fall_constraint (scalar) {{ values ("0.02"); }} }} }}
  pin (Q) {{ direction : output; timing () {{ related_pin : "C"; timing_type : rising_edge;
    cell_rise (scalar) {{ values ("0.04"); }} cell_fall (scalar) {{ values ("0.04"); }}
    {SLEWS} }} }} }}
"""
BLOCKS = {
    "source": """.outputs y_o
        .subckt DFF C=clk_i D=q Q=q \n .cname first_q$register
        .subckt INV A=q Y=y_o""",
    "through": ".inputs a_i \n .outputs y_o \n .subckt INV A=a_i Y=y_o",
    "sink": """.inputs a_i
        .subckt INV A=a_i Y=d
        .subckt DFF C=clk_i D=d Q=q \n .cname last_q$register""",
}
SOURCE = ".subckt source y_o=a \n .cname u_source \n"
SINK = ".subckt sink a_i=b \n .cname u_sink \n"


@pytest.fixture
def library(tmp_path):
    (tmp_path / "gates.lib").write_text(HEAD + INVERTER + "}")
    (tmp_path / "flops.lib.gz").write_bytes(gzip.compress((HEAD + FLIP_FLOP + "}").encode()))
    return Library(liberty.read(tmp_path, []))


@pytest.fixture
def measure(library, tmp_path):
    def run(top):
        netlists = {}
        for name, text in {**BLOCKS, "top": top}.items():
            (tmp_path / "block.blif").write_text(text)
            netlists[Block(name)] = read_blif(tmp_path / "block.blif")
        return Timer(library, netlists, 3).measure(Block("top"))

    return run


def test_the_fo4_and_the_flip_flop_come_from_the_library(library):
    assert (library.fo4, library.clock_to_output, library.setup) == pytest.approx((12, 40, 20))


def test_a_path_counts_whole_in_every_unit_that_it_touches(measure):
    whole, units = measure(SOURCE + SINK + ".subckt through a_i=a y_o=b \n .cname u_through")
    # It rises into a port's 4 fF, falls into another, and rises into a flip-flop's 1.
    path = (pytest.approx(40 + 14 + 10 + 11 + 20), "u_source.first_q", "u_sink.last_q")
    assert [unit.paths[0] for unit in (whole, *units.values())] == [path] * 4
    assert whole.area == 13
    # A toggle charges 1 fF to 2 V half of the time: 2 fJ. Two inputs toggle in a tenth of cycles.
    assert units["u_sink"].energy_fj == pytest.approx(2 * (3 + 2) + 0.1 * 2 * 2)


def test_paths_end_at_an_sram_and_start_again(measure):
    sram = ".subckt tilery_sram read_addr_i=a read_data_o=b \n .cname u_sram"
    _, units = measure(SOURCE + SINK + sram)
    assert units["u_source"].paths[0].ps == pytest.approx(40 + 14 + 3 * 12)
    assert units["u_sink"].paths[0].ps == pytest.approx(15 * 12 + 11 + 20)


def test_a_path_goes_through_the_read_port_of_a_register_file(measure):
    file = """.subckt tilery_register_file read_addr_i=a read_data_o=b \n .cname u_file
        .param Bits 100 \n .param Depth 1000"""
    whole, _ = measure(SOURCE + SINK + file)
    assert whole.paths[0].ps == pytest.approx(40 + 14 + (1 + 3) * 12 + 11 + 20)


def test_a_net_with_four_ports_pays_for_a_buffer(measure):
    sinks = "".join(f".subckt sink a_i=a \n .cname u_{i} \n" for i in range(4))
    assert measure(SOURCE + sinks)[0].paths[0].ps == pytest.approx(40 + 14 + 12 + 7 + 20)


def test_a_combinational_loop_between_units_is_refused(measure):
    with pytest.raises(ValueError, match="combinational loop"):
        measure(".subckt through a_i=a y_o=a \n .cname u_through")


def test_a_library_needs_a_flip_flop(library, tmp_path):
    with pytest.raises(ValueError, match="no flip-flop"):
        Library(liberty.read(tmp_path, ["DF*"]))


def test_an_array_element_keeps_its_pace():
    script = Path(__file__).parents[2] / "scripts/synth"  # fetches Yosys and the open library
    command = [sys.executable, f"{script}.py"] if "YOSYS" in os.environ else [script]
    module = "tilery_matrix_segment"
    command += ["--timing", "--json", "--module", module, "--parameter", "Columns=1"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "this needs a Yosys" in done.stderr:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    # The open cells are slower in FO4: 42 of them here are 690 ps on ASAP7, so 48 are under 800.
    assert 20 < json.loads(done.stdout)["units"][module]["path_fo4"] <= 48
