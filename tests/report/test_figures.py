"""Figures carry the digits that their noise supports."""

import pytest

from vgpubench.analysis.statistics import Estimate
from vgpubench.report import figures


@pytest.mark.parametrize(
    ("estimate", "mean", "interval"),
    [
        (Estimate(28117.3, 27500, 28740), "28,100", "27,500–28,700"),
        (Estimate(28117.3, 28101, 28133), "28,120", "28,100–28,130"),
        (Estimate(24.0123, 19.2, 29.4), "24", "19–29"),
        (Estimate(2.46676, 2.31, 2.63), "2.47", "2.31–2.63"),
        (Estimate(5.68, 0.0312, 1034), "5.7", "0.031–1,000"),
        (Estimate(123456.7), "123,000", "–"),
        (Estimate(999.96, 999.96, 999.96), "1,000", "1,000–1,000"),
        (Estimate(0), "0", "–"),
    ],
)
def test_a_mean_ends_at_the_digit_that_is_in_doubt(estimate, mean, interval):
    assert (figures.mean(estimate), figures.interval(estimate)) == (mean, interval)


@pytest.mark.parametrize(
    ("ratio", "factor", "change", "interval"),
    [
        (Estimate(1.2123, 1.18, 1.243), "1.21 (1.18–1.24)", "+21%", "+18% to +24%"),
        (Estimate(0.9871, 0.9803, 0.994), "0.987 (0.980–0.994)", "-1.3%", "-2.0% to -0.6%"),
        (Estimate(1.04, 1.003, 1.08), "1.04 (1.00–1.08)", "+4%", "+0.3% to +8%"),
        (Estimate(3.62, 0.171, 36.34), "3.6 (0.17–36)", "+260%", "-83% to +3,500%"),
        (Estimate(0.318), "0.318", "-68%", "–"),
    ],
)
def test_a_ratio_has_fewer_digits_where_its_interval_is_wide(ratio, factor, change, interval):
    written = [figures.factor(ratio), figures.change(ratio), figures.change_interval(ratio)]

    assert [text.replace("\N{MINUS SIGN}", "-") for text in written] == [factor, change, interval]
