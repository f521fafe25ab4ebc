"""What `vagrant up` and `vagrant reload` copy into the box."""

import re
import subprocess

from support import ROOT, need

SOURCES = ("testbed/results/folder.py", "testbed/engine/port.py")
COMPILED = (
    "testbed/engine/clock.cpython-311-x86_64-linux-gnu.so",
    "testbed/engine/compiled.sha256",
)


def write(folder, names, text):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_the_box_gets_every_source_and_keeps_the_engine_that_it_compiled(tmp_path):
    checkout, box = tmp_path / "checkout", tmp_path / "box"
    write(checkout, (*SOURCES, COMPILED[1], "results/run/results.json"), "the checkout's")
    write(box, (*COMPILED, "testbed/removed.py"), "the box's")
    listed = re.search(r"rsync__exclude: \[(.*?)\]", (ROOT / "Vagrantfile").read_text(), re.S)[1]
    excludes = [f"--exclude={pattern}" for pattern in re.findall(r'"(.*?)"', listed)]
    subprocess.run([need("rsync"), "-a", "--delete", *excludes, f"{checkout}/", box], check=True)
    found = {str(f.relative_to(box)): f.read_text() for f in box.rglob("*") if f.is_file()}
    assert found == dict.fromkeys(SOURCES, "the checkout's") | dict.fromkeys(COMPILED, "the box's")
