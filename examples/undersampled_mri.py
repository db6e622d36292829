"""Reconstructs a complex image from a quarter of its spectrum, given only the operator."""

import numpy as np
import skimage
from matplotlib.figure import Figure
from scipy.sparse.linalg import LinearOperator

import pyinverse as pi

SHAPE = (96, 96)
SHARE = 0.25

rng = np.random.default_rng(0)
rows, columns = np.indices(SHAPE) / SHAPE[0]
phase = np.exp(1j * (1.5 * rows + columns**2))  # As the field's unevenness leaves.
truth = phase * skimage.transform.resize(skimage.data.shepp_logan_phantom(), SHAPE, order=0)

# Low frequencies are the likeliest to be measured.
radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, SHAPE), indexing="ij"))
lots = rng.random(SHAPE) * (0.02 + radius) ** 1.5
measured = lots < np.quantile(lots, SHARE)

fourier = LinearOperator(
    (truth.size, truth.size),
    matvec=lambda x: np.fft.fft2(x.reshape(SHAPE), norm="ortho").ravel(),
    rmatvec=lambda y: np.fft.ifft2(y.reshape(SHAPE), norm="ortho").ravel(),
    dtype=complex,
)
A = pi.Mask(measured) @ pi.as_operator(fourier, shape=SHAPE)
y = A(truth) + 0.005 * rng.normal(size=(measured.sum(), 2)) @ [1, 1j]

result = pi.reconstruct(A, y)
print(result)


def snr(image):
    return 10 * np.log10(truth.var() / np.mean(abs(image - truth) ** 2))


images = {"zero filling": A.adjoint(y), "default": result.x}
figure = Figure(figsize=(6, 3.3), layout="constrained")
for panel, (name, image) in zip(figure.subplots(1, 2), images.items(), strict=True):
    title = f"{name}: {snr(image):.1f} dB"
    panel.imshow(abs(image), cmap="gray", vmin=0, vmax=1)
    panel.set(title=title, xticks=[], yticks=[])
    print(title)
figure.savefig("pyinverse-mri.png", dpi=85)
