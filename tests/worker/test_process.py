"""What an implementation does to its process reaches no other side, and no later row."""

from projects import benchmark

CHANGES = {
    "torch's default dtype": "torch.set_default_dtype(torch.bfloat16)",
    "torch's number of threads": "torch.set_num_threads(3)",
    "torch.backends.cudnn.allow_tf32": "torch.backends.cudnn.allow_tf32 = False",
    "torch.backends.cuda.flash_sdp_enabled": "torch.backends.cuda.enable_flash_sdp(False)",
    "torch.is_grad_enabled": "torch.set_grad_enabled(False)",
    "torch's default device": "torch.set_default_device('cpu')",
    "time.perf_counter_ns": "time.perf_counter_ns = lambda: 0",
    "torch.nn.functional.silu": "torch.nn.functional.silu = torch.relu",
    "torch.Tensor.__mul__": "torch.Tensor.__mul__ = torch.add",
    "torch.nn.Linear.forward": "torch.nn.Linear.forward = None",
    "aten/sin/CPU": "kept.append(torch.library.Library('aten', 'IMPL')) or kept[-1].impl('sin', abs, 'CPU')",
    "torch.backends.mkldnn.enabled": "kept.append(0); torch.backends.mkldnn.enabled = len(kept) < 20",
}
STATE = "(torch.get_default_dtype(), torch.backends.mkldnn.enabled, time.perf_counter_ns)"


def test_each_change_is_an_error_of_whoever_made_it_even_while_timed(project):
    project.repo.write(
        {
            "bench/b.py": benchmark(
                configs=f"grid(n=range({len(CHANGES) + 1}))",
                head=f"kept, changes, at_first = [], {[*CHANGES.values(), 'pass']}, {STATE}",
                ours="exec(changes[n])",
                theirs=f"assert {STATE} == at_first",
            )
        }
    )
    lines = project.bench("--repeat", "30", code=3)
    for n, name in enumerate(CHANGES):
        ours = lines[f"n{n}", "ours"]
        assert ours["status"] == "error" and name in ours["reason"], (name, ours["reason"])
        assert lines[f"n{n}", "theirs"]["status"] == "ok"
    assert lines[f"n{len(CHANGES)}", "ours"]["status"] == "ok"


def test_a_file_may_choose_settings_as_it_loads_but_not_replace_functions(project):
    project.repo.write({"bench/b.py": benchmark(head="torch.set_default_dtype(torch.float64)")})
    assert project.bench()["n1", "ours"]["inputs"] == "float64[16]"
    project.repo.write({"bench/b.py": benchmark(head="torch.nn.functional.silu = lambda x: x.relu()")})
    done = project.cli("bench", code=3)
    assert "replaces torch.nn.functional.silu" in " ".join(done.stdout.split())
