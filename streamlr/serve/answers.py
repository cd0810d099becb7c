"""From a request's body to its reply, given one snapshot of the model."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamlr.errors import BadRecord, Reason
from streamlr.predictor import Snapshot
from streamlr.serve.bodies import (
    BatchReply,
    BatchRequest,
    Features,
    Interval,
    PredictReply,
    PredictRequest,
)

PREDICT_REQUEST = msgspec.json.Decoder(PredictRequest)
BATCH_REQUEST = msgspec.json.Decoder(BatchRequest)


def answer_one(snapshot: Snapshot, body: bytes) -> PredictReply:
    request = PREDICT_REQUEST.decode(body)
    model = snapshot.checkpoint.model
    prediction = snapshot.predict_one(request.features)
    refuse_overflow(prediction)
    reply = PredictReply(prediction, snapshot.checkpoint.number)
    if request.interval:
        reply.interval = interval(prediction, model.margin)
    if request.contributions:
        reply.contributions = snapshot.contributions(request.features)
        reply.bias = model.bias
    return reply


def answer_batch(snapshot: Snapshot, body: bytes) -> BatchReply:
    request = BATCH_REQUEST.decode(body)
    model = snapshot.checkpoint.model
    predictions = snapshot.predict(stacked(request.rows)).tolist() if request.rows else []
    refuse_overflow(sum(predictions))
    reply = BatchReply(predictions, snapshot.checkpoint.number)
    if request.interval:
        reply.intervals = [interval(prediction, model.margin) for prediction in predictions]
    if request.contributions:
        reply.contributions = [snapshot.contributions(features) for features in request.rows]
        reply.bias = model.bias
    return reply


def stacked(rows: list[Features]) -> list[Features] | NDArray[np.object_]:
    """Rows that are arrays, as one. Left to choose, numpy pads every cell to the longest text."""
    if any(isinstance(row, dict) for row in rows):
        return rows
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            detail = f"row {index} has {len(row)} items, and row 0 has {len(rows[0])}"
            raise BadRecord(Reason.ARRAY_LENGTH, detail)
    return np.array(rows, dtype=object)


def interval(prediction: float, margin: float | None) -> Interval:
    return None if margin is None else (prediction - margin, prediction + margin)


def refuse_overflow(prediction: float) -> None:
    """JSON would carry it as null."""
    if not math.isfinite(prediction):
        raise BadRecord(Reason.BAD_FEATURE, "the features are so large that a prediction overflows")
