"""FastAPI and scikit-learn, answering as `streamlr serve` does."""

import os

import numpy as np
import sklearn
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.linear_model import LinearRegression

from benchmarks.speed.streams import Stream

sklearn.set_config(assume_finite=True)
stream = Stream(int(os.environ["STREAM_SEED"]))
x, _, y = stream.arrays(5000)
model = LinearRegression().fit(x, y)
app = FastAPI()


class Question(BaseModel):
    features: dict[str, float]


class Answer(BaseModel):
    prediction: float
    checkpoint: int


@app.post("/predict")
async def predict(question: Question) -> Answer:
    row = np.array([[question.features[name] for name in stream.names]])
    return Answer(prediction=model.predict(row)[0], checkpoint=1)
