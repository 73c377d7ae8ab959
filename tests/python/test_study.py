"""Reading a study file."""

import pytest

import tilery
from support import ROOT
from sweep_support import SMALL, write_study
from tilery._sweep.goals import Constraint
from tilery._sweep.study import Study

MLP = 'workloads = ["mlp"]\n'
MISTAKES = {
    "": "it needs workloads",
    "workloads = [": "not TOML",
    "workload = ['mlp']": "did you mean workloads",
    "workloads = ['resnet81']": "did you mean resnet18",
    "workloads = ['mlp', 'missing.py:build']": "there is no file",
    "workloads = ['mlp', 'mlp']": "number 2: another is called 'mlp'",
    "workloads = [3]": "3 is not a model",
    "workloads = [{ model = 'mlp', weight = 0 }]": "weight: 0 is not a number above 0",
    "workloads = [{ model = 'mlp', weight = nan }]": "weight",
    "workloads = [{ model = 'mlp', dtype = 'fp64' }]": "dtype: 'fp64'",
    "workloads = [{ model = 'mlp', output_tokens = 4 }]": "unknown key 'output_tokens'",
    "workloads = [{ model = 'mlp', llm = 'gpt2' }]": "either `model`",
    "workloads = [{ model = 'mlp', inputs = ['input=1x783'] }]": "783",
    "workloads = [{ llm = 'llama3-9b' }]": "did you mean llama3-8b",
    "remap = false\nworkloads = [{ llm = 'gpt2', batch = 'max' }]": "one for each chip",
    "[space]\nworkloads = ['mlp']": "above any [table]",
    MLP + "format_version = 3": "format_version is 3, and this Tilery reads 1 to 2",
    MLP + "chip = 'huge'": "huge",
    MLP + "chip = 'missing.toml'": "missing.toml",
    MLP + "assumptions = 'missing.toml'": "missing.toml",
    MLP + "remap = 'no'": "true or false",
    MLP + "timeout = 5": "timeout: 5 is not a quantity",
    MLP + "space = 3": "must be a table",
    MLP + "objectives = ['speed']": "unknown figure 'speed'",
    MLP + "objectives = ['area', 'Area']": "a figure twice",
    MLP + "objectives = ['time_per_token']": "a workload with `llm`",
    MLP + "objectives = ['price']\nset.cost.enabled = false": "no price while",
    MLP + "constraints.latency = 5": 'such as "5 ms"',
    MLP + "constraints.area = '5 W'": 'such as "100 mm2"',
    MLP + "constraints.watts = '5 MW'": "'5 MW' is not",
    MLP + "constraints.area = { min = 9, max = 3 }": "min is above its max",
    MLP + "space.core.cuont = [1]": "the nearest is 'core.count'",
    MLP + "space.core.count = [1, 0]": "from 1 to 1024",
    MLP + "space.core.count = []": "no values",
    MLP + "space.core.count = 2": "goes in [set]",
    MLP + "space.core.count = [2026-01-01]": "not a value",
    MLP + "space.clock = [1000]": "clock",
    MLP + "space.clock = ['1 GHz', '1000 MHz']": "the value 1 GHz twice",
    MLP + "space.core.count = [1]\nspace.'core.count' = [2]": "core.count is given twice",
    MLP + "space.core.count = [1]\nset.core.count = 2": "core.count is given twice",
    MLP + "space.core.matrix.rows = 'core.matrix.columns'": "nor another key",
    MLP + "space.'core.count, clock' = [[1]]": "a list of 2 values",
    MLP + "set.compiler.mappings = 'study.toml'": "tilery mappings",
    MLP + "space.compiler.effort = ['most']": "most",
    MLP + "space.compiler.efort = ['high']": "compiler.efort",
    MLP + "space.cost.margin = [2]": "margin",
    MLP + "space.cost.enabled = [true, false]": "cannot vary",
    MLP + "space.num_chips = [129]": "from 1 to 128",
    MLP + "space.core.vector.lanes = [48, 96]": "none of its chips can be made",
    MLP + "[space]\nremap = false": "remap must come above the first [table]",
    MLP + "remap = false\nspace.core.count = [1, 2]": "each core.count needs its own",
    MLP + "remap = false\nspace.compiler.effort = ['high']": "each compiler.effort",
    MLP + "search.method = 'optuna'": "needs a budget",
    MLP + "search = { method = 'grid', seed = 1 }": "a grid tries every chip",
    MLP + "search.budget = -1": "budget: -1",
    MLP + f"space.core.count = {list(range(1, 400))}\n"
    f"space.dram.channels = {list(range(1, 400))}": "159,201 points",
    MLP + "name = " + "[" * 20 + "]" * 20: "nested more than 16",
    MLP + "name = " + "[" * 9000: "nested more than 16",
    MLP + "a." * 20000 + "a = 1": "more than 1,000 dots",
    MLP + "#" * 70000: "limit of 64 KiB",
}


