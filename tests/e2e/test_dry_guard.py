"""vramtap-guard: a job sees its own changes to files, and afterwards none of them is there."""

import os
import shutil
import signal
import subprocess
import textwrap

import pytest
from e2e_harness import GIB, namespace
from guarded_project import bash, python, snapshot, write

NOBODY = 65534


def compile_static(project, source, *options):
    if shutil.which("gcc") is None:
        pytest.skip("gcc is not installed")
    program = project.machine.root / "program"
    command = ["gcc", "-static", *options, "-x", "c", "-", "-o", program]
    subprocess.run(command, input=source.encode(), check=True)
    return program


PYTHON_JOBS = {
    "overwrite, append and truncate": """
        Path("out/model.safetensors").write_text("nonsense")
        with open("train.log", "a") as log:
            log.write("step 2")
        os.truncate("out/checkpoint-1/model.bin", 2)
        Path("latest/model.bin").write_text("through a symlink")
    """,
    "rotate checkpoints": """
        os.makedirs("out/tmp-checkpoint-3/state")
        Path("out/tmp-checkpoint-3/model.bin").write_text("third")
        os.rename("out/tmp-checkpoint-3", "out/checkpoint-3")
        shutil.rmtree("out/checkpoint-1")
        os.remove("latest")
        os.symlink("out/checkpoint-3", "latest")
        print(Path("latest/model.bin").read_text(), os.path.exists("out/checkpoint-1/state"))
    """,
    "rename real folders": """
        os.rename("out", "old")
        os.mkdir("out")
        os.rename("old/checkpoint-1", "out/best")
        os.chdir("out/best/state")
        print(os.getcwd(), Path("rng").read_text())
        Path("../model.bin").write_text("moved, then changed")
        os.chdir("../../..")
        shutil.copytree("old", "copy")
        shutil.rmtree("old")
    """,
    "work in a new folder": """
        os.makedirs("runs/a")
        os.chdir("runs/a")
        Path("/proc/self/cwd/note").write_text(Path("../../train.log").read_text())
        print(os.getcwd(), os.listdir())
        os.chdir("../..")
    """,
    "sqlite": """
        import sqlite3
        for value in range(2):
            database = sqlite3.connect("out/runs.db")
            database.execute("pragma journal_mode=wal")
            database.execute("create table if not exists runs(value)")
            database.execute("insert into runs values (?)", [value])
            database.commit()
            print(database.execute("select * from runs").fetchall())
            database.close()
    """,
    "mmap": """
        import mmap
        with open("out/model.safetensors", "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
            data[:4] = b"fake"
    """,
    "hard links": """
        os.link("out/model.safetensors", "alias")
        Path("alias").write_text("through a second name")
    """,
    "modes and times": """
        for path in "train.log", "out/checkpoint-2":
            os.chmod(path, 0o750)
            os.utime(path, (5, 6))
            print(oct(os.stat(path).st_mode), os.stat(path).st_mtime)
    """,
    "reopen a descriptor": """
        Path(f"/dev/fd/{os.open('train.log', os.O_RDONLY)}").write_text("reopened")
        folder = os.open("out", os.O_RDONLY)
        os.unlink("config.json", dir_fd=folder)
        unnamed = os.open("out", os.O_TMPFILE | os.O_WRONLY)
        os.write(unnamed, b"named later")
        os.link(f"/proc/self/fd/{unnamed}", "late", dst_dir_fd=folder)
    """,
    "raw system calls": """
        os.write(raw(2, b"out/.tmp", os.O_WRONLY | os.O_CREAT, 0o644), b"raw")  # open
        print(raw(316, -100, b"out/.tmp", -100, b"out/model.safetensors", 1))  # renameat2
        print(raw(316, -100, b"out/.tmp", -100, b"out/model.safetensors", 0))
        os.write(raw(85, b"train.log", 0o644), b"creat")
        print(raw(87, b"out/config.json"), raw(133, b"pipe", 0o10644, 0))  # unlink, mknod
    """,
    "errors": """
        Path("out/new").touch()
        os.symlink("loop", "loop")
        for call in [
            (os.rmdir, "out/checkpoint-1"), (os.rmdir, "train.log"), (os.unlink, "out"),
            (os.mkdir, "out"), (os.mkdir, "none/a"), (os.unlink, "train.log/"), (os.rmdir, "."),
            (os.rename, "out/checkpoint-1", "out/checkpoint-2"), (os.rename, "none", "a"),
            (os.rename, "train.log", "out"), (os.rename, "out", "out/checkpoint-1/a"),
            (open, "train.log", "x"), (open, "out", "w"), (open, "none", "r+"), (open, "", "w"),
            (open, "loop", "w"), (open, "train.log/a", "w"), (open, "a" * 300, "w"),
            (os.rmdir, "latest/"), (os.stat, "out/new/.."), (os.chmod, "none", 0),
        ]:
            print(call[1:], attempt(*call))
    """,
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        def save(number):
            Path(f"out/{number}.tmp").write_text(str(number))
            os.replace(f"out/{number}.tmp", f"out/shard-{number}")
            assert f"shard-{number}" in os.listdir("out")
        list(ThreadPoolExecutor(8).map(save, range(100)))
    """,
    "multiprocessing": """
        import multiprocessing
        from multiprocessing.shared_memory import SharedMemory
        def work(name, results):
            attached = SharedMemory(name)
            attached.buf[0] = 7
            Path("train.log").write_text("from a worker")
            results.append("over a socket")
        context = multiprocessing.get_context("fork")
        memory = SharedMemory(create=True, size=1)
        with context.Manager() as manager, context.Lock():
            results = manager.list()
            worker = context.Process(target=work, args=(memory.name, results))
            worker.start()
            worker.join()
            print(memory.buf[0], list(results))
        memory.unlink()
    """,
    "a socket in the project": """
        import socket
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("out/socket")
        server.listen()
        client.connect("out/socket")
        client.send(b"hello")
        print(server.accept()[0].recv(5))
    """,
    "import a new module": """
        print(attempt(open, "generated.py"))
        Path("generated.py").write_text("print('imported')")
        import generated
    """,
}


@pytest.mark.parametrize("job", PYTHON_JOBS)
def test_a_job_sees_its_changes_and_leaves_none(project, job):
    project.like_real(python(textwrap.dedent(PYTHON_JOBS[job]) + "show()"))


def test_shell_commands_see_their_changes_and_leave_none(project):
    write(
        project.folder, {f"deep/{'a/' * depth}{name}": "" for depth in range(9) for name in "xyz"}
    )
    project.like_real(
        bash("""
            echo more >> train.log
            cp -a out backup
            sed -i s/real/fake/ out/model.safetensors
            mv out/checkpoint-1 out/checkpoint-9
            tar cf all.tar out && rm -r out deep && tar xf all.tar && rm all.tar
            chmod -R go-rwx backup
            printf '#!/bin/sh\\ncat "$(dirname "$0")/train.log"' > new.sh
            chmod +x new.sh && ./new.sh
            find . -printf '%p %y %m\\n' | sort
            cat out/model.safetensors
        """)
    )


def test_a_library_can_be_compiled_and_loaded(project):
    if shutil.which("gcc") is None:
        pytest.skip("gcc is not installed")
    project.like_real(
        python("""
            Path("kernel.c").write_text("int answer(void) { return 42; }")
            assert os.system("gcc -shared -fPIC kernel.c -o out/kernel.so") == 0
            print(ctypes.CDLL("out/kernel.so").answer())
        """)
    )


def test_a_static_program_is_guarded_and_keeps_its_registers(project):
    source = """
        #include <stdio.h>
        int main(void) {
          const char *path = "train.log", *after = path;
          long result = 85;  // creat
          asm volatile("syscall" : "+a"(result), "+D"(after) : "S"(0644L) : "rcx", "r11", "memory");
          dprintf(result, "static");
          rename("train.log", "out/config.json");
          printf("%d %c", after == path, fgetc(fopen("out/config.json", "r")));
        }
    """
    assert project.unchanged([compile_static(project, source)]) == "1 s"


def test_a_read_only_descriptor_cannot_change_its_file(project):
    project.unchanged(
        python("""
            import fcntl
            for path in "train.log", "out":
                file = os.open(path, os.O_RDONLY)
                os.fchmod(file, 0o700)
                os.utime(file, (1, 1))
                os.fchown(file, os.getuid(), -1)
                os.setxattr(file, "user.note", b"dry")
                fcntl.ioctl(file, 0x40086602, (0x40).to_bytes(8, "little"))  # chattr +d
                assert raw(260, file, b"", os.getuid(), -1, 0x1000) == 0  # fchownat, AT_EMPTY_PATH
        """)
    )


def test_calls_that_would_pass_the_tracer_do_not_exist(project):
    script = """
        how = (ctypes.c_uint64 * 3)(os.O_WRONLY | os.O_TRUNC)
        print(raw(437, -100, b"train.log", how, 24))  # openat2
        print(raw(425, 1, ctypes.create_string_buffer(120)))  # io_uring_setup
        print(raw(466, -100, b"train.log", 0, b"user.note"))  # removexattrat
    """
    assert project.unchanged(python(script)).split() == ["ENOSYS"] * 3


def test_a_32_bit_call_changes_nothing(project):
    source = """
        int main(void) {
          int result = 10;  // unlink
          asm volatile("int $0x80" : "+a"(result) : "b"("train.log") : "memory");
          return -result;
        }
    """
    program = compile_static(project, source, "-no-pie")
    status = project.run([program]).status
    if status == -signal.SIGSEGV:
        pytest.skip("this kernel has no 32-bit calls")
    assert (status, (project.folder / "train.log").exists()) == (38, True)  # ENOSYS


def test_a_real_gpu_cannot_be_opened(project):
    # Files in a private /dev stand in for the devices.
    names = ["nvidia0", "nvidiactl", "dxg", "other"]
    setup = f'mount -t tmpfs none /dev; cd /dev; touch null {" ".join(names)}; exec "$@"'
    prefix = [*namespace("--mount"), "sh", "-ec", setup, "sh"]
    script = f"for name in {names}: print(attempt(open, name), attempt(open, '/dev/' + name, 'w'))"
    assert project.succeed(python(script), prefix=prefix).split() == ["ENOENT"] * 6 + ["done"] * 2


def test_pipes_and_the_file_behind_stdout_stay_real(project):
    os.mkfifo(project.folder / "pipe")
    reader = os.open(project.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    prefix = ["sh", "-c", 'exec "$@" >> train.log', "sh"]
    project.succeed(bash("echo piped > pipe; echo printed >> /dev/stdout"), prefix=prefix)
    assert os.read(reader, 100) == b"piped\n"
    assert (project.folder / "train.log").read_text() == "step 1\nprinted\n"
    os.close(reader)


def test_compiled_modules_are_kept_but_cannot_be_deleted(project):
    write(project.folder, {"model.py": ""})
    project.succeed(python("sys.dont_write_bytecode = False; import model"))
    assert len(list(project.folder.glob("__pycache__/model.*.pyc"))) == 1
    project.unchanged(bash("touch __pycache__/weights.bin; rm -r __pycache__"))


def test_a_file_too_large_to_copy_is_refused_but_can_be_replaced(project):
    large = project.folder / "large"
    large.touch()
    os.truncate(large, 5 * GIB)
    clone = ["cp", "--reflink=always", large, project.temp / "clone"]
    if subprocess.run(clone, capture_output=True, check=False).returncode == 0:
        pytest.skip("this file system copies a file of any size at once")
    script = "print(attempt(open, 'large', 'r+'), attempt(open, 'large', 'w'))"
    result = project.run(python(script), "--quiet")
    assert result.stdout == "EROFS done\n"
    assert str(large) in result.stderr
    assert "--write DIR" in result.stderr
    assert large.stat().st_size == 5 * GIB


def test_an_unprivileged_user_is_guarded_and_meets_real_permissions(project):
    write(project.folder, {"locked/file": "", "read-only": ""})
    (project.folder / "locked").chmod(0o555)
    (project.folder / "read-only").chmod(0o444)
    prefix = []
    if os.getuid() == 0:
        for path in [project.temp, project.folder, *project.folder.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
        # The folders above are root's own, so the user gets to them through a private /mnt.
        mount = f"""
            mount -t tmpfs none /mnt; cd /mnt; mkdir work temp; cp "$1" guard; shift
            mount --bind '{project.folder}' work; mount --bind '{project.temp}' temp; cd work
            TMPDIR=/mnt/temp exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups \\
                /mnt/guard "$@"
        """
        namespace("--mount")
        prefix = ["unshare", "--mount", "sh", "-ec", mount, "sh"]
    script = """
        echo nonsense > out/model.safetensors; rm -r out/checkpoint-1; cat out/model.safetensors
        mkdir -p closed/inside; chmod 0 closed
        for command in "touch locked/new" "rm -f locked/file" "tee read-only"; do
          $command 2>&1 < /dev/null | grep -c "Permission denied"
        done
    """
    assert project.unchanged(bash(script), prefix=prefix).split() == ["nonsense", "1", "1", "1"]
    assert list(project.temp.iterdir()) == []


def test_a_write_folder_is_real_and_need_not_exist(project):
    before = snapshot(project.folder / "out")
    script = """
        mkdir -p runs/new/traces runs/other; echo kept > runs/new/traces/a; ls runs/new
        ln -s ../../../out/config.json runs/new/traces/link; echo lost > runs/new/traces/link
        ln out/model.safetensors runs/new/traces/copy; echo lost >> runs/new/traces/copy
        echo near > runs/new/traces2
    """
    assert project.succeed(bash(script), "--write", "runs/new/traces/") == "traces\n"
    assert (project.folder / "runs/new/traces/a").read_text() == "kept\n"
    assert os.listdir(project.folder / "runs") == ["new"]
    assert os.listdir(project.folder / "runs/new") == ["traces"]
    assert snapshot(project.folder / "out") == before


@pytest.mark.parametrize("temp", [{}, {"TMPDIR": "/dev/shm"}], ids=["one disk", "two disks"])
def test_a_write_file_can_be_replaced_by_renaming(project, temp):
    before = (project.folder / "out/config.json").stat()
    script = """
        os.replace("out/config.json", "train.log")
        os.replace("train.log", "moved")
        print(Path("moved").read_text(), os.path.exists("out/config.json"))
        Path("train.tmp").write_text("new")
        os.replace("train.tmp", "train.log")
    """
    assert project.succeed(python(script), "--write", "train.log", **temp) == "{} False\n"
    assert (project.folder / "train.log").read_text() == "new"
    assert sorted(os.listdir(project.folder)) == ["latest", "out", "train.log"]
    assert (project.folder / "out/config.json").stat().st_ctime_ns == before.st_ctime_ns


def test_writing_everywhere_needs_no_tracer(project):
    script = "echo real > train.log; grep TracerPid /proc/self/status"
    assert project.succeed(bash(script), "--write", "/").split() == ["TracerPid:", "0"]
    assert (project.folder / "train.log").read_text() == "real\n"


def test_downloads_are_kept_and_the_next_run_cannot_harm_them(project):
    cache = project.machine.root / "home/.cache/hub"
    download = f"""
        mkdir -p {cache}/blobs {cache}/refs; cd {cache}; touch a.lock; echo 1 > refs/main
        echo weights > blobs/a.incomplete; mv blobs/a.incomplete blobs/a; chmod 644 blobs/a
    """
    project.succeed(bash(download), "--downloads", cache)
    before = snapshot(cache / "blobs")
    script = f"""
        os.chdir("{cache}")
        Path("new").touch()
        for call in [
            (open, "blobs/a", "w"), (os.unlink, "blobs/a"), (os.rename, "blobs", "b"),
            (os.rename, "new", "blobs/a"), (os.link, "blobs/a", "b"), (os.chmod, "blobs/a", 0),
            (os.rename, "blobs/a", "../a"),
            (open, "refs/main", "w"), (os.unlink, "a.lock"), (os.unlink, "new"),
        ]:
            print(attempt(*call))
    """
    assert project.succeed(python(script), "--downloads", cache).split() == (
        ["EACCES"] * 7 + ["done"] * 3
    )
    assert snapshot(cache / "blobs") == before
    assert (cache / "blobs/a").read_text() == "weights\n"


@pytest.mark.parametrize(
    ("script", "changes"),
    [
        (
            "seq 99 > out/model.safetensors; touch out/new; rm train.log",
            "changes to 3 files were discarded, among them out/model.safetensors",
        ),
        ("touch $'a\\e[2Jb'", "changes to a\\x1b[2Jb were discarded"),
        ("mktemp; mktemp -p /dev/shm; touch $(mktemp -d -p /tmp)/a", None),
        ("touch new; rm new; : >> train.log", None),
    ],
)
def test_one_line_tells_what_was_discarded(project, script, changes):
    # The shell's word comes after the exit, so the line must be ahead of it.
    result = project.run(bash(script), prefix=["sh", "-c", '"$@"; echo ended >&2', "sh"])
    line = f"vramtap: dry run: {changes}. --write DIR keeps them.\n" if changes else ""
    assert result.stderr == line + "ended\n"


def test_the_scratch_folder_is_hidden_and_then_removed(project):
    assert project.unchanged(bash('echo nonsense > train.log; ls -A "$TMPDIR"')) == ""
    assert list(project.temp.iterdir()) == []
