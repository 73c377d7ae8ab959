"""A block's netlist, read from the BLIF that Yosys writes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Block(NamedTuple):
    """A module with its parameters. It is synthesised once, however many instances it has."""

    module: str
    parameters: tuple[tuple[str, int], ...] = ()


@dataclass(slots=True)
class Instance:
    block: Block  # or a library's cell
    pins: dict[str, str]  # the net on each
    name: str = ""


@dataclass
class Netlist:
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    aliases: list[tuple[str, str]] = field(default_factory=list)  # a net, and an output that it is
    instances: list[Instance] = field(default_factory=list)


def read_blif(path: Path) -> Netlist:
    netlist = Netlist()
    with path.open() as file:
        for keyword, *words in filter(None, map(str.split, file)):
            if keyword == ".inputs":
                netlist.inputs += words
            elif keyword == ".outputs":
                netlist.outputs += words
            elif keyword == ".conn":
                netlist.aliases.append((words[0], words[1]))
            elif keyword == ".subckt":
                pins = dict(word.split("=", 1) for word in words[1:])
                netlist.instances.append(Instance(Block(words[0]), pins))
            elif keyword == ".cname":
                netlist.instances[-1].name = words[0]
            elif keyword == ".param":
                last = netlist.instances[-1]
                parameters = sorted([*last.block.parameters, (words[0], int(words[1], 2))])
                last.block = Block(last.block.module, tuple(parameters))
    outputs = set(netlist.outputs)
    netlist.aliases = [(net, alias) for net, alias in netlist.aliases if alias in outputs]
    return netlist
