from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from background.planning import pack, plan, size_warning

quick = settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
sizes = st.integers(1, 30)
modes = st.sampled_from(["batch", "queueable"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((6000, "queueable", 50, 500), "12 chains of 10 chunks"),
        ((6001, "queueable", 50, 500), "13 chains of up to 10 chunks"),
        ((6000, "batch", 50, 500), "1 chain of 120 chunks"),
        ((20, "queueable", 200, 10), "2 chains of 1 chunk"),
        ((0, "batch", 200, 10), "nothing to do"),
    ],
)
def test_a_plan_in_words(arguments, words):
    assert str(plan(*arguments)) == words


@quick
@given(st.integers(1, 200), modes, sizes, sizes)
def test_the_plan_foretells_the_packing(records, mode, scope, queue):
    chunks = Counter(chain for chain, _ in pack(([n] for n in range(records)), mode=mode, scope=scope, queue=queue))
    planned = plan(records, mode, scope, queue)
    assert (planned.chains, planned.chunks, planned.chunks_per_chain) == (len(chunks), chunks.total(), chunks[0])


@quick
@given(st.lists(st.integers(1, 12), max_size=30), modes, sizes, sizes)
def test_packing_keeps_order_and_groups_and_sizes(group_sizes, mode, scope, queue):
    groups = [[index] * size for index, size in enumerate(group_sizes)]
    chunks = [chunk for _, chunk in pack(groups, mode=mode, scope=scope, queue=queue)]
    assert [group for chunk in chunks for group in chunk] == groups
    assert all(len(chunk) == 1 or sum(map(len, chunk)) <= scope for chunk in chunks)


def test_a_queue_below_the_scope_draws_a_warning_only_where_it_matters():
    assert "one chunk of 10 records" in size_warning("queueable", 200, 10)
    assert size_warning("batch", 200, 10) == size_warning("queueable", 200, 200) == ""
