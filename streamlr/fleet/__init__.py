"""Scale-out: workers reduce records to reports, and one trainer learns from those.

One rule keeps each record counted once: the trainer learns a report only if it starts exactly at
the trainer's own input offsets. When one does not, the trainer begins a new *round*, and saves it
in a checkpoint. Workers that see a new round go back to that checkpoint's offsets.
"""
