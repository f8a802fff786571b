"""`geometry.html`."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from mc2f.common.arrays import Array
from mc2f.common.progress import say
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.geometry.measures import NEIGHBOURS
from mc2f.training.reports.pages import picture, render


def geometry_page(
    report: Json, clean: Array, attacked: Array, labels: NDArray[np.int64], origins: NDArray[np.int64], seed: int
) -> str:
    """The page of a `report`, with the `clean` points and their `labels`, and the `attacked` and their `origins`."""

    def draw_map(title: str, points: Array, axes: Any) -> None:
        kinds = ((points[: len(clean)], labels, "o", "clean"), (points[len(clean) :], labels[origins], "x", "attacked"))
        for cloud, classes, marker, kind in kinds:
            for place, name in enumerate(report["by_class"]):
                style = {"s": 12, "linewidths": 0.8, "alpha": 0.6, "marker": marker, "color": f"C{place}"}
                if (classes == place).any():
                    axes.scatter(*cloud[classes == place].T, label=f"{kind} {name}" if place < 4 else None, **style)
        axes.set(title=title, xticks=[], yticks=[])
        axes.figure.legend(loc="outside lower center", ncols=2, columnspacing=0.5, fontsize=9)

    def draw_dimensions(axes: Any) -> None:
        values = report["lid_values"]
        edges = np.linspace(0, np.quantile(values["clean"] + values["attacked"], 0.99), 30)
        for kind in ("clean", "attacked"):
            axes.hist(values[kind], edges, density=True, alpha=0.6, label=kind)
        axes.set(xlabel="local intrinsic dimensionality", ylabel="density")
        axes.legend()

    projections = _projections(np.concatenate([clean, attacked]), seed)
    maps = {title: picture(partial(draw_map, title, points)) for title, points in projections}
    groups = [("All texts", report["overall"]), *report["by_class"].items()]
    lid = picture(draw_dimensions)
    return render("geometry.html", report=report, groups=groups, maps=maps, lid=lid, neighbours=NEIGHBOURS)


def _projections(points: Array, seed: int) -> Iterator[tuple[str, Array]]:
    say("Drawing the maps.")
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP  # compiles for some seconds

        yield "PCA", PCA(2, random_state=seed).fit_transform(points)
        yield "t-SNE", TSNE(2, perplexity=min(30, len(points) / 4), random_state=seed).fit_transform(points)
        yield "UMAP", UMAP(random_state=seed).fit_transform(points)
