"""Python's defaults for memory cost a fifth of the time of a process that reads a stream."""

import gc


def tune_memory() -> None:
    # Records hold no cycles, so the collector need not walk them as they arrive.
    gc.freeze()
    gc.set_threshold(50_000)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it gives
    # each batch's arrays back to the kernel, and the next batch faults them in again.
    bytes(24 << 20)
