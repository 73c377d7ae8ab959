"""Traces of requests, as they are published and as people save them."""

import pytest

import tilery
from tilery._workloads.serving import trace
from tilery._workloads.serving.trace import read_trace

EXPECTED = [0, 1.5, 62.25], [374, 1200, 9], [44, 7, 100]
AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
FORMS = {
    "azure": AZURE + "2023-11-16 23:59:00.2500000,374,44\n2023-11-16 23:59:01.7500000,1200,7\n"
    "2023-11-17 00:00:02.5000000,9,100\n",
    "vidur": "arrived_at,num_prefill_tokens,num_decode_tokens\n0.0,374,44\n1.5,1200,7\n62.25,9,100",
    "mooncake": '# a day\n{"timestamp": 0, "input_length": 374, "output_length": 44}\n\n'
    '{"output_length": 7, "timestamp": 1500, "input_length": 1200}\n'
    '{"timestamp": 62250, "input_length": 9, "output_length": 100}\n',
    "burstgpt": "Timestamp,Model,Request tokens,Response tokens\n5,a,374,44\n6,a,3,0\n"
    "6.5,a,1200,7\n67.25,a,9,100\n",
    "reordered": "Output Tokens,User,Time (ms),Input Tokens\n100,a,62250,9\n44,b,0,374\n"
    "7,c,1500,1200\n",
    "german": "\ufeffLast week;;\r\n;;\r\ntime;input;output\r\n0;374;44\r\n1,5;1.200;7\r\n"
    "62,25;9;100\r\n;;\r\nTotal;1.583;151\r\n",
    "american": AZURE + '11/16/2023 11:59:00.25 PM,374,44\n11/16/2023 11:59:01.75 PM,"1,200",7\n'
    "11/17/2023 12:00:02.50 AM,9,100\n",
    "day first": "timestamp\tprompt_tokens\tcompletion_tokens\n16.11.2023 23:59:00,25\t374\t44\n"
    "16.11.2023 23:59:01,75\t1200\t7\n17.11.2023 00:00:02,5\t9\t100\n",
    "zones": "time,isl,osl\n2023-11-16T23:59:00.25Z,374,44\n2023-11-17T00:59:01.75+01:00,1200,7\n"
    "2023-11-16T19:00:02.5-05:00,9,100\n",
    "serial days": AZURE
    + "".join(f"{45246 + t / 86400!r},{x},{y}\n" for t, x, y in zip(*EXPECTED, strict=True)),
}


@pytest.fixture
def read(tmp_path):
    def call(text, count=None):
        (tmp_path / "trace").write_bytes(text.encode())
        return read_trace(tmp_path / "trace", count)

    return call


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_requests(form, read):
    requests = read(FORMS[form])
    assert requests.arrivals == pytest.approx(EXPECTED[0], abs=1e-5)
    assert (requests.inputs, requests.outputs) == EXPECTED[1:]


@pytest.mark.parametrize(
    ("heading", "delimiter", "cells", "seconds"),
    [
        ("time_ms", ",", "0.000 12.345 20.5", [0, 0.012345, 0.0205]),
        ("time_ms", ",", "1.000 12.345", [0, 0.011345]),
        ("time_ms", ",", '0 "1,500"', [0, 1.5]),
        ("time", "\t", "999 1,000 1,001", [0, 1, 2]),
        ("time", ";", "999 1.000 1.001", [0, 1, 2]),
        ("time", ";", "0,5 1.000 1.001", [0, 999.5, 1000.5]),
        ("time", ";", "0.25 1.000 1.500", [0, 0.75, 1.25]),
        ("timestamp", ",", "0 1500", [0, 1.5]),
        ("timestamp", ",", "0 1.5 3.25", [0, 1.5, 3.25]),
        ("timestamp", ",", "1700000000 1700000060", [0, 60]),
        ("time", ",", "1700000000000 1700000000500", [0, 0.5]),
        ("time", ",", "45246.5 45246.75", [0, 6 * 3600]),
        ("time", ",", "23:59:58 23:59:59 00:00:01", [0, 1, 3]),
    ],
)
def test_a_column_of_times_is_read_as_a_whole(heading, delimiter, cells, seconds, read):
    rows = [[heading, "input_length", "output_length"], *([x, "5", "5"] for x in cells.split())]
    assert read("\n".join(map(delimiter.join, rows))).arrivals == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text",
    [
        "id,time,input,output\n#1,0,10,1\nsum,1,20,1\n",
        "input,output,note\n10,1,\n20,1,\n30,2,Total\n",
        "input,input_tokens,output_tokens\nhello,10.000,1\ngoodbye,20.000,1\n",
    ],
)
def test_other_columns_neither_make_nor_hide_a_request(text, read):
    assert read(text).inputs == [10, 20]


