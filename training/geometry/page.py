"""`geometry.html`."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from mc2f.common.arrays import Array
from mc2f.common.progress import say
from mc2f.training.evaluation.figures import Json
from mc2f.training.geometry.measures import NEIGHBOURS
from mc2f.training.reports.pages import plot, render


def geometry_page(
    report: Json, clean: Array, attacked: Array, labels: NDArray[np.int64], origins: NDArray[np.int64], seed: int
) -> str:
    images: dict[str, str] = {}
    with plot(images, "maps", 3) as row:
        for axes, (title, points) in zip(row, _projections(np.concatenate([clean, attacked]), seed), strict=True):
            kinds = (
                (points[: len(clean)], labels, "o", "clean"),
                (points[len(clean) :], labels[origins], "x", "attacked"),
            )
            for cloud, classes, marker, kind in kinds:
                for place, name in enumerate(report["by_class"]):
                    style = {"s": 12, "linewidths": 0.8, "alpha": 0.6, "marker": marker, "color": f"C{place % 10}"}
                    axes.scatter(*cloud[classes == place].T, label=f"{kind} {name}" if place < 4 else None, **style)
            axes.set(title=title, xticks=[], yticks=[])
        row[0].figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    with plot(images, "lid", 1) as (axes,):
        values = report["lid_values"]
        edges = np.linspace(0, np.quantile(values["clean"] + values["attacked"], 0.99), 30)
        for kind, colour in (("clean", "tab:gray"), ("attacked", "tab:red")):
            axes.hist(values[kind], edges, density=True, alpha=0.5, label=kind, color=colour)
        axes.set(xlabel="local intrinsic dimensionality", ylabel="density")
        axes.legend()
    groups = [("All texts", report["overall"]), *report["by_class"].items()]
    return render("geometry.html", report=report, groups=groups, images=images, neighbours=NEIGHBOURS)


def _projections(points: Array, seed: int) -> Iterator[tuple[str, Array]]:
    say("Drawing the maps.")
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP  # compiles for some seconds

        yield "PCA", PCA(2, random_state=seed).fit_transform(points)
        yield "t-SNE", TSNE(2, perplexity=min(30, len(points) / 4), random_state=seed).fit_transform(points)
        yield "UMAP", UMAP(random_state=seed).fit_transform(points)
