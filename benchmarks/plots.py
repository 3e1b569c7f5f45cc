"""Draws what a run has measured."""

from collections import defaultdict

LATENCY = defaultdict(dict)  # series -> nodes -> median in milliseconds
THROUGHPUT = {}  # label -> median in milliseconds, messages a second
LEGEND = {"fontsize": 8, "loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": 2}


def draw(path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.8), layout="constrained")
    latency, throughput = figure.subplots(1, 2)
    for label, medians_ms in LATENCY.items():
        style = {"measured": "o-", "modelled": "s--"}.get(label[:8], "k:")
        latency.loglog(list(medians_ms), list(medians_ms.values()), style, label=label)
    latency.set(title="Send to final", xlabel="nodes", ylabel="median, ms")
    latency.set_xticks([4, 8, 16, 32])
    latency.set_xticks([], minor=True)
    latency.yaxis.set_minor_formatter("{x:g}")
    latency.tick_params(which="minor", labelsize=7)
    latency.xaxis.set_major_formatter("{x:g}")
    latency.yaxis.set_major_formatter("{x:g}")
    latency.legend(**LEGEND)
    for label, (median_ms, rate) in THROUGHPUT.items():
        throughput.plot(median_ms, rate, "o", label=label)
    throughput.set(title="128-byte messages, 8 nodes, flooded", xlabel="median, ms", ylabel="final a second")
    throughput.set(xlim=0, ylim=0)
    throughput.legend(**LEGEND)
    figure.savefig(path, dpi=90)
