"""The saved guest: when it is made again, and that guests really start from it."""

import os
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from testbed import CannotRun
from testbed.vm import image, qemu, snapshot
from testbed.vm.guest import Guest


@pytest.fixture
def guest(tmp_path, monkeypatch):
    """An image whose saved state is the number of the boot that made it."""
    boots = []

    def boot_and_save(command, mapped, folder):
        boots.append(mapped)
        with (folder / "saved").open("a") as saved:
            saved.write(str(len(boots)))

    monkeypatch.setattr(image, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(snapshot, "require", lambda _: sys.executable)
    monkeypatch.setattr(snapshot, "_boot_and_save", boot_and_save)
    (tmp_path / "initramfs.cpio").touch()
    return image.Image(tmp_path)


def state(guest, *options):
    with snapshot.obtain(guest, lambda _: list(options)) as saved:
        return int(os.read(saved.fileno(), 99))  # as QEMU does


def test_a_guest_is_saved_again_once_a_module_in_it_has_changed(guest, tmp_path, monkeypatch):
    module = tmp_path / "module.py"
    module.write_text("before")
    monkeypatch.setattr(snapshot, "output_of", lambda _: f'[[], ["{module}"]]')
    assert [state(guest), state(guest), state(guest, "-m", "2G"), state(guest)] == [1, 1, 2, 1]
    module.write_text("afterwards")
    assert [state(guest), state(guest)] == [3, 3]
    for size in range(9):
        state(guest, str(size))
    assert len(list((tmp_path / "cache").glob("*.saved"))) == snapshot._MOST_KEPT


def test_the_files_that_are_watched_include_the_worker_and_its_libraries(guest, tmp_path):
    state(guest)
    [saved] = (tmp_path / "cache").glob("*.saved")
    for name in ("lab/worker.py", "agent/switch.py", "vm/server.py", "rtnl/rtmsg.py", "libc.so"):
        assert name in saved.read_text()
    assert "pyroute2/ndb" not in saved.read_text()
    assert saved.stat().st_mode & 0o077 == 0


@pytest.fixture
def real_image():
    try:
        qemu.check_available()
    except CannotRun as error:
        pytest.skip(str(error))
    return image.obtain()


def test_a_damaged_saved_guest_does_not_keep_the_vm_from_booting(real_image, tmp_path, monkeypatch):
    # The first is saved without its state. The second fails, since a plain boot is quicker.
    boot_and_save = Mock(side_effect=[None, OSError("the disk is full")])
    monkeypatch.setattr(snapshot, "_boot_and_save", boot_and_save)
    monkeypatch.setattr(image, "obtain", lambda: real_image)
    monkeypatch.setattr(image, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(qemu, "kvm_works", lambda _: False)
    with Guest() as guest:
        assert list(guest.start(["echo", "booted"]).lines()) == ["booted\n"]
    assert (boot_and_save.call_count, list(tmp_path.glob("*.saved"))) == (2, [])


def test_guests_start_from_the_saved_one_with_todays_clock_and_files(
    real_image, tmp_path, monkeypatch
):
    printed, next_week = [], time.time() + 7 * 86400  # The saved guest may be only seconds old.
    monkeypatch.setattr("testbed.vm.guest.time", Mock(wraps=time, time=lambda: next_week))
    for word in ("first", "second"):
        (tmp_path / "word").write_text(f"{word}\n")
        script = f"cat {tmp_path}/word /proc/sys/kernel/random/uuid; date +%s"
        with Guest() as guest:
            guest.boot()
            printed.append(list(guest.start(["sh", "-c", script]).lines()))
            argv = Path(f"/proc/{guest._boot._qemu.pid}/cmdline").read_text()
        assert ("-incoming" in argv) != qemu.kvm_works(real_image)
    words, uuids, clocks = zip(*printed, strict=True)
    assert ([word.strip() for word in words], len(set(uuids))) == (["first", "second"], 2)
    assert int(clocks[1]) == pytest.approx(next_week, abs=300)
