import numpy as np
import pytest

import pyinverse as pi
from pyinverse.experiments import datasets, noise_model


def test_plateau():
    risks = noise_model.plateau().values
    lmmse, lavrentiev, quadratic = (
        risks["test"][f"Optimal {name}"] for name in ("LMMSE", "Lavrentiev", "Quadratic")
    )
    assert lmmse == pytest.approx(23.30, abs=0.9)  # Three times the spread between draws.
    assert lavrentiev - lmmse == pytest.approx(0.10, abs=0.04)
    assert quadratic - lavrentiev == pytest.approx(0.26, abs=0.06)
    for name in ("LMMSE", "Lavrentiev", "Quadratic", "Tikhonov"):
        assert risks["train"][f"Learned {name}"] == pytest.approx(
            risks["train"][f"Optimal {name}"], rel=0.03
        )


def test_unfinished_training_is_reported():
    text = noise_model.plateau(train=1000, test=100, steps=2).text
    assert "Stopped before converging: Learned Lavrentiev" in text


def test_speech(data):
    report = noise_model.speech(data / "harvard", levels=[0.3], steps=0)
    assert "21,147 training and 4,601 test" in report.text
    for name, expected in {
        "Optimal LMMSE": (5.58, 5.86),
        "Optimal Lavrentiev": (5.81, 5.87),
        "Optimal Quadratic": (6.05, 6.00),
        "Learned LMMSE": (5.46, 5.98),
    }.items():
        found = [report.values[split, name, 0.3] for split in ("train", "test")]
        assert found == pytest.approx(expected, rel=0.03)
    assert report.values["test", "Best scalar ridge", 0.3] == pytest.approx(59.7, rel=0.03)


def test_defaults_on_speech(data, rng):
    train, test = (
        datasets.speech(datasets.speech_frames(data / "harvard" / split), 0.3, rng)
        for split in ("train", "test")
    )

    def risk(estimator):
        return np.mean(np.sum((estimator.predict(test.Y) - test.X) ** 2, axis=1))

    few = pi.LMMSE(train.A).fit(train.Y[:300], train.X[:300])
    assert risk(few) < 59.7e-4 * 500 / 3
    assert few.risk_ == pytest.approx(risk(few), rel=0.15)
    default, plain = (pi.LMMSE(train.A, shrinkage=s).fit(train.Y, train.X) for s in ("auto", 0))
    assert risk(default) < 1.01 * risk(plain)
    assert default.risk_ == pytest.approx(risk(default), rel=0.05)
