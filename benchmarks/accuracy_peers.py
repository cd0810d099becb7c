"""River, Vowpal Wabbit and scikit-learn, each predicting a block of rows and then learning it."""

import math
from functools import partial

import numpy as np
from river import compose, linear_model, optim, preprocessing
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler
from vowpalwabbit import Workspace

RIVER = {
    "river default": {},
    "river lr=0.001": {"rate": 0.001},
    "river lr=0.001 intercept_lr=0.1": {"rate": 0.001, "intercept_lr": 0.1},
    "river intercept_lr=0.1": {"intercept_lr": 0.1},
}
VOWPAL_WABBIT = {
    "vw default": "",
    "vw --coin": "--coin",
    "vw -l 10": "-l 10",
    "vw -l 1000": "-l 1000",
}


def records(frame):
    """Dicts, with missing values left out."""
    return [{k: v for k, v in row.items() if v == v} for row in frame.to_dict("records")]


def row_by_row(rows, y, delays, predict, learn):
    """These peers learn the same whatever the delay, so one pass serves every delay."""
    predictions = {delay: np.full(len(y), math.inf) for delay in delays}
    try:
        for i, row in enumerate(rows):
            for delay in delays:
                if i % delay == 0:
                    predictions[delay][i : i + delay] = [*map(predict, rows[i : i + delay])]
            learn(row, float(y[i]))
    except OverflowError:
        pass  # the rest stay infinite
    return predictions


def river(frame, y, delays, rate=0.01, intercept_lr=0.01):
    inputs = preprocessing.StandardScaler()
    if len(frame.select_dtypes("number").columns) < len(frame.columns):
        numbers = compose.SelectType(int, float) | inputs
        inputs = numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))
    model = inputs | linear_model.LinearRegression(optim.SGD(rate), intercept_lr=intercept_lr)
    return row_by_row(records(frame), y, delays, model.predict_one, model.learn_one)


def river_bayesian(frame, y, delays):
    model = linear_model.BayesianLinearRegression()
    rows = records(frame.assign(constant=1.0))
    return row_by_row(rows, y, delays, model.predict_one, model.learn_one)


def vowpal_wabbit(frame, y, delays, arguments):
    def feature(name, value):
        return f"{name}={value.encode().hex()}" if isinstance(value, str) else f"{name}:{value}"

    rows = ["| " + " ".join(feature(*pair) for pair in row.items()) for row in records(frame)]
    model = Workspace(f"--quiet {arguments}")
    return row_by_row(rows, y, delays, model.predict, lambda row, y: model.learn(f"{y} {row}"))


def scikit_learn(frame, y, delays):
    x = frame.to_numpy(float)
    predictions = {delay: np.zeros(len(y)) for delay in delays}
    for delay in delays:
        scaler, model = StandardScaler(), SGDRegressor(random_state=0)
        for start in range(0, len(y), delay):
            rows = slice(start, start + delay)
            if start:
                block = np.where(np.isnan(x[rows]), scaler.mean_, x[rows])
                predictions[delay][rows] = model.predict(scaler.transform(block))
            else:
                block = frame[rows].fillna(frame[rows].mean()).fillna(0.0).to_numpy(float)
            model.partial_fit(scaler.partial_fit(block).transform(block), y[rows])
    return predictions


WITH_CATEGORIES = {
    **{name: partial(river, **settings) for name, settings in RIVER.items()},
    **{name: partial(vowpal_wabbit, arguments=text) for name, text in VOWPAL_WABBIT.items()},
}
NUMERIC = {
    **WITH_CATEGORIES,
    "river bayesian + constant": river_bayesian,
    "sklearn default": scikit_learn,
}
