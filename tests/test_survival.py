from benchmarks.scratch import Scratch
from benchmarks.soak import Soak


def test_the_books_come_out_right_whatever_is_killed():
    """One short round of the soak, which raises if any invoice, number, log or process is amiss."""
    with Scratch.install() as scratch:
        soak = Soak(scratch, contracts=40, seed=1, volleys=1)
        soak.run(rounds=1)
    assert [soak.blows[blow] for blow in ("restore", "crash_database", "kill_both_clusters")] == [1, 1, 1]
