"""Reconstructs a slice from 24 noisy projections, given only a sparse matrix."""

import numpy as np
import scipy.sparse
import skimage
from matplotlib.figure import Figure

import pyinverse as pi

SIDE = 96
ANGLES = np.linspace(0, 180, 24, endpoint=False)


def projector(side, angles):
    """Each pixel is shared between the two nearest detectors, in scikit-image's geometry."""
    rows, columns = np.indices((side, side)).reshape(2, -1) - side // 2
    pixels = np.tile(np.arange(side**2), 2)
    views = []
    for angle in np.radians(angles):
        place = columns * np.cos(angle) - rows * np.sin(angle) + side // 2
        detectors = np.concatenate([np.floor(place), np.floor(place) + 1]).astype(int)
        shares = 1 - abs(detectors - np.tile(place, 2))
        hits = (detectors >= 0) & (detectors < side)
        entries = shares[hits], (detectors[hits], pixels[hits])
        views.append(scipy.sparse.coo_array(entries, shape=(side, side**2)))
    return scipy.sparse.vstack(views)


truth = skimage.transform.resize(skimage.data.shepp_logan_phantom(), (SIDE, SIDE))
# The data come from another projector than the model's, as measured data would.
sinogram = skimage.transform.radon(truth, ANGLES)
sinogram += 0.01 * sinogram.max() * np.random.default_rng(0).normal(size=sinogram.shape)

A = pi.as_operator(projector(SIDE, ANGLES), shape=(SIDE, SIDE))
result = pi.reconstruct(A, sinogram.T.ravel())
print(result)


def snr(image):
    return 10 * np.log10(truth.var() / np.mean((image - truth) ** 2))


filters = ("ramp", "shepp-logan", "cosine", "hamming", "hann")
back_projections = [skimage.transform.iradon(sinogram, ANGLES, filter_name=f) for f in filters]
images = {"filtered back-projection": max(back_projections, key=snr), "default": result.x}
figure = Figure(figsize=(6, 3.3), layout="constrained")
for panel, (name, image) in zip(figure.subplots(1, 2), images.items(), strict=True):
    title = f"{name}: {snr(image):.1f} dB"
    panel.imshow(image, cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
    print(title)
figure.savefig("pyinverse-tomography.png", dpi=85)
