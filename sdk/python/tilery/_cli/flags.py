"""The command line's grammar. It needs no PyTorch, so help and mistakes come at once."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from tilery import __version__
from tilery._chip import DEFAULT_CHIP, Chip
from tilery._cli import llm
from tilery._native import Error
from tilery._settings import COST_PREFIX, PREFIX, Settings

# The spellings of each type, and PyTorch's.
_FLOATS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_FLOATS |= {name: name for name in _FLOATS.values()}
_DTYPES = _FLOATS | {name: name for name in ("int64", "int32", "int16", "int8", "uint8", "bool")}

_MODEL_HELP = (
    "mlp, resnet18, resnet50, bert-base, gpt2, llama3-8b, llama3-70b, timm:NAME, "
    "hf:NAME_OR_FOLDER, FILE.pt2, or FILE.py:FUNCTION returning (model, args or kwargs)"
)


@dataclass(frozen=True)
class InputFlag:
    name: str
    shape: list[int]
    dtype: str | None


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message} (see `{self.prog} --help`)")


def _positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def _dtype(text: str, names: dict[str, str] = _FLOATS) -> str:
    if text not in names:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
    return names[text]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as core.count=2")
    return key, value


def _input(text: str) -> InputFlag:
    match = re.fullmatch(r"(\w+)=([0-9]+(?:x[0-9]+)*)(?::(\w+))?", text)
    if match is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME=SHAPE[:TYPE], such as x=1x512:int64"
        )
    name, shape, dtype = match.groups()
    return InputFlag(
        name, [_positive(n) for n in shape.split("x")], dtype and _dtype(dtype, _DTYPES)
    )


def _add_types(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    def stored(text: str) -> str:
        return _dtype(text, {"int8": "int8"} | _FLOATS)

    add, usual = parser.add_argument, f"; default: {default}" if default else ""
    add(
        "--dtype",
        type=_dtype,
        default=default,
        metavar="fp32|bf16|fp16",
        help=f"of weights and activations{usual}",
    )
    add("--weight-dtype", type=stored, metavar="int8", help="store matrices as int8, with scales")


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL_HELP)
    _add_types(parser)
    add("--batch", type=_positive, metavar="N", help="the length of every input's first axis")
    add(
        "--input",
        type=_input,
        action="append",
        default=[],
        metavar="NAME=1x512:int64",
        help="give an input this shape and, optionally, type; may be repeated",
    )


def _add_settings(parser: argparse.ArgumentParser, keys: str) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change {keys}; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _add_chip(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--chip", default=DEFAULT_CHIP, metavar="NAME|FILE", help="default: %(default)s")
    add("--num-chips", type=_positive, default=1, metavar="N", help="a ring of N chips; default: 1")
    _add_settings(parser, "a key of the chip, compiler.OPTION or cost.ASSUMPTION")


def _add_assumptions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--assumptions", metavar="FILE", help="merge these over the built-in ones")


def _add_cost(parser: argparse.ArgumentParser, optional: bool = True) -> None:
    _add_assumptions(parser)
    add = parser.add_argument
    add("--baseline-seconds", metavar="X", help="the time that a machine you could rent takes")
    add("--baseline-usd-per-hour", metavar="X", help="and its rent, for the break-even price")
    add("--explain-cost", action="store_true", help="print how the price is worked out")
    if optional:
        add("--no-cost", action="store_true", help="cycles only; allows a chip that has no price")


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tilery", description="Run PyTorch models on a simulated ML chip.")
    parser.add_argument("--version", action="version", version=f"tilery {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    run = command("run", "run a model, check its outputs against eager PyTorch, and report")
    _add_model(run)
    _add_chip(run)
    _add_cost(run)
    run.add_argument("--target", default="sim", choices=["sim", "rtl", "cpu"], help="default: sim")
    run.add_argument("--strict", action="store_true", help="refuse to leave work to the host")

    estimate = command("estimate", "time a model without its weights")
    _add_model(estimate)
    _add_chip(estimate)
    _add_cost(estimate)
    add = estimate.add_argument
    add("--explain", metavar="KERNEL", help="print its loop nest, traffic, roofline and runners-up")
    add("--save-mappings", type=Path, metavar="FILE", help="write them, for compiler.mappings")

    generate = command("llm", llm.SUMMARY)
    llm.add_flags(generate, _positive)
    _add_types(generate, "bf16")
    _add_chip(generate)
    _add_cost(generate)

    verify = command("verify", "run a model on sim and on rtl, and compare bytes and cycles")
    _add_model(verify)
    _add_chip(verify)
    verify.add_argument("--kernel", metavar="NAME", help="replay only this, from the state of sim")
    verify.add_argument("--waves", type=Path, metavar="FILE", help="write the RTL's waves as FST")

    export = command("export", "write a model's graph, weights, sample inputs and their outputs")
    _add_model(export)
    export.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")

    chips = command("chips", "list the presets, or print every key of one chip")
    chips.add_argument("chip", nargs="?", metavar="NAME|FILE")
    _add_settings(chips, "a key of the chip")

    assumptions = command("assumptions", "print every input of the cost model, with its source")
    _add_assumptions(assumptions)
    _add_settings(assumptions, "an assumption, as cost.KEY")

    price = command("price", "print a stored report, or price it with other assumptions")
    price.add_argument("report", type=Path, metavar="REPORT.json", help="from --json")
    _add_settings(price, "an assumption, as cost.KEY")
    _add_cost(price, optional=False)
    return parser


def _cost_options(arguments: argparse.Namespace, keys: dict[str, str]) -> dict[str, str]:
    """The flags that stand for cost options, with the `keys` of --set."""
    options = dict(keys)
    for name in ("assumptions", "baseline_seconds", "baseline_usd_per_hour"):
        if (value := getattr(arguments, name, None)) is not None:
            options[COST_PREFIX + name] = value
    if getattr(arguments, "no_cost", False):
        options[f"{COST_PREFIX}enabled"] = "false"
    if options and not hasattr(arguments, "assumptions"):
        raise Error(f"`tilery {arguments.command}` prices nothing, so it takes no {min(options)}")
    if getattr(arguments, "explain_cost", False):
        if options.get(f"{COST_PREFIX}enabled") == "false":
            raise Error("--explain-cost has nothing to explain with --no-cost")
        if getattr(arguments, "target", None) == "cpu":
            raise Error("--explain-cost has nothing to explain on the target cpu, which is no chip")
        if getattr(arguments, "explain", None) is not None:
            raise Error("give --explain or --explain-cost, not both")
    return options


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments = _make_parser().parse_args(argv)
    keys = getattr(arguments, "set", [])
    arguments.set = [pair for pair in keys if not pair[0].startswith((PREFIX, COST_PREFIX))]
    for_compiler = dict(pair for pair in keys if pair[0].startswith(PREFIX))
    if for_compiler and arguments.command == "chips":
        raise Error(f"`tilery chips` compiles nothing, so it takes no {next(iter(for_compiler))}")
    for_cost = dict(pair for pair in keys if pair[0].startswith(COST_PREFIX))
    others = [key for key, _ in keys if key not in for_cost]
    if others and arguments.command in ("assumptions", "price"):
        raise Error(f"`tilery {arguments.command}` takes only cost.* keys, not {others[0]}")
    arguments.cost_options = _cost_options(arguments, for_cost)
    options = for_compiler | arguments.cost_options
    arguments.settings = Settings.parse(options, getattr(arguments, "num_chips", None))
    if (saved := getattr(arguments, "save_mappings", None)) and saved.exists():
        model_file = arguments.model.rpartition(":")[0]
        for source in (arguments.model, model_file, arguments.chip, arguments.assumptions or ""):
            if Path(source).is_file() and saved.samefile(source):
                raise Error(f"--save-mappings '{saved}' would overwrite the input '{source}'")
    stored = getattr(arguments, "weight_dtype", None)
    if stored is not None and stored not in ("int8", arguments.dtype):
        raise Error(f"--weight-dtype {stored} needs the same --dtype; only int8 may differ")
    for flag in getattr(arguments, "input", []):
        if arguments.batch not in (None, flag.shape[0]):
            raise Error(
                f"--batch {arguments.batch} disagrees with --input {flag.name}, whose first axis "
                f"is {flag.shape[0]}; give every input's shape, or the same length in both"
            )
    return arguments


def chosen_chip(arguments: argparse.Namespace, name: str | None = None) -> Chip:
    chip = Chip.load(name or arguments.chip)
    return chip.replace(dict(arguments.set)) if arguments.set else chip
