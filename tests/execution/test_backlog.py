import heapq

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recoup.execution.backlog import Backlog


def play(backlog, costs, workers, first_call=0.0):
    """Run a backlog on imaginary workers with two batches each. Returns the portions and the time taken."""
    free, running, portions, now = [0.0] * workers, [], [], 0.0
    while True:
        while len(running) < 2 * workers and (portion := backlog.take(workers)):
            cold = len(portions) < workers
            seconds = costs[portion.cell] * len(portion.replicates) + first_call * cold
            heapq.heappush(free, end := max(heapq.heappop(free), now) + seconds)
            heapq.heappush(running, (end, portion, seconds, cold))
            portions.append(portion)
        if not running:
            return portions, now
        now, portion, seconds, cold = heapq.heappop(running)
        backlog.finish(portion, seconds, cold=cold)


@given(st.lists(arrays(bool, (30, 2)), max_size=4), st.integers(1, 5))
def test_every_needed_fit_goes_out_exactly_once(tables, workers):
    portions, _ = play(Backlog(dict(enumerate(tables))), [0.001, 0.1, 3, 0], workers)
    sent = [(p.cell, replicate - 1, fit) for p in portions for replicate in p.replicates for fit in p.steps]
    assert sorted(sent) == [(cell, *at) for cell, table in enumerate(tables) for at in np.argwhere(table)]


def test_cells_that_differ_a_hundredfold_leave_no_long_tail():
    costs, workers = [0.001, 0.1], 8
    portions, taken = play(Backlog({cell: np.ones((2000, 1), bool) for cell in range(2)}), costs, workers)
    assert taken < 1.01 * 2000 * sum(costs) / workers
    assert max(len(portion.replicates) * costs[portion.cell] for portion in portions) < 2.01
    assert len(portions) < 600


def test_early_replicates_of_every_cell_go_first():
    portions, _ = play(Backlog({cell: np.ones((50, 1), bool) for cell in range(6)}), [0.2] * 6, 2)
    firsts = [portion.replicates[0] for portion in portions]
    assert firsts == sorted(firsts)


def test_a_slow_first_call_is_soon_forgotten():
    def batches(first_call):
        return len(play(Backlog({0: np.ones((50_000, 1), bool)}), [0.001], 2, first_call)[0])

    assert batches(40) < batches(0) + 15


def test_a_quick_new_fit_sets_neither_the_batches_nor_the_patience_of_slow_ones():
    needed = np.ones((200, 2), bool)
    needed[:100, 0] = False  # the slow fit has its first hundred replicates already
    backlog, costs = Backlog({0: needed}), (300, 0.001)
    while portion := backlog.take(1):
        each = sum(costs[step] for step in portion.steps)
        assert backlog.limits(portion, has_results=True).fit > 10 * each
        assert len(portion.replicates) == 1 or each < 1
        backlog.finish(portion, each * len(portion.replicates), cold=False)
