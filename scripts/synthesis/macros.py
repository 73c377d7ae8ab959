"""What is assumed of the memories, which synthesis leaves as black boxes."""

from math import log2

from .cells import Library
from .netlist import Block
from .paths import Graph, Mark

SRAM, REGISTER_FILE = MACROS = ("tilery_sram", "tilery_register_file")
SRAM_ACCESS_FO4 = 15
SRAM_SETUP_FO4 = 3


def memory_bits(block: Block) -> int:
    size = dict(block.parameters)
    return size["Depth"] * (8 * size["Bytes"] if block.module == SRAM else size["Bits"])


def registered_ports(pins: list[str], launch: float, setup: float) -> Graph:
    """A black box with a register behind every pin."""
    graph = Graph()
    for pin in pins:
        port = pin.split("[")[0]
        for edge in (0, 1):
            if port.endswith("_o"):
                graph.launches[pin, edge] = Mark(launch, port)
            elif port != "clk_i":
                graph.captures[pin, edge] = Mark(setup, port)
    return graph


def macro_timing(block: Block, pins: list[str], library: Library) -> Graph:
    fo4 = library.fo4
    if block.module == SRAM:
        return registered_ports(pins, SRAM_ACCESS_FO4 * fo4, SRAM_SETUP_FO4 * fo4)

    # Flip-flops, read through a tree of multiplexers that takes an FO4 for each bit of the address.
    # An address first fans out to the word's bits, and to write it is decoded and selects.
    size = dict(block.parameters)
    select, fan_out = log2(max(size["Depth"], 2)) * fo4, log2(size["Bits"]) / 2 * fo4
    graph = registered_ports(
        [pin for pin in pins if not pin.startswith("read_addr_i")],
        library.clock_to_output + select,
        library.setup + select / 2 + fan_out + 2 * fo4,
    )
    for pin in pins:
        for edge in (0, 1):
            if pin.startswith("read_addr_i"):
                graph.arcs.append(((pin, edge), ("select", 0), fan_out))
            elif pin.startswith("read_data_o"):
                graph.arcs.append((("select", 0), (pin, edge), select))
    return graph
