"""The results as a picture."""

from matplotlib.figure import Figure


def save(rows, path):
    figure = Figure((12, 1 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    places = range(len(rows))
    bars = axes.barh(
        places,
        [row.ratio for row in rows],
        color=["#c9504a" if row.is_missed else "#2a78c2" for row in rows],
        log=True,
    )
    axes.bar_label(bars, [f" {row.ratio:.3g}x" for row in rows], fontsize=8)
    axes.scatter(
        [row.target for row in rows], places, marker="|", color="black", zorder=3, label="target"
    )
    axes.set_yticks(places, [row.work for row in rows], fontsize=8)
    axes.set_xlabel("the peer's time over corpuscat's")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path)
