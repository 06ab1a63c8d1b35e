"""Gradient accumulation that visits only the rows of a table that were looked up.

Keras adds gradients up in a variable of the table's size. Beside each large one, a log says which
rows may be other than zero. Where the log is incomplete, the update takes all rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras.src.backend.common.stateless_scope import in_stateless_scope

import steppe
import steppe.numpy as xp
from keras_steppe.src import ranks
from keras_steppe.src.variable import Variable
from steppe import Tensor, _engine

# The compiler takes a table whole unless it has this many rows for each that is looked up.
_ROWS_PER_ENTRY = 4
# A pass over fewer rows costs no more than keeping a log.
_LEAST_ROWS = 4096


class RowLog:
    def __init__(self, length: int) -> None:
        self.room = length // _ROWS_PER_ENTRY
        with steppe.init_scope():
            self.rows = steppe.Variable(xp.zeros(self.room, "int64"), trainable=False)
            # How many entries are in use. More than there is room for means any row.
            self.count = steppe.Variable(xp.zeros((), "int64"), trainable=False)

    def forget(self) -> None:
        self.count.assign(self.room + 1)


class _Table(NamedTuple):
    total: Variable
    log: RowLog
    entries: Tensor
    rows: Tensor
    # How many entries an update reads: those of the steps before it, if they were like this one.
    span: int


def start_logs(optimizer: Any) -> None:
    """For an optimizer that has just made its accumulators."""
    for total in getattr(optimizer, "_accumulated_gradients", ()):
        if isinstance(total, Variable) and total.ndim > 1 and total.shape[0] >= _LEAST_ROWS:
            total._row_log = RowLog(total.shape[0])


def apply_gradients(
    optimizer: Any, gradients: Sequence[Any], variables: Sequence[Any], apply: Callable[[], None]
) -> None:
    """Has the effect of `apply`, which is Keras's way to accumulate or apply these gradients."""
    tables = _logged_tables(optimizer, gradients, variables)
    if not tables:
        return apply()
    updates = (optimizer._iterations.value + 1) % optimizer.gradient_accumulation_steps == 0
    is_logged = xp.all(xp.stack([table.entries <= table.span for table in tables]))

    def update_logged_rows() -> None:
        before = [(table.total.value, table.log.rows.value()[: table.span]) for table in tables]
        for table, (total, rows) in zip(tables, before, strict=True):
            table.total.assign(_engine.keep_rows(total, rows))
        apply()
        for table, (total, rows) in zip(tables, before, strict=True):
            table.total.assign(_engine.clear_rows(total, rows))

    steppe.cond(updates & is_logged, update_logged_rows, apply)
    for _, log, entries, rows, _ in tables:
        log.rows.assign(_engine.log_rows(log.rows.value(), entries, rows))
        log.count.assign(xp.where(updates, 0, entries + rows.size))
    return None


def _logged_tables(
    optimizer: Any, gradients: Sequence[Any], variables: Sequence[Any]
) -> list[_Table]:
    steps = optimizer.gradient_accumulation_steps
    # Neither a stateless scope nor the broadcast from the leading rank would take the logs along.
    if not steps or in_stateless_scope() or ranks.are_joined():
        return []
    tables = []
    for gradient, variable in zip(gradients, variables, strict=True):
        total = optimizer._accumulated_gradients[optimizer._get_variable_index(variable)]
        log = getattr(total, "_row_log", None)
        if log is None or not isinstance(gradient, Tensor):
            continue
        rows = _engine.looked_up_rows(gradient)
        if rows is not None and 0 < steps * rows.size <= log.room:
            tables.append(_Table(total, log, log.count.value(), rows, (steps - 1) * rows.size))
    return tables