def test_what_is_left_out_is_said(read):
    assert "1 failure" in " ".join(read(FORMS["burstgpt"]).notes)
    assert "from line 8" in " ".join(read(FORMS["german"]).notes)


def test_equal_hashes_are_equal_prefixes(read):
    line = '{"input_length": 1100, "output_length": 1, "hash_ids": %s}\n'
    requests = read(line % [70, 80, 90] + line % [70.0, 80.0, 5.0])
    assert requests.prefixes == [[0, 1, 2], [0, 1, 3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,input,output\n0,5,5\n\n1,x5,5\n", r"line 4, column 2 \(input\): 'x5' is not a num"),
        ("time,input,output\n0,5,-5\n", r"line 2, column 3 \(output\)"),
        ("time,input,output\n0,5,0\n", r"line 2, column 3 \(output\)"),
        ("time,input,output\n0,5.5,5\n", r"line 2, column 2 \(input\)"),
        ("time,input,output\n0,5\n", r"line 2, column 3 \(output\): an empty cell"),
        ("time,input,output\n0,5,5,5\n", "line 2, column 4"),
        ("time,input,output\nsoon,5,5\n", r"line 2, column 1 \(time\): 'soon'"),
        ("time,input,output\n0,99999999,5\n", "line 2, column 2.*to 16,777,216"),
        (AZURE + "2023-02-30 10:00:00,5,5\n", r"line 2, column 1 \(TIMESTAMP\)"),
        (AZURE + "15:46.7,5,5\n", "line 2, column 1.*lost its date and hour"),
        (AZURE + "11/16/2023 18:15,5,5\n11/16/2023 18:16,5,5\n", "lost their seconds"),
        (AZURE + "01/02/2024 10:00:00,5,5\n01/03/2024 10:00:00,5,5\n", "day or the month first"),
        ('{"input_length": 5, "output_length": 5}\n{"input_length": 5,}', "line 2, column 20"),
        ('{"input_length": 5, "output_length": null}', r"line 1, column 2 \(output_length\)"),
        ("isl,prompt_tokens,output\n1,2,3\n", "line 1: both isl and prompt_tokens"),
        ("time,input,output\n0,12.500,5\n", r"line 2, column 2 \(input\)"),
        ("time;input;output\n0;5;5\n1.500;5;5\n", "a decimal point or thousands"),
        ('[{"input_length": 5, "output_length": 5}]', "an object on each line"),
        ("a,b\n1,2\n", "no line is a header"),
        ("input,output\n", "no requests"),
    ],
)
def test_a_mistake_is_named_by_its_place(text, cause, read):
    with pytest.raises(tilery.Error, match=cause):
        read(text)


def test_a_trace_past_the_limits_is_refused(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(trace.MAX_BYTES + 1)
    with pytest.raises(tilery.Error, match="limit"):
        read_trace(tmp_path / "huge.csv")
    monkeypatch.setattr(trace, "MAX_REQUESTS", 2)
    with pytest.raises(tilery.Error, match="limit of 2 requests"):
        read(FORMS["vidur"])
    assert read(FORMS["vidur"], 2).inputs == [374, 1200]
