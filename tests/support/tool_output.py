"""JSON as Google Benchmark, nvbench and pytest-benchmark write it. In each, ours takes 2 us and theirs 3."""

import json


def google_benchmark(names=("BM_gemm/ours/64/manual_time", "BM_gemm/theirs/64/manual_time"), more=()):
    def run(name, real_time, **more):
        times = {"real_time": real_time, "cpu_time": 9e5, "time_unit": "ns"}
        return {"name": name, "run_name": name, "run_type": "iteration", "iterations": 10, **times, **more}

    runs = []
    for name, time in zip(names, (2000, 3000), strict=True):
        runs += [run(name, time + error, repetition_index=0) for error in (-100, 0, 900)]
        runs += [
            run(name, figure, run_type="aggregate", aggregate_name=kind) | {"name": f"{name}_{kind}"}
            for kind, figure in (("mean", time + 267), ("median", time), ("cv", 0.2))
        ]
    runs += [
        {"name": "BM_gemm_BigO", "run_name": "BM_gemm", "big_o": "N"},
        *(run(n, 0, **m) for n, m in more),
    ]
    return json.dumps({"context": {"date": "2025-05-06T07:08:09+02:00"}, "benchmarks": runs}, indent=2)


def nvbench(skip_reason=None):
    def state(side, seconds):
        axes = [("Variant", "string", side), ("Elements", "int64", "64")]
        times = {"nv/cold/time/cpu/mean": 1, "nv/cold/time/gpu/mean": seconds, "nv/batch/time/gpu/mean": 1e-7}
        summaries = [
            {"tag": tag, "data": [{"name": "value", "type": "float64", "value": str(time)}]}
            for tag, time in times.items()
        ]
        axis_values = [dict(zip(("name", "type", "value"), axis, strict=True)) for axis in axes]
        return {"device": 0, "axis_values": axis_values, "summaries": summaries, "is_skipped": False}

    states = [state("ours", 2e-6), state("theirs", 3e-6)]
    if skip_reason:
        states[0] |= {"is_skipped": True, "skip_reason": skip_reason, "summaries": None}
    benchmarks = [{"name": "gemm", "devices": [0], "states": states}]
    return json.dumps(
        {"meta": {}, "devices": [{"id": 0, "name": "H100"}], "benchmarks": benchmarks}, indent=2
    )


def pytest_benchmark(spell=lambda side: side):
    benchmarks = [
        {
            "name": f"test_gemm[{side}-64]",
            "fullname": f"test_a.py::test_gemm[{side}-64]",
            "params": {"side": spell(side), "n": 64},
            "param": f"{side}-64",
            "stats": {"min": 1e-6, "mean": 5e-6, "median": seconds, "data": [1e-6, seconds, 9e-6]},
        }
        for side, seconds in (("ours", 2e-6), ("theirs", 3e-6))
    ]
    document = {"machine_info": {}, "commit_info": {}, "benchmarks": benchmarks}
    return json.dumps(document | {"datetime": "2025-05-06T05:08:09.123456+00:00"}, indent=4)
