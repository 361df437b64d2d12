"""Weft as a new user gets it, outside the checkout."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from harness import BIN, ROOT, Weft

DIGITS = ROOT / "examples/digits"
CONSUMER = Path(__file__).parent / "consumer"
TOOLCHAIN = [
    "-GNinja",
    "-DCMAKE_C_COMPILER=clang",
    "-DCMAKE_CXX_COMPILER=clang++",
    "-DCMAKE_LINKER_TYPE=LLD",
]
NO_COMPILER = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "ONNX", "Protobuf")]


def call(*command, **details):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **details)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(source, folder, *options, prefix=""):
    call(
        "cmake",
        "-S",
        source,
        "-B",
        folder,
        *TOOLCHAIN,
        f"-DCMAKE_PREFIX_PATH={prefix};{sys.prefix}",
        *options,
    )
    call("cmake", "--build", folder)
    return folder


def check_consumer(folder, *options, prefix=""):
    built = build(
        CONSUMER, folder / "consumer", f"-DEXAMPLES={ROOT}/examples", *options, prefix=prefix
    )
    assert call(built / "classify", Weft(folder).compile(DIGITS / "digits.onnx")) == "It is a 1.\n"
    return built


def check_program(prefix, name, model):
    """With no environment, from another folder, and with no library from the toolchain."""
    program = prefix / "bin" / name
    printed = call(program, "run", model, "--input", DIGITS / "three.npz", env={}, cwd="/")
    assert "at index 3" in printed
    assert sys.prefix not in call("/usr/bin/ldd", program, env={})


def test_an_installation_can_be_moved_and_linked(tmp_path):
    call("cmake", "--install", BIN.parent, "--prefix", tmp_path / "first")
    prefix = Path(shutil.move(tmp_path / "first", tmp_path / "a new place"))
    check_program(prefix, "weft", DIGITS / "digits.onnx")
    check_program(prefix, "weft-run", Weft(tmp_path).compile(DIGITS / "digits.onnx"))
    call(check_consumer(tmp_path, prefix=prefix) / "two_layers")


@pytest.mark.full
def test_the_archive(tmp_path):
    call("cpack", "--config", BIN.parent / "CPackConfig.cmake", "-B", tmp_path)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    prefix = next((tmp_path / "unpacked").iterdir())
    check_program(prefix, "weft", DIGITS / "digits.onnx")
    check_consumer(tmp_path, "-DWEFT_COMPONENTS=runtime", *NO_COMPILER, prefix=prefix)


@pytest.mark.full
def test_a_shared_runtime_needs_no_compiler(tmp_path):
    options = ["-DWEFT_RUNTIME_ONLY=ON", "-DBUILD_SHARED_LIBS=ON", *NO_COMPILER]
    prefix = tmp_path / "prefix"
    call("cmake", "--install", build(ROOT, tmp_path / "build", *options), "--prefix", prefix)
    shutil.rmtree(tmp_path / "build")
    assert list(prefix.glob("lib*/libweft_runtime.so"))
    check_program(prefix, "weft-run", Weft(tmp_path).compile(DIGITS / "digits.onnx"))
    check_consumer(tmp_path, *NO_COMPILER, prefix=prefix)


@pytest.mark.full
def test_fetch_content(tmp_path):
    commit = call("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    check_consumer(
        tmp_path, f"-DWEFT_GIT={ROOT.as_uri()}", f"-DWEFT_COMMIT={commit}", "-DWEFT_RUNTIME_ONLY=ON"
    )
