"""load(), now(), mark() and region(). Each expected figure is a sum of the job's own requests."""

import json
import os
import random
import signal

import pytest
from e2e_harness import GIB, MIB, OVERHEAD, PYTHON, SOURCES, only, shell, uuid_of


@pytest.fixture
def run(machine, package):
    """Gives what the program printed, as JSON."""

    def run(body, traced=True, **variables):
        start = machine.traced if traced else machine.plain
        result = start(package.script(machine, body), **variables)
        assert (result.status, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return run


NESTED = """
    use_cuda()
    weights = allocate(100 * MIB)
    free(allocate(900 * MIB))
    with vramtap.region("step") as step:
        kept = allocate(10 * MIB)
        with vramtap.region("forward") as forward:
            free(allocate(SCRATCH * MIB))
            allocate(5 * MIB)
        free(weights)
    allocate(700 * MIB)
    print(json.dumps([[r.peak, r.added, r.retained] for r in (step, forward)]))
"""


def test_nested_regions_count_from_their_own_start_and_stop_at_their_end(run):
    step, forward = run(NESTED.replace("SCRATCH", "40"))
    assert step == [150 * MIB, 50 * MIB, -85 * MIB]
    assert forward == [150 * MIB, 40 * MIB, 5 * MIB]


@pytest.mark.parametrize("seed", range(3))
def test_regions_that_overlap_at_random_match_a_count_kept_by_hand(run, seed):
    chance = random.Random(seed)
    program, alive, open_regions, expected = ["use_cuda()", "r = {}"], {}, {}, {}
    for step in range(600):
        level, action = sum(alive.values()), chance.random()
        if action < 0.35:
            alive[step] = chance.randint(1, 9 * MIB)
            program.append(f"a{step} = allocate({alive[step]})")
        elif action < 0.7 and alive:
            del alive[gone := chance.choice(list(alive))]
            program.append(f"free(a{gone})")
        elif action < 0.85:
            open_regions[step] = [level]
            program.append(f"r[{step}] = vramtap.region('r{step % 7}').__enter__()")
        elif open_regions:
            levels = open_regions.pop(ended := chance.choice(list(open_regions)))
            expected[ended] = [max(levels), max(levels) - levels[0], level - levels[0]]
            program.append(f"r[{ended}].__exit__()")
        for levels in open_regions.values():
            levels.append(sum(alive.values()))
    figures = f"[[r[n].peak, r[n].added, r[n].retained] for n in {list(expected)}]"
    assert len(expected) > 40
    assert run("\n".join([*program, f"print(json.dumps({figures}))"])) == list(expected.values())


def test_a_region_counts_other_threads_and_can_be_read_while_open(run):
    assert run("""
        import threading
        use_cuda()
        with vramtap.region("threads") as region:
            worker = threading.Thread(target=lambda: (use_cuda(), free(allocate(30 * MIB))))
            worker.start()
            worker.join()
            so_far = region.peak
            allocate(50 * MIB)
        print(json.dumps([so_far, region.peak]))
    """) == [30 * MIB, 50 * MIB]


def test_a_region_is_of_the_current_device_unless_the_busiest_is_asked_for(run):
    assert run(
        """
        with vramtap.region("a") as current, vramtap.region("b", busiest=True) as busiest:
            use_cuda(0)
            allocate(70 * MIB)
            use_cuda(1)
            allocate(3 * MIB)
        print(json.dumps([current.peak, busiest.peak, vramtap.now().uuid]))
        """,
        SIM_DEVICES=2,
    ) == [3 * MIB, 70 * MIB, uuid_of(1)]


def test_an_exception_passes_through_a_region_which_keeps_its_figures(run):
    assert run("""
        use_cuda()
        try:
            with vramtap.region("failing") as region:
                allocate(2 * MIB)
                raise KeyError("mine")
        except KeyError as error:
            print(json.dumps([error.args[0], region.added]))
    """) == ["mine", 2 * MIB]


def test_regions_are_in_the_report_and_one_can_be_the_instant(machine, run):
    run(NESTED.replace("SCRATCH", "40"))
    regions = {one["name"]: one for one in machine.device()["regions"]}
    assert regions["step"] == {
        "name": "step",
        "count": 1,
        "peak": 150 * MIB,
        "added": 50 * MIB,
        "retained": -85 * MIB,
    }
    assert ["150", "MiB", "40.0", "MiB"] in [
        line.split()[:4] for line in machine.text().splitlines()
    ]
    device = machine.device("--at", "region:forward")
    assert [site["bytes"] for site in device["sites"]] == [100 * MIB, 40 * MIB, 10 * MIB]
    assert only(device["added_sites"])["bytes"] == 40 * MIB


def test_a_region_that_does_not_exist_is_refused_with_those_that_do(machine, run):
    run(NESTED.replace("SCRATCH", "40"))
    result = machine.vramtap("report", machine.out, "--at", "region:backward")
    assert result.status == 2
    assert "backward" in result.stderr and "forward" in result.stderr


def test_a_diff_shows_a_region_that_grew_below_the_peak(machine, run):
    run(NESTED.replace("SCRATCH", "40"), VRAMTAP_OUT="before")
    run(NESTED.replace("SCRATCH", "60"), VRAMTAP_OUT="after")
    pair = only(json.loads(machine.vramtap("diff", "before", "after", "--json").stdout)["pairs"])
    assert pair["delta"]["allocated"] == 0
    grown = {one["name"]: one["after"]["added"] - one["before"]["added"] for one in pair["regions"]}
    assert grown == {"step": 20 * MIB, "forward": 20 * MIB}
    text = machine.vramtap("diff", "before", "after").stdout
    assert "+20.0 MiB" in only([line for line in text.splitlines() if "forward" in line])


def test_a_region_name_stays_text(machine, run):
    run(r"""
        use_cuda()
        with vramtap.region("a\x1b[2J\0b\udcff"):
            allocate(MIB)
        print(0)
    """)
    assert "\x1b" not in machine.text()
    assert only(machine.device()["regions"])["name"].endswith(r"[2J\0b\udcff")


def test_a_mark_is_an_instant_of_the_report(machine, run):
    run("""
        use_cuda()
        allocate(3 * MIB)
        vramtap.mark("loaded")
        allocate(8 * MIB)
        print(0)
    """)
    assert machine.device("--at", "mark:loaded")["at"]["allocated"] == 3 * MIB


def test_now_gives_this_process_and_the_card(run):
    assert run("""
        import os
        use_cuda()
        free(allocate(90 * MIB))
        allocate(20 * MIB)
        now = vramtap.now()
        (holder,) = now.holders
        print(json.dumps([now.allocated, now.peak, now.reserved, now.total - now.free,
                          holder.pid == os.getpid(), holder.bytes]))
    """) == [20 * MIB, 90 * MIB, 20 * MIB, OVERHEAD + 20 * MIB, True, OVERHEAD + 20 * MIB]


def test_untraced_the_card_is_known_marks_do_nothing_and_figures_say_how_to_start(machine, run):
    other = machine.start(shell())
    other.do("context 0", "alloc a 1G")
    total, free, holders, messages = run(
        """
        vramtap.mark("ignored")
        with vramtap.region("ignored") as region:
            now = vramtap.now()
        messages = []
        for figure in (lambda: region.peak, lambda: now.allocated):
            try:
                figure()
            except vramtap.NotTraced as error:
                messages.append(str(error))
        print(json.dumps([now.total, now.free, [[h.pid, h.bytes] for h in now.holders], messages]))
        """,
        traced=False,
    )
    assert (total, free) == (8 * GIB, 7 * GIB - OVERHEAD)
    assert holders == [[other.pid, GIB + OVERHEAD]]
    assert ["vramtap run python" in message for message in messages] == [True, True]


def test_now_makes_no_context_and_leaves_no_child_to_wait_for(run):
    assert run("""
        import os
        now = vramtap.now()
        try:
            os.wait()
        except ChildProcessError:
            print(json.dumps([now.allocated, now.holders]))
    """) == [0, []]


def test_a_subreaper_is_left_no_child_either(run):
    assert (
        run(
            """
        import ctypes, os
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
        total = vramtap.now().total
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print(total)
    """,
            traced=False,
        )
        == 8 * GIB
    )


def test_now_leaves_a_descriptor_alone_that_the_job_has_closed_and_reused(machine, run):
    assert (
        run("""
        import os
        vramtap.now()
        os.closerange(3, 256)
        with open("log", "w") as log:
            print(vramtap.now().total)
            log.write("mine")
    """)
        == 8 * GIB
    )
    assert (machine.folder / "log").read_text() == "mine"


def test_a_signal_handler_may_call_now_inside_now(run):
    assert (
        run("""
        import signal, socket
        totals, receive = [], socket.socket.recv
        signal.signal(signal.SIGUSR1, lambda *_: totals.append(vramtap.now().total))
        socket.socket.recv = lambda *all: (signal.raise_signal(signal.SIGUSR1), receive(*all))[1]
        totals.append(vramtap.now().total)
        print(totals)
    """)
        == [8 * GIB] * 2
    )


def test_now_without_nvml_says_so(machine, package):
    command = [package.python, "-B", "-c", "import vramtap; vramtap.now()"]
    result = machine.plain(command, SIM_DEVICES=0)
    assert "vramtap.Error" in result.stderr and "nvidia-smi" in result.stderr


def test_a_forked_child_has_figures_of_its_own(run):
    assert run("""
        import os
        use_cuda()
        allocate(40 * MIB)
        vramtap.now()
        with vramtap.region("parent") as outer:
            if os.fork() == 0:
                with vramtap.region("child") as inner:
                    allocate(7 * MIB)
                os._exit(inner.added // MIB + vramtap.now().allocated // MIB)
            status = os.waitstatus_to_exitcode(os.wait()[1])
        print(json.dumps([status, outer.added]))
    """) == [14, 0]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_without_its_collector_the_job_goes_on_and_only_a_figure_fails(machine, package, how):
    job = machine.start_traced(
        package.script(
            machine,
            """
            use_cuda()
            print(vramtap.now().allocated, flush=True)
            input()
            for _ in range(100):
                with vramtap.region("lost") as region:
                    allocate(MIB)
            try:
                region.peak
            except vramtap.Error as error:
                print(error, flush=True)
            if input() == "it is back":
                while "allocated" not in repr(vramtap.now()):
                    pass
                print(vramtap.now().allocated // MIB)
            """,
        )
    )
    assert job.read_line() == "0"
    os.kill(collector := machine.collector(), how)
    job.process.stdin.write(b"\n")
    assert "collector does not answer" in job.read_line()
    if how == signal.SIGSTOP:
        os.kill(collector, signal.SIGCONT)
        assert job.finish("it is back\n").outcome == (0, "100\n")
    else:
        assert job.finish("\n").status == 0


def test_load_gives_the_figures_of_the_report(machine, run):
    run(NESTED.replace("SCRATCH", "40"))
    loaded = run(
        """
        run = vramtap.load("run")
        top = run.device.sites[0]
        print(json.dumps([run.complete, run.device.allocated.peak, top.bytes, top.frame.function,
                          vramtap.load("run", at="exit").device.sites[0].bytes, run.data]))
        """,
        traced=False,
    )
    assert loaded == [True, 1000 * MIB, 900 * MIB, "allocate", 700 * MIB, machine.report(run="run")]


def test_load_gives_the_retainers(machine, run):
    machine.succeed([*PYTHON, SOURCES / "keeping.py", "40"])
    program = """
        device = vramtap.load("run", at="exit").device
        print(json.dumps([device.retainers[0].path, device.sites[0].kept_by, len(device.modules)]))
        """
    assert run(program, traced=False) == ["main() → server.replies[*].memory"] * 2 + [0]


def test_load_of_what_is_no_run_names_it(machine, package):
    result = machine.plain(package.script(machine, "vramtap.load('-missing')"))
    assert "vramtap.Error" in result.stderr and "-missing" in result.stderr.splitlines()[-1]


def test_sizes_read_as_in_the_reports(machine, run):
    sizes = [1, 1023, 1024, 10234, 10236, 102348, 102350, 1023 * 1024, MIB - 1, 3 * GIB // 2]
    texts = run(f"""
        use_cuda()
        texts = []
        for size in {sizes}:
            with vramtap.region(f"size-{{size}}-") as region:
                free(allocate(size))
            texts.append(str(region).split(",")[0].removeprefix("peak "))
        print(json.dumps(texts))
    """)
    rows = machine.text("--top", "50").splitlines()
    for size, text in zip(sizes, texts, strict=True):
        assert only([row for row in rows if f"size-{size}-" in row]).split()[:2] == text.split()
