"""docs/extending.md quotes the source, and must go on agreeing with it."""

import re

from support import ROOT

GUIDE = (ROOT / "docs/extending.md").read_text()


def test_each_quoted_line_is_in_the_file_named_above_it():
    files = set()
    for block in re.findall(r"```(?:cpp|systemverilog|python)\n(.*?)```", GUIDE, re.DOTALL):
        source = ""
        for line in block.splitlines():
            if named := re.fullmatch(r"(?://|#) (\S+)", line):
                source = (ROOT / named[1]).read_text()
                files.add(named[1].partition("/")[0])
            else:
                assert line.strip() in source
    assert files == {"arch", "simulator", "rtl", "compiler", "sdk", "tests"}


def test_each_cited_test_exists():
    cited = re.findall(r"^\| `(\w+)` \| `(\S+)` \|", GUIDE, re.MULTILINE)
    assert cited
    for name, path in cited:
        assert f", {name}) {{" in (ROOT / path).read_text()


def test_the_names_in_the_prose_exist():
    homes = {
        "TILERY_LANE_OPS": "arch/include/tilery/arch/isa_definition.hpp",
        "kIsaVersion": "arch/include/tilery/arch/isa.hpp",
        "logic_op": "rtl/sv/vector/tilery_lane_logic_pkg.sv",
        "lane_state_t": "rtl/sv/vector/tilery_lane_stages_pkg.sv",
        "vector.lane": "simulator/src/cost/assumptions.toml",
        "rtl.tiny": "tests/rtl/CMakeLists.txt",
    }
    for name, path in homes.items():
        assert f"`{name}`" in GUIDE
        assert name in (ROOT / path).read_text()
