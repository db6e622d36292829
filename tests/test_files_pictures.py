"""A picture or stack that comes out means what went in."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from scipy import ndimage

import pyinverse as pi

from cli_runner import run, scratch_folder  # noqa: F401
from oracles import assert_close_normwise

PSF = np.outer([1, 6, 1], [0, 5, 2]) / 56  # No turn or mirror of it is the same.
PSF_3D = np.multiply.outer([0.1, 0.7, 0.2], PSF)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
NOISE = "--noise-std 0.004"


@pytest.fixture(autouse=True)
def kernel_file(scratch_folder):  # noqa: F811
    np.save("k.npy", PSF)


def scene(*shape, dtype=np.uint8):
    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    return np.round((0.5 + 0.05 * values / values.std()) * np.iinfo(dtype).max).astype(dtype)


def sharpened(pixels, axes=(0, 1), taps=PSF, prior=None):
    full_scale = np.iinfo(pixels.dtype).max
    noise = pi.IsotropicCov(std=0.004)
    return full_scale * pi.deconvolve(pixels / full_scale, taps, prior, noise, axes=axes).x


def assert_pixels(found, wanted):
    assert np.shape(found) == wanted.shape
    assert abs(np.asarray(found) - wanted).max() <= 0.501


def meaning(path):
    with tifffile.TiffFile(path) as file:
        page, series = file.pages[0], file.series[0]
        tags = ["Orientation", "Artist", "ModelPixelScaleTag", "ResolutionUnit", "Compression"]
        ome = file.is_ome and tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        if ome:
            ome["Pixels"].pop("TiffData")
        return (
            (series.axes, series.shape, series.dtype, page.photometric, page.planarconfig),
            (page.resolution, page.iccprofile, page.extrasamples, np.any(page.colormap)),
            ([page.tags.valueof(tag) for tag in tags], str(file.imagej_metadata), ome),
            file.is_imagej or file.is_ome or page.description,
        )


VOXEL = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 0.4}
IMAGEJ = {"axes": "TZCYX", "unit": "um", "spacing": 0.4, "finterval": 2.5, "Info": "Größe"}
GEO_TAGS = [(315, "s", 0, "Ada", True), (33550, "d", 3, (30.0, 30.0, 0.0), True)]
TIFFS = {
    "CMYK": (scene(16, 20, 4), (0, 1), {"photometric": "separated"}),
    "planar": (scene(3, 16, 20), (1, 2), {"photometric": "rgb", "planarconfig": "separate"}),
    "white is zero": (scene(16, 20), (0, 1), {"photometric": "miniswhite"}),
    "three frames": (scene(3, 16, 20), (1, 2), {"photometric": "minisblack"}),
    "profile": (scene(16, 20, 3), (0, 1), {"iccprofile": PROFILE, "resolution": (300, 150)}),
    "tags": (
        scene(16, 20, dtype=np.uint16),
        (0, 1),
        {"extratags": GEO_TAGS, "byteorder": ">", "compression": "lzw", "description": "A note"},
    ),
    "ImageJ": (
        scene(2, 3, 2, 16, 20, dtype=np.uint16),
        (3, 4),
        {"imagej": True, "resolution": (10, 10), "metadata": IMAGEJ},
    ),
    "ImageJ with a palette": (
        scene(16, 20),
        (0, 1),
        {"imagej": True, "colormap": np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))},
    ),
    "OME": (
        scene(2, 5, 16, 20, dtype=np.uint16),
        (2, 3),
        {"ome": True, "metadata": {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **VOXEL}},
    ),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_keeps_its_meaning(name):
    pixels, axes, arguments = TIFFS[name]
    tifffile.imwrite("y.tif", pixels, **arguments)
    assert "does not keep" not in run(f"deconvolve y.tif -k k.npy -o x.tif {NOISE}")
    assert meaning("x.tif") == meaning("y.tif")
    assert_pixels(tifffile.imread("x.tif"), sharpened(pixels, axes))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["tif", "jpg", "png"])
def test_the_kernel_acts_on_the_picture_as_it_is_seen(suffix, orientation):
    def seen(path):
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image))

    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(scene(16, 20, 3)).save(f"y.{suffix}", exif=exif)
    for output in ("x.png", "x.tif"):
        run(f"deconvolve y.{suffix} -k k.npy -o {output} {NOISE} --prior stationary")
        assert_pixels(seen(output), sharpened(seen(f"y.{suffix}"), prior="stationary"))


@pytest.mark.parametrize("output", ["x.jpg", "x.png", "x.tif"])
def test_a_photograph_keeps_its_profile_and_resolution(output):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: 6})
    picture = Image.fromarray(scene(16, 20, 3))
    picture.save("y.JPEG", icc_profile=PROFILE, dpi=(300, 150), exif=exif)
    said = run(f"deconvolve y.JPEG -k k.npy -o {output} {NOISE}")
    with Image.open(output) as image:
        assert image.info["icc_profile"] == PROFILE
        assert [float(dpi) for dpi in image.info["dpi"]] == pytest.approx([150, 300], abs=0.02)
        assert ImageOps.exif_transpose(image).size == (16, 20)
        assert (image.getexif().get(271) == "Maker") != ("keep the input's EXIF data" in said)
    assert ("lossy" in said) == (output == "x.jpg")


def test_a_png_keeps_its_text_and_gamma():
    info = PngImagePlugin.PngInfo()
    info.add_text("Author", "Zoë 李")
    info.add(b"gAMA", (45455).to_bytes(4, "big"))
    Image.fromarray(scene(16, 20, 2), "LA").save("y.png", pnginfo=info)
    run(f"deconvolve y.png -k k.npy -o x.png {NOISE}")
    with Image.open("x.png") as image:
        assert (image.mode, image.text, image.info["gamma"]) == (
            "LA",
            {"Author": "Zoë 李"},
            0.45455,
        )
    assert "transparency" in run(f"deconvolve y.png -k k.npy -o x.jpg {NOISE}")


def test_linear_light():
    def encoded(light):
        return 1.055 * light ** (1 / 2.4) - 0.055

    light = scene(16, 20) / 255
    tifffile.imwrite("y.tif", encoded(light))
    run(f"deconvolve y.tif -k k.npy -o x.tif --linear {NOISE}")
    assert_close_normwise(tifffile.imread("x.tif"), encoded(sharpened(scene(16, 20)) / 255), 1e-6)


def test_what_a_format_cannot_hold_is_said():
    tifffile.imwrite("stack.tif", TIFFS["ImageJ"][0], **TIFFS["ImageJ"][2])
    tifffile.imwrite("ink.tif", scene(16, 20, 4), photometric="separated")
    frames = [Image.fromarray(frame) for frame in scene(2, 16, 20)]
    frames[0].save("moving.png", save_all=True, append_images=frames[1:])
    assert "voxel size" in run(f"deconvolve stack.tif -k k.npy -o x.npy {NOISE}")
    assert "CMYK" in run(f"deconvolve ink.tif -k k.npy -o x.png {NOISE}", 1)
    assert "one grey or colour" in run(f"deconvolve stack.tif -k k.npy -o x.png {NOISE}", 1)
    assert "2 frames" in run("deconvolve moving.png -k k.npy -o x.png", 1)


def write_imagej(path, pixels, axes, spacing=0.4):
    metadata = {"axes": axes, "unit": "micron", "spacing": spacing}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(10, 10), metadata=metadata)


def test_a_stacks_axes_pair_with_the_psfs_by_name():
    stack = scene(6, 2, 10, 12, dtype=np.uint16)
    write_imagej("y.tif", stack, "ZCYX")
    each = np.stack([PSF_3D, PSF_3D[::-1]])
    tifffile.imwrite(
        "each.tif", each, ome=True, photometric="minisblack", metadata={"axes": "CZYX", **VOXEL}
    )
    np.save("one.npy", PSF_3D)
    run(f"deconvolve y.tif -k one.npy -o x.tif {NOISE}")
    assert_pixels(tifffile.imread("x.tif"), sharpened(stack, (0, 2, 3), PSF_3D))
    run(f"deconvolve y.tif -k each.tif -o x.tif {NOISE}")
    for channel in range(2):
        wanted = sharpened(stack[:, channel], (0, 1, 2), each[channel])
        assert_pixels(tifffile.imread("x.tif")[:, channel], wanted)


@pytest.mark.parametrize("description", [None, "ImageJ=1.53\nimages=5\n"])
def test_frames_written_one_by_one_are_a_stack(description):
    stack = scene(5, 10, 12)
    with tifffile.TiffWriter("y.tif", shaped=description is None) as file:
        for frame in stack:
            file.write(frame, description=description)
    np.save("k.npy", PSF_3D)
    run(f"deconvolve y.tif -k k.npy -o x.tif {NOISE}")
    assert_pixels(tifffile.imread("x.tif"), sharpened(stack, (0, 1, 2), PSF_3D))


def test_a_truncated_stack_is_reported():
    write_imagej("y.tif", scene(6, 16, 20), "ZYX")
    Path("y.tif").write_bytes(Path("y.tif").read_bytes()[:1500])
    assert "y.tif is truncated" in run(f"deconvolve y.tif -k k.npy -o x.npy {NOISE}")


def test_axes_of_length_one_and_plain_colour_arrays_make_pictures():
    pixels = scene(16, 20, 3)
    np.save("y.npy", pixels / 255)
    tifffile.imwrite("y.tif", pixels[None])
    tifffile.imwrite("k.tif", PSF[None], photometric="minisblack")
    run(f"deconvolve y.tif -k k.tif -o x.png {NOISE}")
    assert_pixels(imagecodecs.imread("x.png"), sharpened(pixels))
    run(f"deconvolve y.npy -k k.tif -o x.png --axes 0 1 {NOISE}")
    assert_pixels(imagecodecs.imread("x.png") / 257, sharpened(pixels))


def test_a_psf_must_fit_the_stack():
    stack = scene(6, 10, 12)
    write_imagej("y.tif", stack, "ZYX", spacing=0.2)
    write_imagej("film.tif", stack, "TYX")
    write_imagej("k.tif", PSF_3D.astype(np.float32), "ZYX")
    assert "0.4 micron along Z" in run("deconvolve y.tif -k k.tif -o x.tif", 1)
    assert "axes are TYX" in run("deconvolve film.tif -k k.tif -o x.tif", 1)
    assert "axes are TYX" in run("deconvolve y.tif -k film.tif -o x.tif", 1)
    run(f"deconvolve y.tif -k k.tif -o x.tif --ignore-step {NOISE}")


def test_an_ome_result_does_not_point_at_its_input():
    pixels, _, arguments = TIFFS["OME"]
    tifffile.imwrite("y.ome.tif", pixels, **arguments)
    description = tifffile.tiffcomment("y.ome.tif").replace(
        'PlaneCount="10"/>', 'PlaneCount="10"><UUID FileName="y.ome.tif">urn:1</UUID></TiffData>'
    )
    assert "urn:1" in description
    tifffile.tiffcomment("y.ome.tif", description.encode())
    run(f"deconvolve y.ome.tif -k k.npy -o x.ome.tif --mode full {NOISE}")
    assert "y.ome.tif" not in tifffile.tiffcomment("x.ome.tif")
    with tifffile.TiffFile("x.ome.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == ("ome", "CZYX")
        assert file.asarray().shape == (2, 5, 14, 18)


@pytest.mark.parametrize("data", ["y.tif", "y.npy"])
def test_a_psf_is_treated_alike_in_every_file_type(data):
    pixels, counts = scene(16, 20), np.round(PSF * 56).astype(np.uint8)
    tifffile.imwrite("y.tif", pixels)
    np.save("y.npy", pixels / 255)
    np.save("k.npy", counts)
    np.savetxt("k.csv", counts, "%d", ",")
    tifffile.imwrite("k.tif", counts.astype(np.float32), photometric="minisblack")
    Path("k.png").write_bytes(imagecodecs.png_encode(np.dstack([counts] * 3)))
    fits.writeto("k.fits", counts)
    for suffix in ("npy", "csv", "tif", "png", "fits"):
        assert "scaled to sum 1" in run(f"deconvolve {data} -k k.{suffix} -o x.npy {NOISE}")
        assert_close_normwise(np.load("x.npy") * 255, sharpened(pixels), 1e-6)


def test_no_scale_silently_gives_a_blank_picture():
    tifffile.imwrite("y.tif", scene(16, 20))
    np.save("big.npy", 1000 * PSF)
    np.save("edges.npy", [[1.0, -1.0]])
    said = run(f"deconvolve y.tif -k big.npy -o x.tif --no-normalize {NOISE}")
    assert "amplifies by up to 1e+03" in said
    assert "almost flat" in said
    assert "--no-normalize" in run("deconvolve y.tif -k edges.npy -o x.tif", 1)
    assert "for 2 counts pass 0.00784" in run("deconvolve y.tif -k k.npy -o x.tif --noise-std 2", 1)
    assert "almost flat" in run(f"deconvolve y.tif -k k.npy -o x.npy --bounds 10 200 {NOISE}")


def test_clipping_reports_the_flux_that_it_adds():
    pixels = np.full((16, 20), 3, np.uint8)
    pixels[8, 10] = 90
    tifffile.imwrite("y.tif", pixels)
    said = run(f"deconvolve y.tif -k k.npy -o x.tif {NOISE}")
    levels = np.round(sharpened(pixels))
    added = tifffile.imread("x.tif").sum() / levels.sum() - 1
    assert added > 0.01
    assert f"adds {100 * added:.3g}% to the total flux" in said
