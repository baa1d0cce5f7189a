import subprocess
import sys
import time

import pynvml
import pytest
from fakes import QUERIES_OF_STATE, Card, install_nvml
from users import ALICE, BOB, as_user, folder_like_tmp, needs_root

from nightbench.compare.side_by_side import SideBySide
from nightbench.devices import gpus, leases
from nightbench.doctor import cards as doctor
from nightbench.errors import NightbenchError, UsageError
from nightbench.method import Method
from nightbench.runner import compile_ahead
from nightbench.runner.leased import LeasedDevices
from nightbench.runner.worker import Worker
from nightbench.runner.workspace import Workspace


@pytest.fixture
def cards(monkeypatch, tmp_path):
    cards = [Card(f"GPU-{letter * 8}") for letter in "abcd"]
    install_nvml(monkeypatch, cards)
    monkeypatch.setattr(leases, "LEASE_FOLDER", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return cards


@pytest.mark.parametrize(
    ("mask", "indexes"),
    [
        ("2", [2]),
        ("3,1", [3, 1]),
        ("GPU-bbbbbbbb", [1]),
        ("GPU-cc, 0", [2, 0]),
        ("", []),
        ("-1", []),
        ("1,9,2", [1]),
    ],
)
def test_the_mask_is_read_as_cuda_reads_it(cards, monkeypatch, mask, indexes):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    assert [gpu.index for gpu in gpus.allowed()] == indexes
    with leases.lease(0.3) as machine:
        assert machine.device_uuid == (cards[indexes[0]].uuid if indexes else None)


@pytest.mark.parametrize(("mask", "message"), [("7", "names none"), ("GPU-", "names none"), ("MIG-1", "MIG")])
def test_a_mask_that_names_no_whole_gpu_is_refused(cards, monkeypatch, mask, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
    with pytest.raises(UsageError, match=message):
        gpus.allowed()


def test_among_mixed_models_a_run_keeps_to_one_and_an_index_needs_an_order(cards, monkeypatch):
    cards[1].model = "NVIDIA A100"
    assert [gpu.index for gpu in gpus.allowed()] == [0, 2, 3]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(UsageError, match="ambiguous"):
        gpus.allowed()
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert [gpu.model for gpu in gpus.allowed()] == ["NVIDIA A100"]


def test_the_least_used_free_gpu_inside_the_mask_is_taken(cards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3")
    cards[1].pids, cards[2].utilisation = [5], 30
    with leases.lease(0.3) as first, leases.lease(0.3) as second, leases.lease(0.3) as third:
        assert [machine.device_index for machine in (first, second, third)] == [3, 2, 1]


def test_unsupported_queries_do_not_stop_a_lease(cards, monkeypatch):
    install_nvml(monkeypatch, cards, unsupported=(*QUERIES_OF_STATE, "SystemGetDriverVersion"))
    with leases.lease(0.3) as machine:
        assert (machine.device_index, machine.driver) == (0, None)


def test_a_lease_is_waited_for_and_freed_when_its_holder_is_killed(cards, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    hold = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]): input('held\\n')"
    command = [sys.executable, "-c", hold, tmp_path / f"nightbench-{cards[0].uuid}.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(NightbenchError, match="held every allowed GPU"), leases.lease(0.3):
            pass
        holder.kill()
    with leases.lease(0.3) as machine:
        assert machine.device_index == 0


def test_a_busy_card_is_waited_for_and_taken_anyway_at_the_deadline(cards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    cards[0].pids = [5, 6, 7]
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda _: cards[0].pids.pop())
        with leases.lease(600, quiet=True):
            assert not cards[0].pids
    cards[0].pids = [5]
    with leases.lease(0.3, quiet=True) as machine:
        assert machine.device_index == 0


@pytest.mark.parametrize("query", ["Init", "DeviceGetUUID"])
def test_a_broken_driver_is_an_error_and_not_a_night_on_the_cpu(cards, monkeypatch, query):
    def mismatch(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    monkeypatch.setattr(pynvml, f"nvml{query}", mismatch)
    with pytest.raises(NightbenchError, match="see nvidia-smi"):
        gpus.allowed()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not gpus.allowed()


def test_the_worker_sees_the_leased_uuid_alone_and_never_falls_back_to_the_cpu(cards, monkeypatch, project):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    cards[3].utilisation = 90
    python = project.folder / "python"
    python.write_text(f'#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES" > "$0.mask"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    workspace = Workspace(project.configure(measure='python = "./python"'), [], Method())
    with leases.lease(0.3) as machine, pytest.raises(NightbenchError, match="there is a GPU, but torch"):
        Worker(workspace, machine).opened()
    assert python.with_suffix(".mask").read_text().strip() == machine.device_uuid == cards[1].uuid


def test_a_card_whose_driver_is_not_loaded_is_not_taken_for_no_card(cards, monkeypatch, tmp_path):
    def fail():
        raise gpus.pynvml.NVMLError(gpus.pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(gpus.pynvml, "nvmlInit", fail)
    monkeypatch.setattr(gpus, "_PCI_DEVICES", tmp_path)
    assert gpus.allowed() == []
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/vendor").write_text("0x10de\n")
    with pytest.raises(NightbenchError, match="NVML cannot start"):
        gpus.allowed()


def leased_index():
    with leases.lease(0) as machine:
        return machine.device_index


@needs_root
def test_users_take_turns_at_a_card_whoever_made_its_lock(cards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    with folder_like_tmp() as folder:
        monkeypatch.setattr(leases, "LEASE_FOLDER", folder)
        assert [as_user(user, leased_index) for user in (ALICE, BOB, ALICE)] == [2, 2, 2]
        with leases.lease(0):
            assert "held every allowed GPU" in str(as_user(BOB, leased_index))
        (lock,) = folder.iterdir()
        lock.chmod(0o600)
        assert f"cannot open the lock {lock}" in str(as_user(BOB, leased_index))


def test_indexes_leave_out_a_card_that_we_may_not_open_as_cudas_do(cards, monkeypatch):
    cards[0].forbidden = True
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert [gpu.uuid for gpu in gpus.allowed()] == [cards[1].uuid, cards[2].uuid]
    assert "1 more that this user may not open" in findings()["note"].text


def findings():
    return {check.level: check for check in doctor.checks()}


@pytest.mark.parametrize(
    ("state", "name", "cure"),
    [
        ({"mig": True}, "MIG mode", "-mig 0"),
        ({"compute_mode": pynvml.NVML_COMPUTEMODE_PROHIBITED}, "PROHIBITED", "-c DEFAULT"),
    ],
)
def test_a_card_that_cannot_be_measured_is_passed_over_or_refused_by_name(
    cards, monkeypatch, state, name, cure
):
    vars(cards[0]).update(state)
    assert leased_index() == 1 and name in findings()["note"].text
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(NightbenchError, match=f"{name}.*{cure}"):
        leased_index()
    assert name in findings()["problem"].text and findings()["problem"].cure.endswith(cure)


@pytest.fixture
def exclusive(cards, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    cards[0].compute_mode = pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
    return cards[0]


def test_an_exclusive_card_is_taken_only_while_it_is_empty(exclusive):
    assert leased_index() == 0 and "nvidia-cuda-mps-control" in findings()["problem"].cure
    exclusive.pids = [5]
    with pytest.raises(NightbenchError, match="EXCLUSIVE_PROCESS"):
        leased_index()


def test_under_mps_a_card_takes_several_processes_and_only_clients_make_it_busy(
    exclusive, monkeypatch, tmp_path
):
    (tmp_path / "control").touch()
    exclusive.pids, clients = [5], []
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", lambda pid: "nvidia-cuda-mps-server")
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses", lambda card: clients)
    with leases.lease_if_free() as machine:
        assert machine and not gpus.why_one_process(machine)
    clients.append(6)
    with leases.lease_if_free() as machine:
        assert not machine
    assert "problem" not in findings()
    monkeypatch.setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "50")
    assert "only 50% of the card" in findings()["problem"].text


def test_an_exclusive_card_compiles_nothing_ahead_and_refuses_a_comparison_by_name(exclusive, project):
    with LeasedDevices(Workspace(project.configure(measure="compile_jobs = 4"), [], Method())) as devices:
        assert compile_ahead._jobs_at(devices.held[0]) == 0
        with pytest.raises(NightbenchError, match=r"EXCLUSIVE_PROCESS.*start MPS"):
            SideBySide(devices)
