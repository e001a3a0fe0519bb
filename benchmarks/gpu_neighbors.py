"""Exact neighbours on a GPU beside PyTorch's `cdist` with `topk`, on generated float32 data."""

import argparse
from typing import Any

import torch
from gpu_boosting import best_time, print_heading, print_row

import fastboost

N_ROWS = 1_000_000
N_CHECKED = 500  # queries, against the CPU's bits
PEER_DISTANCES = 2**31  # in one of PyTorch's batches, at most
# Columns, clusters (0 for one normal cloud), queries, neighbours.
CASES = [(n_columns, 0, 10_000, 10) for n_columns in (16, 64, 128, 384, 768)]
CASES += [
    (n_columns, *rest)
    for n_columns in (16, 768)
    for rest in ((100, 10_000, 10), (0, 10_000, 100), (0, 100, 10))
]


def generate(n_rows: int, n_columns: int, n_clusters: int) -> Any:
    """Clusters are as in scikit-learn's `make_blobs`."""
    torch.manual_seed(0)
    X = torch.randn(n_rows, n_columns, device="cuda")
    if n_clusters:
        centres = 20 * torch.rand(n_clusters, n_columns, device="cuda") - 10
        X += centres[torch.randint(n_clusters, (n_rows,), device="cuda")]
    return X


def peer_neighbors(X: Any, queries: Any, k: int) -> tuple[Any, Any]:
    size = min(PEER_DISTANCES, torch.cuda.mem_get_info()[1] // 16) // len(X)
    distances, rows = zip(
        *(torch.cdist(some, X).topk(k, largest=False) for some in queries.split(size)), strict=True
    )
    return torch.cat(distances), torch.cat(rows)


def race(n_rows: int, n_columns: int, n_clusters: int, n_queries: int, k: int) -> None:
    X, queries = generate(n_rows + n_queries, n_columns, n_clusters).split([n_rows, n_queries])
    host_X, host_queries = X.cpu().numpy(), queries.cpu().numpy()
    model = fastboost.NearestNeighbors(n_neighbors=k, device="cuda").fit(X)
    (distances, ours), theirs = model.kneighbors(queries), peer_neighbors(X, queries, k)[1]
    agreement = float((ours[:, :, None] == theirs[:, None]).any(dim=2).float().mean())

    def peer_from_host() -> list[Any]:
        arrays = (torch.from_numpy(array).cuda() for array in (host_X, host_queries))
        return [found.cpu().numpy() for found in peer_neighbors(*arrays, k)]

    peer_time, peer_host_time = best_time(lambda: peer_neighbors(X, queries, k)), best_time(peer_from_host)
    torch.cuda.empty_cache()
    times = [
        (best_time(lambda: model.kneighbors(queries)), peer_time),
        (best_time(lambda: model.fit(X).kneighbors(queries)), peer_time),
        (best_time(lambda: model.fit(host_X).kneighbors(host_queries)), peer_host_time),
    ]
    cells = [
        f"{n_rows:,} x {n_columns}" + f", {n_clusters} clusters" * (n_clusters > 0),
        f"{n_queries:,}",
        str(k),
    ]
    cells += [f"{1e3 * our_time:,.1f} ms, {their_time / our_time:.1f}x" for our_time, their_time in times]
    print_row(*cells, f"{agreement:.3%}")
    assert agreement > 0.9, "PyTorch finds other neighbours"  # it rounds in float32, so not all agree
    some = slice(None, None, max(n_queries // N_CHECKED, 1))
    on_cpu = model.set_params(device="cpu").kneighbors(host_queries[some])
    for found, expected in zip((distances, ours), on_cpu, strict=True):
        assert (found[some].cpu().numpy() == expected).all(), "the GPU's neighbours are not the CPU's"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-rows", type=float, default=N_ROWS)
    n_rows = int(min(parser.parse_args().max_rows, N_ROWS))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}: our time, and PyTorch's over ours\n")
    print_heading("rows", "queries", "k", "search", "with fit", "with fit, from the host", "PyTorch finds")
    for case in CASES:
        race(n_rows, *case)


if __name__ == "__main__":
    main()
