"""The data that whole calls are timed on."""

import numpy as np
import scipy.ndimage
import scipy.signal
import skimage

DECAY = np.exp(-np.arange(31) / 6) / np.exp(-np.arange(31) / 6).sum()
POLE = 0.95
NOISE = 0.1


def recording(rng, shape, dtype, kernel=DECAY):
    """The signal, and the window on its blur."""
    spare = len(kernel) - 1
    x = scipy.signal.lfilter([1], [1, -POLE], rng.normal(size=(*shape[:-1], shape[-1] + spare)))
    y = scipy.signal.oaconvolve(x, kernel[(None,) * (x.ndim - 1)], "valid", axes=-1)
    return x[..., spare:], (y + NOISE * rng.normal(size=shape)).astype(dtype)


def photograph(rng, side=2030):
    """Under camera shake."""
    scene = np.pad(skimage.data.camera() / 255, (0, side), "wrap")[: side + 18, : side + 18]
    path = np.clip(9 + rng.normal(size=(60, 2)).cumsum(0), 0, 18).astype(int)
    kernel = np.zeros((19, 19))
    np.add.at(kernel, tuple(path.T), 1 / 60)
    y = scipy.signal.fftconvolve(scene, kernel, "valid") + 0.01 * rng.normal(size=(side, side))
    return scene[9:-9, 9:-9], y.astype(np.float32), kernel


def stack_of_counts(rng):
    """Of 64 × 256 × 256: beads and faint clouds, under a widefield blur."""
    offsets = np.indices((15, 11, 11)) - np.reshape([7, 5, 5], (3, 1, 1, 1))
    kernel = np.exp(-(offsets[0] ** 2 / 12 + (offsets[1:] ** 2).sum(axis=0) / 4))
    kernel /= kernel.sum()
    shape = (78, 266, 266)
    clouds = scipy.ndimage.gaussian_filter(rng.normal(size=shape).astype(np.float32), 3)
    scene = 2 + 20 * (clouds > clouds.std()) + 3000.0 * (rng.random(shape) < 3e-4)
    y = rng.poisson(scipy.signal.fftconvolve(scene, kernel, "valid"))
    return scene[7:-7, 5:-5, 5:-5], y.astype(np.float32), kernel


def minute_in_a_room(rng):
    """At 48 kHz, with a second of echoes."""
    room = rng.normal(size=48_000) * np.exp(-np.arange(48_000) / 7000)
    room[0] = 20
    room /= np.linalg.norm(room)
    return recording(rng, (60 * 48_000,), np.float32, room)[1], room
