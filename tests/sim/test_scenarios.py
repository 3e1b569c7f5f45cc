"""Each script of simulations/ runs, and the promises that they measure hold on a smaller scale."""

from importlib import import_module

import pytest

from simulations import fairness, loss
from simulations.attacks import attacked

SCRIPTS = ["attacks", "fairness", "graph", "ladder", "latency", "loss", "memory", "partition", "sabotage"]


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_prints_a_table_and_draws_a_plot(name, tmp_path, capsys):
    assert not import_module(f"simulations.{name}").main(["--quick", "--out", str(tmp_path)])
    assert "|---" in capsys.readouterr().out
    assert (tmp_path / f"sim-{name}.png").read_bytes().startswith(b"\x89PNG")


def test_an_order_gamer_leads_only_its_share_of_ticks_and_draws_are_even():
    result = fairness.race(attacked("order gamer", delay_ms=25, jitter_ms=2), 400)
    assert result.inputs == pytest.approx([25] * 4, abs=2)
    assert len(result.draws) == 400 and fairness.chi_square(result.draws)[1] > 0.0001


def test_the_chi_square_test_knows_an_uneven_source():
    values = [bytes([number]) for number in range(16)] * 100
    assert fairness.chi_square(values) == (0, 1)
    statistic, chance = fairness.chi_square(values + [b"\0"] * 52)
    assert (statistic, chance) == pytest.approx((24.55, 0.056), rel=0.02)  # tables give 5% at 25.0


def test_with_5_percent_loss_p99_is_within_250_ms():
    _, _, _, p99_ms, *_ = loss.lossy(4, 0.05, seconds=6)
    assert p99_ms <= 250
