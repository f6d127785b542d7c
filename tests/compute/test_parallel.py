import threading

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import coilbench
from coilbench.compute.parallel import one_thread_libraries


def limits():
    return cv2.getNumThreads(), {pool["num_threads"] for pool in threadpool_info()}


@pytest.fixture
def three_threads():
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with threadpool_limits(3):
        yield limits()  # some builds of BLAS are single-threaded
    cv2.setNumThreads(before)


def test_limits_are_restored_after_callers_that_overlap(three_threads):
    entered, leave = threading.Event(), threading.Event()

    def other():
        with one_thread_libraries():
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other)
    with one_thread_libraries():
        inside = limits()
        thread.start()
        entered.wait()
    meanwhile = cv2.getNumThreads()
    leave.set()
    thread.join()
    assert (inside, meanwhile, limits()) == ((1, {1}), 1, three_threads)


def test_predict_restores_the_callers_thread_limits(cli, toys, request):
    run = cli.run("dataset=demo", "model=nearest")
    before = request.getfixturevalue("three_threads")
    coilbench.load(run.folder).predict(toys["red_tower"][0])
    assert limits() == before
