"""Removes a room's echo and wind from a sentence: python dereverberate_speech.py DATA

DATA holds room.wav, wind.wav, harvard/train and harvard/test.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from matplotlib.figure import Figure

import pyinverse as pi

data = Path(sys.argv[1])
room, wind = (soundfile.read(data / name)[0] for name in ("room.wav", "wind.wav"))
others = [soundfile.read(path)[0] for path in sorted(data.glob("harvard/train/*"))[:30]]
sentence, rate = soundfile.read(min(data.glob("harvard/test/*")))
echoing = scipy.signal.convolve(sentence, room)
wind *= echoing.std() / wind[-len(echoing) :].std() / 10**0.5  # 10 dB under the speech.
recording = echoing + wind[-len(echoing) :]

prior = pi.GaussianPrior.fit(others)
noise = pi.StationaryCov.fit(wind[:60_000])
result = pi.deconvolve(recording, room, prior, noise, mode="full")

print(f"{20 * np.log10(sentence.std() / np.std(result.x - sentence)):.1f} dB, by {result.method}")
figure = Figure(figsize=(9, 4), layout="constrained")
signals = {"recorded": recording, "recovered": result.x, "spoken": sentence}
for panel, (name, signal) in zip(figure.subplots(3, sharex=True), signals.items(), strict=True):
    panel.plot(np.arange(len(signal)) / rate, signal, linewidth=0.4)
    panel.set_ylabel(name)
panel.set_xlabel("seconds")
figure.savefig("pyinverse-speech.png", dpi=85)
