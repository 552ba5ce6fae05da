"""Forks, signals, and arrays that are not the call's alone."""

import os
import signal
import threading
import time

import arenite
import numpy as np
import pytest
from support import DIGITS, FORMS, SAMPLE, recorded

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_a_fork(work):
    """Whether `work` returns in a child process, within seconds."""
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def test_a_fork_can_call_and_drop_a_program_with_threads():
    programs, ((three,), _) = [arenite.load(DIGITS, threads=2)], recorded(SAMPLE)[0]

    def call_and_drop():
        assert programs.pop()(three)["number"] == 3

    assert in_a_fork(call_and_drop)


def test_a_fork_does_not_wait_for_a_call_that_it_lacks():
    program = arenite.load(FORMS / "pt2_countdown/model.pt2", max_steps=100_000_000)
    (inputs, _), *_ = recorded(FORMS / "pt2_countdown")

    def call_for_long():
        with pytest.raises(arenite.CallError, match="has not ended"):
            program(*(np.full_like(it, 10**9) for it in inputs))

    def call():
        with pytest.raises(arenite.Error, match="forked during"):
            program(*inputs)
        program.instance()(*inputs)

    (thread := threading.Thread(target=call_for_long)).start()
    time.sleep(0.05)
    assert in_a_fork(call)
    thread.join()


def test_a_signal_interrupts_compiling(tmp_path):
    # Opening a pipe that nobody writes lasts until somebody does.
    os.mkfifo(path := tmp_path / "model.pt2")
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        arenite.compile(path)
    path.write_bytes(b"")
