"""The assembly loop on a simulated GPU: tune, edit the winner, rebuild, and see it served."""

import json
import re

import simulator

KEY = "m=16 n=16 k=64 batch=1 a=bf16:rows b=bf16:columns out=bf16:rows"


def test_an_edited_kernel_is_served_only_if_it_is_right(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(simulator.FOLDER / "cache"))
    out = tmp_path / "out"

    def command(*arguments, status=0):
        done = simulator.simulate("--", simulator.COMMAND, *arguments, "--device", "hip")
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout

    def rebuild(*arguments, status=0):
        return command("rebuild", out, *arguments, status=status)

    def served():
        sizes = ["16", "16", "64", "--transpose-b"]
        return json.loads(command("bench", "matmul", *sizes, "--json"))[0]["kernel"]

    (tmp_path / "log").write_text(f"tilewright: matmul device=hip:0 {KEY} -> any\n")
    assert "times are the simulator's" in command("tune", "--from-log", tmp_path / "log", out)
    _, pick = (out / "picks.txt").read_text().splitlines()
    assert pick.startswith("Simulated gfx942\t")
    monkeypatch.setenv("TILEWRIGHT_TUNED", str(out))
    [assembly] = out.glob("kernels/*.s")
    original = assembly.read_text()
    assert "0 of 1 kernels" in rebuild()

    def begin_with(code):
        assembly.write_text(re.sub(r"^tw_gemm\w+:.*", rf"\g<0>\n{code}", original, flags=re.M))

    begin_with("s_endpgm")
    assert ": wrong: " in rebuild(status=1)
    assert "edit=" not in served()

    begin_with("s_nop DELAY")
    assert ": ok, " in rebuild("--assembler-arg=-Wa,-defsym,DELAY=1", "--linker-arg=-O1")
    assert f"edit={out}/kernels/" in served()
    assert "1 of 1 kernels" in rebuild("--assembler-arg=-Wa,-defsym,DELAY=2")

    # A search that is held again keeps the edit.
    journal = out / "journal.txt"
    journal.write_text(re.sub(r"(log:1\t)\w+", r"\1other", journal.read_text()))
    command("tune", "--from-log", tmp_path / "log", out)
    assert "edit=" in (out / "picks.txt").read_text()

    source = assembly.with_suffix(".hip")
    source.write_text(source.read_text() + "// edited\n")
    assert "both" in rebuild(status=1)
    assert "DELAY" in assembly.read_text()
