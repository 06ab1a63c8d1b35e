"""Gradient accumulation that visits only the rows of an embedding table that were looked up.

Keras adds gradients up in an accumulator of the table's size. Each large accumulator gets a log of
the rows that may be non-zero. If the log is incomplete, the update visits all rows.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras.src.backend.common.stateless_scope import in_stateless_scope

import steppe
import steppe.numpy as xp
from keras_steppe.src import ranks
from keras_steppe.src.variable import Variable
from steppe import Tensor, _engine

# The compiler updates a whole table unless it has this many rows for each one that is looked up:
# see `kLeastRowsPerIndex` in src/compile/sparse/.
_ROWS_PER_ENTRY = 4
# A pass over fewer rows is estimated to cost no more than the few kernels that keep a log.
_LEAST_ROWS = 4096
# Ids repeat, so fewer rows are distinct than are logged. Shapes are static, so the update has a
# branch for a sixteenth, a quarter and all of the logged count, and takes the smallest that fits.
_DIVISORS = (16, 4, 1)


class RowLog:
    """The rows that the gradients in one accumulator have touched, with repeats."""

    def __init__(self, length: int) -> None:
        self.room = length // _ROWS_PER_ENTRY
        with steppe.init_scope():
            dtype = "int32" if length < 2**31 else "int64"
            self.rows = steppe.Variable(xp.zeros(self.room, dtype), trainable=False)
            # How many entries are in use. A count above `room` means that any row may be non-zero.
            self.count = steppe.Variable(xp.zeros((), "int64"), trainable=False)

    def forget(self) -> None:
        """Marks the log as incomplete, until the next update."""
        self.count.assign(self.room + 1)


class _Table(NamedTuple):
    # The index of the table's gradient among those that the optimizer is given.
    position: int
    # The accumulator.
    total: Variable
    log: RowLog
    # The rows that this step looks up, and the log's count once they are added.
    rows: Tensor
    entries: Tensor
    # How many entries an update reads: as many as its steps log if they are all like this one.
    span: int


def start_logs(optimizer: Any) -> None:
    """Gives logs to the large accumulators of an optimizer that has just been built."""
    for total in getattr(optimizer, "_accumulated_gradients", ()):
        if isinstance(total, Variable) and total.ndim > 1 and total.shape[0] >= _LEAST_ROWS:
            total._row_log = RowLog(total.shape[0])


def apply_gradients(
    optimizer: Any,
    gradients: Sequence[Any],
    variables: Sequence[Any],
    apply: Callable[[Sequence[Any]], None],
) -> None:
    """Has the effect of `apply(gradients)`, which is Keras's way to accumulate or apply them."""
    tables = _logged_tables(optimizer, gradients, variables)
    if not tables:
        return apply(gradients)
    updates = (optimizer._iterations.value + 1) % optimizer.gradient_accumulation_steps == 0
    is_logged = xp.all(xp.stack([table.entries <= table.span for table in tables]))
    for _, _, log, rows, entries, _ in tables:
        log.rows.assign(_engine.log_rows(log.rows.value(), entries - rows.size, rows))

    def update_rows(chosen: list[Tensor]) -> None:
        others, totals = list(gradients), []
        for table, rows in zip(tables, chosen, strict=True):
            totals.append(table.total.value + gradients[table.position])
            others[table.position] = xp.zeros_like(totals[-1])
            table.total.assign(_engine.keep_rows(totals[-1], rows))
        apply(others)
        for table, rows, total in zip(tables, chosen, totals, strict=True):
            table.total.assign(_engine.clear_rows(total, rows))

    def update_logged_rows() -> None:
        logged = [table.log.rows.value()[: table.span] for table in tables]
        if not _outweigh_the_rest(tables, variables):
            return update_rows(logged)
        found = [
            _engine.distinct_rows(rows, table.total.shape[0])
            for table, rows in zip(tables, logged, strict=True)
        ]
        choices = [[rows[: rows.size // divisor] for rows, _ in found] for divisor in _DIVISORS]
        too_short = [
            xp.any(xp.stack([n > rows.size for rows, (_, n) in zip(choice, found, strict=True)]))
            for choice in choices
        ]
        branches = [functools.partial(update_rows, choice) for choice in choices]
        steppe.switch(xp.sum(xp.stack(too_short)), branches)
        return None

    steppe.cond(updates & is_logged, update_logged_rows, lambda: apply(gradients))
    for table in tables:
        table.log.count.assign(xp.where(updates, 0, table.entries))
    return None


def _outweigh_the_rest(tables: list[_Table], variables: Sequence[Any]) -> bool:
    """Whether the logged rows are most of an update's work, so that several branches pay off."""
    logged = sum(table.span * math.prod(table.total.shape[1:]) for table in tables)
    whole = sum(math.prod(table.total.shape) for table in tables)
    rest = sum(math.prod(variable.shape) for variable in variables) - whole
    return bool(logged > rest and min(table.span for table in tables) >= _LEAST_ROWS)


def _logged_tables(
    optimizer: Any, gradients: Sequence[Any], variables: Sequence[Any]
) -> list[_Table]:
    steps = optimizer.gradient_accumulation_steps
    # The logs are not Keras variables, so a stateless scope or a user's broadcast would miss them.
    if not steps or in_stateless_scope() or ranks.work_apart():
        return []
    tables = []
    for position, (gradient, variable) in enumerate(zip(gradients, variables, strict=True)):
        total = optimizer._accumulated_gradients[optimizer._get_variable_index(variable)]
        log = getattr(total, "_row_log", None)
        if log is None or not isinstance(gradient, Tensor):
            continue
        rows = _engine.looked_up_rows(gradient)
        if rows is not None and 0 < steps * rows.size <= log.room:
            rows, entries = xp.astype(rows, log.rows.dtype), log.count.value() + rows.size
            tables.append(_Table(position, total, log, rows, entries, steps * rows.size))
    return tables
