"""What Dynamo leaves eager shows in the report of `torch.compile`."""

import inspect

import pytest
import torch
from torch import nn

import tilery
from support import compiled, profiled

LINEAR, LSTM, X = nn.Linear(4, 4), nn.LSTM(4, 4), torch.ones(3, 2, 4)


@torch.compiler.disable
def hidden(x):
    return x * 2


def between(x):
    return LINEAR(hidden(LINEAR(x)))


def first(x):
    return LINEAR(hidden(x))


def last(x):
    return hidden(LINEAR(x))


def whole(x):
    return LINEAR(x)


def recurrent(x):
    return whole(LSTM(whole(x))[0])


def in_a_loop(x):
    for _ in range(2):
        x = whole(hidden(x))
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (between, "disable"),
        (first, "disable"),
        (last, "disable"),
        (recurrent, "recurrent"),
        (in_a_loop, "in_a_loop"),
    ],
)
def test_a_graph_break_is_unseen_work(function, reason):
    y, report = profiled(compiled(function, fullgraph=False), X)
    torch.testing.assert_close(y, function(X))
    assert (report["complete"], report["unseen_work"]) == (False, True)
    assert report["workload"]["batch"] == 3
    at_the_break, of_the_operators = report["notes"]
    assert reason in at_the_break
    assert report["host_ops"][0] in of_the_operators
    assert function.__name__ in of_the_operators
    with pytest.raises(tilery.Error, match=f"strict.*{reason}"):
        profiled(compiled(function, fullgraph=False, strict=True), X)


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return f"test_graph_breaks.py:{first + next(n for n, x in enumerate(lines) if words in x)})"


@pytest.mark.parametrize("function", [between, first, last, recurrent, in_a_loop])
def test_a_graph_break_names_its_line(function):
    line = line_of(function, "LSTM(" if function is recurrent else "hidden(")
    assert line in profiled(compiled(function, fullgraph=False), X)[1]["notes"][0]
    if function is not recurrent:  # which an estimate captures
        assert line in " ".join(tilery.estimate(function, (X,)).to_dict()["notes"])


def test_a_break_in_a_library_also_names_the_users_line(monkeypatch):
    monkeypatch.setattr("site.getsitepackages", lambda: ["/packages"])
    library = {"hidden": hidden}
    exec(compile("def helper(x):\n    return hidden(x)", "/packages/theirs.py", "exec"), library)

    def calling(x):
        return LINEAR(library["helper"](LINEAR(x)))

    places = f"(theirs.py:2, from {line_of(calling, 'helper')}"
    assert places in " ".join(tilery.estimate(calling, (X,)).to_dict()["notes"])
    assert places in profiled(compiled(calling, fullgraph=False), X)[1]["notes"][0]


def test_a_graph_is_whole_in_one_call_and_a_part_in_another():
    reports = [profiled(compiled(f, fullgraph=False), X)[1] for f in (whole, in_a_loop, whole)]
    assert [report["complete"] for report in reports] == [True, False, True]


class Decorated(nn.Module):
    @torch.no_grad()
    def forward(self, x):
        return LINEAR(x)


@pytest.mark.parametrize("model", [Decorated(), nn.Sequential(Decorated()), torch.no_grad()(whole)])
def test_wrappers_are_no_graph_break(model):
    assert profiled(compiled(model, fullgraph=False, strict=True), X)[1]["complete"]


def test_reaching_the_recompile_limit_makes_a_profile_incomplete():
    run = torch.compile(lambda x, name: x * len(name), backend="tilery")
    with torch._dynamo.config.patch(recompile_limit=1), tilery.profile() as whole:
        with tilery.profile() as first:
            run(torch.ones(4), "a")
        run(torch.ones(4), "bb")
    assert first.report.complete
    assert not whole.report.complete
    assert "recompile limit" in " ".join(whole.report.to_dict()["notes"])


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (lambda x, n: x > len(n), "aten.gt.Scalar"),
        (lambda x, n: x.roll(len(n)), "aten.roll.default"),
    ],
)
def test_so_does_every_later_call_past_the_limit(function, operator):
    run, other = compiled(function, fullgraph=False), compiled(whole)
    with torch._dynamo.config.patch(recompile_limit=1):
        run(X, "a"), run(X, "bb")
        _, report = profiled(lambda: (run(X, "ccc"), other(X)))
    assert (report["complete"], report["host_ops"]) == (False, [operator])
    assert "recompile limit for <lambda> in test_graph_breaks.py" in report["notes"][0]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_the_remedy_for_a_recurrent_layer_captures_it(kind):
    layer, head = compiled(kind(4, 4), fullgraph=False), compiled(whole)
    state = (X[:1], X[1:2]) if kind is nn.LSTM else X[:1]
    _, report = profiled(lambda: head(layer(X, state)[0]))
    assert not report["complete"]
    assert "allow_rnn = True" in report["notes"][0]
    torch.compiler.reset()
    with torch._dynamo.config.patch(allow_rnn=True):
        _, report = profiled(lambda: head(layer(X, state)[0]))
    gates = 4 if kind is nn.LSTM else 3
    assert (report["complete"], report["flops"]) == (True, 2 * 6 * 4 * 4 * (2 * gates + 1))
