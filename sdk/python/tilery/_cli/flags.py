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
from tilery._native import Error
from tilery._settings import PREFIX, Settings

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


def _no_weight_dtype(_: str) -> NoReturn:
    raise argparse.ArgumentTypeError(
        "this version has one type for weights and activations, --dtype"
    )


def _dtype(text: str, names: dict[str, str] = _FLOATS) -> str:
    if text not in names:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
    return names[text]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as core.count=2")
    if key.startswith("cost."):
        raise argparse.ArgumentTypeError(
            f"{key} is reserved; this version has only chip and compiler keys"
        )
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


def _add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL_HELP)
    add("--dtype", type=_dtype, metavar="fp32|bf16|fp16", help="of weights and activations")
    add("--weight-dtype", type=_no_weight_dtype, help=argparse.SUPPRESS)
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
    _add_settings(
        parser, "a key of the chip, or compiler.effort, compiler.mappings or compiler.cache"
    )


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tilery", description="Run PyTorch models on a simulated ML chip.")
    parser.add_argument("--version", action="version", version=f"tilery {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    run = command("run", "run a model, check its outputs against eager PyTorch, and report")
    _add_model(run)
    _add_chip(run)
    run.add_argument("--target", default="sim", choices=["sim", "rtl", "cpu"], help="default: sim")
    run.add_argument("--strict", action="store_true", help="refuse to leave work to the host")

    estimate = command("estimate", "time a model without its weights")
    _add_model(estimate)
    _add_chip(estimate)
    add = estimate.add_argument
    add("--explain", metavar="KERNEL", help="print its loop nest, traffic, roofline and runners-up")
    add("--save-mappings", type=Path, metavar="FILE", help="write them, for compiler.mappings")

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
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments = _make_parser().parse_args(argv)
    keys = getattr(arguments, "set", [])
    arguments.set = [pair for pair in keys if not pair[0].startswith(PREFIX)]
    for_compiler = dict(pair for pair in keys if pair[0].startswith(PREFIX))
    if for_compiler and arguments.command == "chips":
        raise Error(f"`tilery chips` compiles nothing, so it takes no {next(iter(for_compiler))}")
    arguments.settings = Settings.parse(for_compiler, getattr(arguments, "num_chips", None))
    if (saved := getattr(arguments, "save_mappings", None)) and saved.exists():
        for source in (arguments.model, arguments.model.rpartition(":")[0], arguments.chip):
            if Path(source).is_file() and saved.samefile(source):
                raise Error(f"--save-mappings '{saved}' would overwrite the input '{source}'")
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
