"""Removes camera shake from a photograph, with no noise level and no training data."""

import numpy as np
import scipy.signal
import skimage
from matplotlib.figure import Figure

import pyinverse as pi

rng = np.random.default_rng(0)
scene = skimage.data.camera()[50:290, 140:380] / 255
t = np.linspace(0, 1, 400)
shake = np.histogram2d(t, np.sin(5 * t) * t, bins=15)[0] / len(t)
blurred = scipy.signal.convolve(scene, shake, "valid")
blurred += 0.01 * rng.normal(size=blurred.shape)

smooth = pi.deconvolve(blurred, shake)
sharp = pi.deconvolve(blurred, shake, pi.TotalVariation(), bounds=(0, 1))

figure = Figure(figsize=(9, 3.3), layout="constrained")
images = {"observed": blurred, "default": smooth.x, "total variation": sharp.x}
for panel, (name, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
    title = f"{name}: {-10 * np.log10(np.mean((image - scene[7:-7, 7:-7]) ** 2)):.1f} dB"
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
    print(title)
figure.savefig("pyinverse-photograph.png", dpi=85)
