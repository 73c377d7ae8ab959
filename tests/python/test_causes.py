"""Another library's error becomes one line that still holds its cause."""

import importlib.util
import json

import pytest
import torch

import tilery
from llm_support import write_config
from tilery._base.causes import cause_of, failing_as
from tilery._frontends.torch.one_graph import capture_segment


def test_the_first_exception_is_named_if_it_says_more():
    def load(message):
        with failing_as("cannot load"):
            try:
                json.loads("{")
            except ValueError as error:
                raise OSError(message.format(error)) from error

    with pytest.raises(tilery.Error, match=r"OSError: no good \(caused by JSON.*: Expecting"):
        load("no\n  good")
    with pytest.raises(tilery.Error, match=r"OSError: no good: Expecting [^()]*\(char 1\)$"):
        load("no good:\n{}")


def test_a_long_message_keeps_both_ends():
    line = cause_of(ValueError("Unknown. Try:\n" + "this,\n" * 999 + "or upgrade."))
    assert line.startswith("Unknown. Try: this,")
    assert line.endswith("this, or upgrade.")
    assert len(line) < 700


def test_the_models_own_exception_is_not_hidden_by_dynamo():
    def refusing(x):
        raise ValueError("too narrow")

    with pytest.raises(tilery.Error, match=r"too narrow.* \(test_causes.py:\d+\)"):
        capture_segment(refusing, (torch.ones(2),), {})


@pytest.mark.parametrize("command", ["estimate", "llm"])
def test_a_field_of_the_wrong_type(command, cli, tmp_path):
    write_config(tmp_path, "llama", vocab_size=1000.0)
    (line,) = cli(command, f"hf:{tmp_path}", status=2).err.splitlines()
    assert "'vocab_size' expected int, got float" in line


@pytest.mark.parametrize("command", ["estimate", "llm"])
def test_a_name_that_transformers_does_not_know_is_traced_to_its_key(command, cli, tmp_path):
    write_config(tmp_path, "llama", hidden_act="swishy")
    assert "gives 'swishy' for hidden_act" in cli(command, f"hf:{tmp_path}", status=2).err


@pytest.mark.skipif(bool(importlib.util.find_spec("torchvision")), reason="it is installed")
def test_a_timm_backbone_asks_for_torchvision(cli, tmp_path):
    write_config(tmp_path, "detr")
    (line,) = cli("estimate", f"hf:{tmp_path}", status=2).err.splitlines()
    assert "torchvision" in line
