"""Contestants that are called in-process."""

import gc
import tempfile

import numpy as np

from benchmarks.speed.harness import Result, Stopwatch, peak_mb


class ScaledSGD:
    def __init__(self):
        import sklearn
        from sklearn.linear_model import SGDRegressor
        from sklearn.preprocessing import StandardScaler

        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        self.scaler = StandardScaler()
        self.model = SGDRegressor(shuffle=False)

    def partial_fit(self, x, y):
        self.model.eta0 = min(0.01, 1 / x.shape[1])  # its default diverges on wide input
        self.model.partial_fit(self.scaler.partial_fit(x).transform(x), y)

    def predict(self, x):
        return self.model.predict(self.scaler.transform(x))


def partial_fit(stream, ours, batch, batches):
    from streamlr import LinearRegression

    model = LinearRegression() if ours else ScaledSGD()
    distinct = min(batches, max(8, 2_000_000 // (batch * stream.width)))
    x, _, y = stream.arrays(batch * distinct)
    pool = list(zip(np.split(x, distinct), np.split(y, distinct), strict=True))
    model.partial_fit(*pool[-1])
    if not ours:
        gc.disable()
    stopwatch = Stopwatch()
    for number in range(batches):
        model.partial_fit(*pool[number % distinct])
    model.predict(x[:1])  # so that nothing is left to be solved later
    elapsed, peak = stopwatch.read(), peak_mb()
    return Result(batch * batches, *elapsed, stream.r_squared(lambda _, x: model.predict(x)), peak)


def predictor(stream):
    from streamlr import LinearRegression, Predictor

    with tempfile.TemporaryDirectory() as store:
        LinearRegression().fit(*stream.rows(5000)).save(store)
        return Predictor.load(store)


def predict_one(stream, ours, calls):
    rows, y = stream.rows(5000)
    if ours:
        model = predictor(stream)
    else:
        from river import linear_model, preprocessing

        model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        for row, target in zip(rows, y, strict=True):
            model.learn_one(row, target)
    stopwatch = Stopwatch()
    for _ in range(calls // len(rows)):
        for row in rows:
            model.predict_one(row)
    elapsed = stopwatch.read()
    fit = stream.r_squared(lambda rows, _: list(map(model.predict_one, rows)))
    return Result(calls // len(rows) * len(rows), *elapsed, fit)


def predict_many(stream, ours, rows, calls):
    model = predictor(stream)
    weights, bias = model.current.model.weights, model.current.model.bias
    predict = model.predict if ours else lambda x: x @ weights + bias
    x = stream.arrays(rows)[0]
    predict(x)
    stopwatch = Stopwatch()
    for _ in range(calls):
        predict(x)
    return Result(rows * calls, *stopwatch.read(), stream.r_squared(lambda _, x: predict(x)))
