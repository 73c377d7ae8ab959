"""Reports made by hand, so that a price can be tested without a simulation."""

import tilery


def report_of(chip="edge", cycles=1_000_000, matrix_type="bf16", options=None, **keys):
    """One launch of one kernel. `keys` are counters, or keys of the report."""
    stored = tilery.Report(tilery._native.Report()).to_dict()
    counters = {name: keys.pop(name, 0) for name in stored["counters"]} | {"cycles": cycles}
    kernel = {
        "name": keys.pop("kernel", "contract_0"),
        "source": "fc",
        "mapping": "",
        "cores": 0,
        "launches": 1,
        "flops": 2 * counters["matrix_macs"],
        "matrix_type": matrix_type,
        "counters": counters,
    }
    del stored["cost"]
    stored |= {"target": "sim", "chip": tilery.Chip.load(chip).to_dict(), "launches": 1}
    report = tilery.Report.from_dict(stored | {"counters": counters, "kernels": [kernel]} | keys)
    return report.reprice(options) if options else report


def cost_of(*arguments, **keys):
    report = report_of(*arguments, **keys).to_dict()
    assert report["cost"], report["notes"]
    return report["cost"] | {"energy_joules": report["energy_joules"]}


def changed(preset, settings):
    return tilery.Chip.load(preset).replace(settings)
