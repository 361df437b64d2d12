"""Files as people save them, and writes that go wrong."""

import functools
import io
import resource
import signal
import subprocess
import time
import zipfile

import numpy as np
import onnx
import pytest
from harness import BIN, CPU_FLAGS, assert_close, make_model, random, reference

INPUTS = {"x": random(3, 2, 40)}
MODEL = make_model("y = MatMul(x, w)", INPUTS, {"w": random(40, 3)}, symbols={"x": ["n", 2, 40]})


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_form_of_npy(weft, version, order, dtype):
    with (weft.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, INPUTS["x"].astype(dtype, order), version)
    expected = weft.save_arrays(reference(MODEL, INPUTS), "expected.npz")
    weft.call("run", weft.save(MODEL), "--interpret", "--input", "x=x.npy", "--expect", expected)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", ">f2", ">i8", "f8"])
def test_compressed_npz(weft, shape, dtype):
    x = (np.arange(np.prod(shape)) % 3).reshape(shape).astype(dtype, "F")
    np.savez_compressed(weft.folder / "x.npz", x=x)
    plain = x.astype(x.dtype.newbyteorder("="))
    model = weft.save(make_model("y = Identity(x)", {"x": plain}))
    weft.call("run", model, "--input", "x.npz", "--output", "y.npz")
    np.testing.assert_array_equal(np.load(weft.folder / "y.npz")["y"], plain, strict=True)


@pytest.mark.parametrize("wanted, given", [(np.float32, np.float64), (np.int64, np.int32)])
def test_another_type_gets_the_cure(weft, wanted, given):
    model = weft.save(make_model("y = Neg(x)", {"x": np.ones(3, wanted)}))
    message = weft.refusal("run", model, "--input", weft.save_arrays({"x": np.ones(3, given)}))
    assert f"save it with .astype(np.{wanted.__name__})" in message


def test_an_npz_that_claims_more_than_it_holds(weft):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100))
        archive.filelist[0].file_size = 2**31 - 1
    (weft.folder / "x.npz").write_bytes(file.getvalue())
    assert "damaged" in weft.refusal("run", weft.save(MODEL), "--input", "x.npz")


@pytest.mark.parametrize("suffix", [".onnxtxt", ".wir"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_from_windows(weft, suffix, encoding):
    model = make_model("a = Relu(x)\ny = Neg(a)", INPUTS)
    text = f"# A comment\n{onnx.printer.to_text(model)}".replace("( y)", "(float[3, 2, 40] y)")
    if suffix == ".wir":
        text = "// A comment\n" + weft.call("opt", weft.save(model))
    (weft.folder / f"m{suffix}").write_text(text, encoding, newline="\r\n")
    assert_close(weft.run(f"m{suffix}", INPUTS), reference(model, INPUTS))


def test_a_missing_cpu_feature_is_named(weft):
    artifact = weft.compile(MODEL, "--cpu", "x86-64-amx")
    status = 0 if "amx_bf16" in CPU_FLAGS else 1
    report = weft.call("run", artifact, "--input", weft.save_arrays(INPUTS), status=status)
    assert ("which this CPU lacks" in report and "amx-tile" in report) == (status == 1)


def test_every_byte_that_matters_is_checked(weft):
    artifact = weft.compile(MODEL)
    whole, expected = artifact.read_bytes(), reference(MODEL, INPUTS)
    command = [BIN / "weft-run", "run", artifact, "--input", weft.save_arrays(INPUTS)]
    command += ["--expect", weft.save_arrays(expected, "expected.npz")]
    for at in [*range(24), *range(24, len(whole), 397)]:
        artifact.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        result = subprocess.run(command, capture_output=True, text=True)
        is_padding = result.returncode == 0 and whole[at] == 0
        assert is_padding or (result.returncode == 1 and str(artifact) in result.stderr), at


def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))


@pytest.mark.parametrize("command, output", [("compile", "-o"), ("run", "--output")])
def test_a_full_disk_leaves_the_old_file(weft, command, output):
    # The first stores the weight, and the second writes all that it expands to.
    weights = {"w": random(100_000 if command == "compile" else 1)}
    model = weft.save(make_model("y = Expand(w, n)", {"n": np.array([1])}, weights))
    np.save(weft.folder / "n.npy", [100_000])
    (weft.folder / "out").mkdir()
    (weft.folder / "out/old").write_text("old")
    options = ["--bind", "n=n.npy"] + (["--interpret"] if command == "run" else [])
    arguments = [BIN / "weft", command, model, output, "out/old", *options]
    result = subprocess.run(
        arguments, cwd=weft.folder, capture_output=True, text=True, preexec_fn=fill_the_disk
    )
    assert (result.returncode, "cannot write 'out/old'" in result.stderr) == (1, True), (
        result.stderr
    )
    assert [path.read_text() for path in (weft.folder / "out").iterdir()] == ["old"]


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_the_old_file(weft, interrupt):
    body = " ".join(f"v{i + 1} = Pad(v{i}, pads) " for i in range(300)) + "y = Softmax(v300)"
    model = weft.save(make_model(body, {"v0": random(5)}, {"pads": [1, 2]}))
    (weft.folder / "out").mkdir()
    (weft.folder / "out/old").write_text("old")
    command = [BIN / "weft", "compile", model, "-o", "out/old", "--dump-ir", "ir"]
    heed_interrupts = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=weft.folder, preexec_fn=heed_interrupts) as process:
        while process.poll() is None and not (weft.folder / "ir").exists():
            time.sleep(0.001)
        process.send_signal(interrupt)
    assert process.returncode == -interrupt
    assert [path.read_text() for path in (weft.folder / "out").iterdir()] == ["old"]
