"""The command line's grammar. It needs no PyTorch, so help and mistakes come at once."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from tilery import _native
from tilery._base.chip import DEFAULT_CHIP, Chip
from tilery._base.settings import COST_PREFIX, NUM_CHIPS, PARALLEL, PREFIXES, Settings
from tilery._cli.outputs import check_outputs
from tilery._native import Error
from tilery._workloads.formats import ACTIVATION_TYPES, KV_TYPES, WEIGHT_TYPES
from tilery._workloads.llm.decoder import BUILT_IN
from tilery._workloads.serving.spec import KEYS as SERVING_FLAGS
from tilery._workloads.serving.spec import ServingSpec
from tilery._workloads.spec import (
    Input,
    LlmSpec,
    ModelSpec,
    WorkloadSpec,
    activation_type,
    batch_or_max,
    float_type,
    kv_type,
    positive,
    weight_type,
)

_Value = TypeVar("_Value")
_Flags = Callable[[argparse.ArgumentParser], None]  # adds a group of them

_MODEL_HELP = (
    "mlp, resnet18, resnet50, bert-base, gpt2, llama3-8b, llama3-70b, timm:NAME, "
    "hf:NAME_OR_FOLDER, FILE.pt2, FILE.onnx, FILE.csv, or FILE.py:FUNCTION "
    "returning (model, args or kwargs)"
)
_DECODER_HELP = f"{', '.join(BUILT_IN)}, hf:NAME_OR_FOLDER or a config.json"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message} (see `{self.prog} --help`)")


def _typed(read: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """So that the message names the flag."""

    def convert(text: str) -> _Value:
        try:
            return read(text)
        except Error as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


_positive = _typed(positive)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as core.count=2")
    return key, value


def _add_types(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    add, usual = parser.add_argument, f"; default: {default}" if default else ""
    add(
        "--dtype",
        type=_typed(float_type),
        default=default,
        metavar="fp32|bf16|fp16",
        help=f"of weights and activations{usual}",
    )
    for flag, read, names, what in (
        ("--weight-dtype", weight_type, ("bf16", *WEIGHT_TYPES), "of matrices and filters"),
        ("--activation-dtype", activation_type, ACTIVATION_TYPES, "of what they multiply"),
        ("--kv-dtype", kv_type, KV_TYPES, "of attention's keys and values"),
    ):
        summary = f"{what}; default: as in the checkpoint"
        add(flag, type=_typed(read), metavar="|".join(names), help=summary)


def _add_model(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    add = parser.add_argument
    add("model", nargs="?" if optional else None, metavar="MODEL", help=_MODEL_HELP)
    _add_types(parser)
    add("--batch", type=_positive, metavar="N", help="the length of every input's first axis")
    add(
        "--input",
        type=_typed(Input.parse),
        action="append",
        default=[],
        metavar="NAME=1x512:int64",
        help="give an input this shape and, optionally, type; may be repeated",
    )


def _add_generation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_DECODER_HELP)
    for flag, what in (("--input-tokens", "of each prompt"), ("--output-tokens", "of each answer")):
        add(flag, type=_positive, default=128, metavar="N", help=f"{what}; default: %(default)s")
    batch = _typed(batch_or_max)
    add("--batch", type=batch, default=1, metavar="N|max", help="sequences at once; default: 1")
    _add_types(parser, "bf16")


def _add_serving(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_DECODER_HELP)
    for name, key in SERVING_FLAGS.items():
        flag = "--" + name.replace("_", "-")
        add(flag, type=_typed(key.read), metavar=key.metavar, help=key.meaning)
    add("--rivals", type=Path, metavar="FILE", help="more chips and measured results to compare")
    _add_types(parser, "bf16")
    _add_views(parser, trace=False)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def _add_views(parser: argparse.ArgumentParser, trace: bool = True) -> None:
    add = parser.add_argument
    add("--html", type=Path, metavar="FILE", help="write a page of plots, which works offline")
    if trace:
        add("--trace", type=Path, metavar="FILE", help="write a timeline for Perfetto")


def _add_jobs(parser: argparse.ArgumentParser) -> None:
    summary = "points at once; default: one for each processor"
    parser.add_argument("--jobs", type=_positive, metavar="N", help=summary)


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY.toml", help="or a sweep's folder, to show its results")
    add("--out", type=Path, metavar="DIR", help="the results' folder; default: STUDY.sweep")
    _add_jobs(parser)
    add("--scheduler", metavar="ADDRESS", help="run the points on this Dask cluster")
    add("--retry", action="store_true", help="run points again that crashed or timed out")
    add("--csv", type=Path, metavar="FILE", help="write a row for each point")
    _add_views(parser, trace=False)
    _add_json(parser)


def _add_rerun(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("report", type=Path, metavar="REPORT.json|DIR", help="from --json, or a sweep's folder")
    _add_model(parser, optional=True)
    summary = "of a sweep; may be repeated; default: all"
    add("--point", type=_positive, action="append", default=[], metavar="N", help=summary)
    _add_jobs(parser)
    _add_json(parser)


def _add_settings(parser: argparse.ArgumentParser, keys: str) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change {keys}; may be repeated",
    )
    _add_json(parser)


def _add_chip(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--chip", default=DEFAULT_CHIP, metavar="NAME|FILE", help="default: %(default)s")
    add("--num-chips", type=_positive, default=1, metavar="N", help="linked chips; default: 1")
    add(
        "--parallel",
        metavar="PLAN",
        help="how they share the work, such as tp=4,dp=2; default: auto",
    )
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
    parser.add_argument("--version", action="version", version=f"tilery {_native.version}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *groups: _Flags) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        for add_group in groups:
            add_group(own)
        return own

    timed = _add_chip, _add_cost, _add_views
    summary = "run a model, check its outputs against eager PyTorch or ONNX Runtime, and report"
    run = command("run", summary, _add_model, *timed)
    run.add_argument("--target", default="sim", choices=["sim", "rtl", "cpu"], help="default: sim")
    run.add_argument("--strict", action="store_true", help="refuse to leave work to the host")

    add = command("estimate", "time a model without its weights", _add_model, *timed).add_argument
    add("--explain", metavar="KERNEL", help="print its loop nest, traffic, roofline and runners-up")
    add("--save-mappings", type=Path, metavar="FILE", help="write them, for compiler.mappings")

    summary = "time and price a language model's generation, without its weights"
    command("llm", summary, _add_generation, *timed)
    summary = "serve a load of requests with a language model: latencies, throughput and prices"
    command("serving", summary, _add_serving, _add_chip, _add_cost)
    command("sweep", "time and price a study's workloads on many chips, and rank those", _add_sweep)

    summary = "run a model on sim and on rtl, and compare bytes and cycles"
    verify = command("verify", summary, _add_model, _add_chip)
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
    _add_views(price, trace=False)

    compare = command("compare", "show what changed between two reports, kernel by kernel")
    compare.add_argument("before", type=Path, metavar="A.json", help="from --json")
    compare.add_argument("after", type=Path, metavar="B.json", help="likewise")
    _add_json(compare)

    summary = "run a stored report or a sweep's points again, and compare cycles"
    command("rerun", summary, _add_rerun)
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


def _spec(arguments: argparse.Namespace) -> WorkloadSpec | ServingSpec | None:
    types = ("dtype", "weight_dtype", "activation_dtype", "kv_dtype")
    if arguments.command == "serving":
        given = {name: getattr(arguments, name) for name in ("model", *types, *SERVING_FLAGS)}
        return ServingSpec(**{name: x for name, x in given.items() if x is not None})
    names = (*types, "batch")
    if getattr(arguments, "model", None) is None:
        for name in (*names, "input"):
            if getattr(arguments, name, None):
                raise Error(f"--{name.replace('_', '-')} describes a MODEL, and none is given")
        return None
    shared = {name: getattr(arguments, name) for name in ("model", *names)}
    if arguments.command == "llm":
        return LlmSpec(
            **shared, input_tokens=arguments.input_tokens, output_tokens=arguments.output_tokens
        )
    return ModelSpec(**shared, inputs=tuple(arguments.input))


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments = _make_parser().parse_args(argv)
    keys = getattr(arguments, "set", [])
    arguments.set = [pair for pair in keys if not pair[0].startswith((*PREFIXES, COST_PREFIX))]
    for_compiler = dict(pair for pair in keys if pair[0].startswith(PREFIXES))
    if for_compiler and arguments.command == "chips":
        raise Error(f"`tilery chips` compiles nothing, so it takes no {next(iter(for_compiler))}")
    for_cost = dict(pair for pair in keys if pair[0].startswith(COST_PREFIX))
    others = [key for key, _ in keys if key not in for_cost]
    if others and arguments.command in ("assumptions", "price"):
        raise Error(f"`tilery {arguments.command}` takes only cost.* keys, not {others[0]}")
    arguments.cost_options = _cost_options(arguments, for_cost)
    options = for_compiler | arguments.cost_options
    chips, plan = (getattr(arguments, name, None) for name in (NUM_CHIPS, PARALLEL))
    arguments.settings = Settings.parse(options, chips, plan)
    if getattr(arguments, "trace", None) and getattr(arguments, "target", None) == "cpu":
        raise Error("--trace has nothing to show on the target cpu, which is no chip")
    if arguments.command != "sweep":  # whose inputs are named in its study
        check_outputs(arguments)
    arguments.spec = _spec(arguments)
    return arguments


def chosen_chip(arguments: argparse.Namespace, name: str | None = None) -> Chip:
    chip = Chip.load(name or arguments.chip)
    return chip.replace(dict(arguments.set)) if arguments.set else chip