@pytest.mark.parametrize("text", MISTAKES, ids=MISTAKES.values())
def test_a_mistake_is_named_before_any_point_runs(text, cli, tmp_path):
    study = write_study(tmp_path, text)
    printed = cli("sweep", study, status=2)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert MISTAKES[text] in printed.err
    assert "study.toml" in printed.err
    assert list(tmp_path.iterdir()) == [study]


def designs(study):
    space = study.space
    return [space.design(space.position(index)) for index in range(space.size)]


def test_a_study_as_people_save_and_type_it(tmp_path):
    folder = tmp_path / "mes études"
    folder.mkdir()
    (folder / "ma puce.toml").write_text('base = "tiny"\nname = "tiny"')
    text = """Chip = "ma puce.toml"
        Workloads = "mlp"
        [Space]
        Core.Count = [1, "2", 4]
        "core.scratchpad.size" = ["32kib", "0.125 MiB"]"""
    (folder / "a.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert designs(Study.load(folder / "a.toml")) == designs(Study.load(write_study(folder, SMALL)))


def test_linked_axes_move_together(tmp_path):
    text = """
        workloads = ["mlp"]
        [space]
        "core.matrix.columns" = "core.matrix.rows"
        "core.matrix.rows" = [8, 16]
        "dram.kind, dram.channels" = [["ddr4", 1], ["lpddr5", 2]]
        "compiler.effort" = ["High"]
    """
    found = designs(Study.load(write_study(tmp_path, text)))
    chips = [design.chip.to_dict() for design in found]
    assert [(x["core"]["matrix"]["rows"], x["core"]["matrix"]["columns"]) for x in chips] == [
        *[(8, 8)] * 2,
        *[(16, 16)] * 2,
    ]
    assert [x["dram_bandwidth"] for x in chips] == [25.6e9, 2 * 12.8e9] * 2
    assert [x["dram"]["kind"] for x in chips] == ["ddr4", "lpddr5"] * 2
    assert all(design.options == {"compiler.effort": "high"} for design in found)


def test_constraints_take_units(tmp_path):
    text = """
        workloads = [{ model = "mlp", constraints = { latency = "250us" } }]
        [constraints]
        price = "$40"
        area = { min = 2, max = "100 mm2" }
        watts = "500 mW"
        throughput = 30
    """
    assert Study.load(write_study(tmp_path, text)).constraints == [
        Constraint("price", max=40),
        Constraint("area", 2, 100),
        Constraint("watts", max=0.5),
        Constraint("throughput", min=30),
        Constraint("latency", max=250e-6, workload="mlp"),
    ]


def test_the_example_studies_can_be_made():
    studies = {x.stem: Study.load(x) for x in (ROOT / "examples/studies").glob("*.toml")}
    assert {name: len(designs(x)) for name, x in studies.items()} == {
        "resnet50": 200,
        "llama_decode": 9,
    }


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(tilery.Error, match="No such file"):
        tilery.sweep(tmp_path / "absent.toml")
    with pytest.raises(tilery.Error, match="not a regular file"):
        tilery.sweep("/dev/zero")
    (tmp_path / "wide.toml").write_text(SMALL, encoding="utf-16")
    with pytest.raises(tilery.Error, match="not UTF-8"):
        tilery.sweep(tmp_path / "wide.toml")
