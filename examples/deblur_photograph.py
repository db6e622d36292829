"""Removes camera shake and stripes from a photograph, given only the kernel."""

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
blurred += 0.02 * rng.normal(size=blurred.shape[1])  # Each column has an offset of its own.
truth = scene[7:-7, 7:-7]

wiener = pi.deconvolve(blurred, shake, prior="stationary", noise="isotropic")
default = pi.deconvolve(blurred, shake)
print(default)


def snr(image):
    return 10 * np.log10(truth.var() / np.mean((image - truth) ** 2))


figure = Figure(figsize=(9, 3.3), layout="constrained")
images = {"observed": blurred, "Wiener, white noise": wiener.x, "default": default.x}
for panel, (name, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
    title = f"{name}: {snr(image):.1f} dB"
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
    print(title)
figure.savefig("pyinverse-photograph.png", dpi=85)
