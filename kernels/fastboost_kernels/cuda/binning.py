"""Bins a job's rows on the device. Only a sample goes to the host, where the edges are chosen."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from ..bins import Bins
from ..boosting import Job
from ..cpu.binning import BYTE_CODES
from ..cpu.edges import dense_bins, sampled
from ..cpu.team import Team
from ..forest import offsets
from ..records import start_of
from .launch import Gpu
from .transfer import DeviceColumns, pinned_array, upload


class BinnedColumns(NamedTuple):
    bins: Bins
    has_missing: np.ndarray  # for each column, among the training rows
    addresses: np.ndarray  # of each column's codes: the training rows, then the validation rows
    memory: Any


def _find_bins(job: Job, table: DeviceColumns, gpu: Gpu, team: Team) -> Bins:
    sample = sampled(job.training, upload)
    n_rows, rows = sample.n_rows, table.rows(sample.index, sample.n_rows)
    host_weight = None if sample.weight is None else cupy.asnumpy(sample.weight)
    cupy.cuda.get_current_stream().synchronize()  # the team's threads use other streams

    def read(columns: np.ndarray) -> np.ndarray:
        with cupy.cuda.Device(gpu.number):
            values = cupy.empty((len(columns), n_rows))
            gpu.over_rows("binning.read_columns", n_rows, rows, upload(columns), len(columns), values)
            return values.get(out=pinned_array(values.shape, values.dtype))

    return dense_bins(job, read, host_weight, team)


def bin_job(job: Job, gpu: Gpu, team: Team) -> BinnedColumns:
    """The job's arrays, apart from its tables, are on the device already."""
    columns = np.arange(job.training.table.shape[1])
    table = DeviceColumns(job.training.table, columns, team.n_threads)
    bins = _find_bins(job, table, gpu, team)
    starts = offsets(np.where(bins.n_bins < BYTE_CODES, 1, 2) * (job.n_rows + -job.n_rows % 128))
    memory, has_missing = cupy.empty(int(starts[-1]), np.uint8), cupy.zeros((2, len(columns)), np.uint8)
    addresses = start_of(memory) + starts[:-1]
    layout = len(columns), upload(bins.edges), upload(bins.edge_start), upload(addresses)
    for part, rows in enumerate(job.parts):
        if rows.table is not job.training.table:
            table = DeviceColumns(rows.table, columns, team.n_threads)
        view, first_row = table.rows(rows.index, rows.n_rows), part * job.training.n_rows
        gpu.over_rows("binning.bin_rows", rows.n_rows, view, *layout, first_row, has_missing[part])
    return BinnedColumns(bins, cupy.asnumpy(has_missing[0]), addresses, memory)
