"""Each way to install, outside the checkout. scripts/packages.sh runs those that need a build."""

import re
import shutil
import subprocess
import zipfile

import pytest
from e2e_harness import BUILD, MIB, SIM, SOURCES, lines, namespace, only, shell, site_of
from python_package import ROOT, WHEEL, Environment

needs_packages = pytest.mark.skipif(not WHEEL, reason="scripts/packages.sh runs this")


def trace_a_program(machine, environment):
    shutil.copy(SOURCES / "driver.py", machine.folder)
    body = """
        use_cuda()
        with vramtap.region("work") as work:
            allocate(12 * MIB)
        print(work.peak)
    """
    command = [environment.command, "run", "-o", "run", *environment.script(machine, body)]
    result = machine.plain(command)
    assert result.outcome == (0, f"{12 * MIB}\n"), result.stderr
    assert "12.0 MiB" in result.stderr
    machine.stage = environment.engine
    frames = site_of(machine.device(), 12 * MIB)["frames"]
    assert {frame["kind"] for frame in frames} == {"python", "native"}
    assert machine.vramtap("report", "run", "--html", "page.html").status == 0

    dry = [environment.command, "run", "--dry", "--gpu", "B200", "-o", "dry"]
    result = machine.plain([*dry, *environment.script(machine, body.replace("12", "99_000"))])
    assert result.outcome == (0, f"{99_000 * MIB}\n"), result.stderr
    assert "This is a dry run for B200" in result.stderr


def quickest_build():
    """Variables for pip: the main build's settings, if ccache has what that compiled."""
    main = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M))
    if main.get("VRAMTAP_CCACHE") != "ON" or not BUILD.is_relative_to(ROOT):
        # Optimising would double the time, and the other builds do it.
        return {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    return {
        "CXX": main["CMAKE_CXX_COMPILER"],
        "SKBUILD_BUILD_DIR": str(BUILD.relative_to(ROOT)),  # in pip's clone
        "SKBUILD_CMAKE_BUILD_TYPE": main["CMAKE_BUILD_TYPE"],
        "CMAKE_ARGS": f"-DVRAMTAP_CCACHE=ON -DVRAMTAP_WERROR={main['VRAMTAP_WERROR']}",
    }


@needs_packages
def test_the_git_url_installs_and_traces(machine):
    environment = Environment(machine.root / "fresh")
    done = environment.pip_install(f"git+file://{ROOT}", **quickest_build())
    assert done.returncode == 0, done.stdout
    trace_a_program(machine, environment)


@needs_packages
@pytest.mark.parametrize("name", ["fresh", "with a space"])
def test_the_wheel_installs_and_traces(machine, name):
    environment = Environment(machine.root / name)
    done = environment.pip_install("--no-index", WHEEL)
    assert done.returncode == 0, done.stdout
    trace_a_program(machine, environment)


@needs_packages
def test_the_wheel_needs_nothing_but_glibc_2_28_and_has_each_licence(tmp_path):
    zipfile.ZipFile(WHEEL).extractall(tmp_path)
    engine = tmp_path / "vramtap/_engine"
    files = [file for folder in ("bin", "lib") for file in (engine / folder).rglob("*")]
    binaries = [file for file in files if file.is_file() and file.suffix != ".py"]
    command = ["readelf", "--dynamic", "--version-info", *binaries]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    needed = set(re.findall(r"Shared library: \[(.*)\]", text)) - {file.name for file in files}
    glibc = {"libc", "libm", "libdl", "librt", "libpthread", "ld-linux-x86-64"}
    assert {name.split(".")[0] for name in needed} <= glibc
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28
    searched = ":".join(re.findall(r"path: \[(.*)\]", text)).split(":")
    assert [folder for folder in searched if not folder.startswith("$ORIGIN")] == []

    licensed = " ".join(file.parent.name for file in engine.glob("licences/*/*")).lower()
    names = "protobuf elfutils libunwind zstd zlib lzma fmt spdlog cli11 nlohmann d3 stdcxx"
    assert [name for name in names.split() if name not in licensed] == []
    assert "Apache License" in only(list(tmp_path.glob("*.dist-info/licenses/LICENSE"))).read_text()


@needs_packages
def test_pip_names_the_system_packages_that_are_missing(machine):
    hidden = "CMAKE_DISABLE_FIND_PACKAGE_spdlog=ON;CMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"
    environment = Environment(machine.root / "fresh")
    done = environment.pip_install(f"git+file://{ROOT}", SKBUILD_CMAKE_DEFINE=hidden)
    assert done.returncode != 0
    assert "apt-get install libspdlog-dev libcli11-dev\n" in done.stdout


def test_after_cmake_install_the_bare_name_is_enough(machine):
    """In a mount namespace, with an empty /usr/local and a loader's cache of its own."""
    install = """
        set -e
        mkdir etc && cp -a /etc/ld.so.conf* etc
        cmake=$(command -v cmake)
        for folder in /usr/local/bin /usr/local/lib /usr/local/include /var/cache/ldconfig; do
          mount -t tmpfs none $folder
        done
        mount --bind etc /etc
        "$cmake" --install "$BUILD" --prefix /usr/local >/dev/null
        LD_PRELOAD=libvramtap.so VRAMTAP_OUT=run exec "$@"
    """
    command = [*namespace("--mount"), "sh", "-c", install, "sh", *shell()]
    script = lines("context 0", "alloc a 5M")
    result = machine.plain(command, script, BUILD=BUILD, LD_LIBRARY_PATH=SIM, PATH="/usr/bin:/bin")
    assert result.status == 0, result.stderr
    assert machine.device()["allocated"]["peak"] == 5 * MIB
