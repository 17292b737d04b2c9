import numpy as np
import tensorflow as tf

from tensorflow_cases import Size, booleans, case, complexes, floats, integers, raw
from tensorflow_families.common import each, f32


def images(n):
    image, size = floats(n + 1, 5 + n, 6, 2), Size([8, 4 + n])
    boxes = f32([[0, 0, 1, 1], [0.8, 0.1, 0.2, 0.7], [-0.2, 0.3, 0.6, 1.3]])[:n]
    owners = integers(n, low=0, high=n + 1)
    kernels = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
    cases = [
        *[case("ResizeArea", image, size, align_corners=corners) for corners in (False, True)],
        case("ResizeBilinear", integers(1, 3, 3, 1, low=0, high=255, dtype=np.uint8), size),
        case("ResizeNearestNeighbor", integers(1, 3, 3, 1), size),
        case("CropAndResize", image, boxes, owners, Size([4, 7]), extrapolation_value=3.0),
        case("CropAndResize", image, boxes, owners, Size([1, 3]), method="nearest"),
        case("AdjustContrastv2", image, f32(1.5)),
        *each("HSVToRGB RGBToHSV", integers(20 * n, 3, low=0, high=4, dtype=f32) / 3),
        *[
            case("ScaleAndTranslate", image, size, f32([1.3, 0.6]), f32([0.4, 0]), kernel_type=kernel, antialias=i != 2)
            for i, kernel in enumerate(kernels)
        ],
    ]
    for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        cases += each("ResizeBilinear ResizeNearestNeighbor ResizeBicubic", image, size, **flags)
    return cases


def detection(n):
    def boxes(*shape):
        corner = floats(*shape, 2, low=-0.1, high=0.6)
        return np.concatenate([corner, corner + floats(*shape, 2, low=0.3, high=0.6)], -1)

    found = (boxes(6 * n), floats(6 * n, low=0, high=1))
    limits = (f32(0.3), f32(0.2))
    batch = floats(2, 4 * n + 1, 3, low=0, high=1)
    return [
        case("NonMaxSuppression", *found, Size(5)),
        case("NonMaxSuppressionV2", *found, Size(100), f32(0)),
        case("NonMaxSuppressionV2", f32([[0, 0, 1, 2], [0, 0, 1, 1]]), f32([2, 1]), Size(2), f32(0.5)),
        case("NonMaxSuppressionV3", *found, Size(4), *limits),
        *[case("NonMaxSuppressionV4", *found, Size(20), *limits, pad_to_max_output_size=pad) for pad in (False, True)],
        *[case("NonMaxSuppressionV5", *found, Size(9), *limits, f32(sigma)) for sigma in (0, 0.5)],
        case("CombinedNonMaxSuppression", boxes(2, 4 * n + 1, 1), batch, Size(3), Size(7), *limits),
        case(
            "CombinedNonMaxSuppression",
            *(boxes(2, 4 * n + 1, 3), batch, Size(2), Size(40), *limits),
            pad_per_class=True,
            clip_boxes=False,
        ),
    ]


def complex_numbers(n):
    z, w = complexes(n, 4), complexes(4)
    zeros = np.complex64([0, 1j, -2, 0])
    return [
        *each("Angle ComplexAbs Conj Exp Imag Log Neg Real Reciprocal Rsqrt Sqrt Square OnesLike Shape", z),
        *each("Add AddV2 Div Mul Pow RealDiv Sub", z, w),
        *each("DivNoNan Equal NotEqual", zeros[::-1].copy(), zeros),
        case("Sign", zeros),
        case("Complex", floats(n, 1), floats(4)),
        *[case("Cast", zeros, DstT=dtype) for dtype in (tf.float32, tf.complex128)],
        case("Cast", floats(n), DstT=tf.complex64),
        case("AddN", [z, -2 * z]),
        *each("Sum Cumsum", z, -1),
        case("Mean", z, 1),
        case("MatMul", z, z, transpose_a=True),
        *each("BatchMatMul BatchMatMulV2", z, z, adj_y=True),
        case("SelectV2", booleans(4), z, w),
        case("ConjugateTranspose", z, [1, 0]),
        case("ConcatV2", [z, z], -1),
        case("Pack", [z, z], axis=-1),
        case("PadV2", z, Size([[0, 1], [2, 0]]), np.complex64(1 - 2j)),
        case("Reshape", z, Size([-1, 2])),
        case("GatherV2", z, np.int32([3, 0]), -1),
        case(lambda z: z[..., 1::2], z),
    ]


def transforms(n):
    # With only one axis open, a dynamic graph keeps the other lengths static.
    def batched(name, *operands):
        def transform(x, *lengths):
            return raw(name, tf.ensure_shape(x, [None, *operands[0].shape[1:]]), *lengths)

        transform.__name__ = name
        return case(transform, *operands)

    z, x = complexes(n, 2, 3, 4), floats(n, 2, 3, 8)
    return [
        *[batched(name, z) for name in ("FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D")],
        batched("RFFT", x, [8]),
        batched("RFFT2D", x, [2, 7]),
        batched("RFFT3D", x, [2, 2, 4]),
        batched("IRFFT", z, [7]),
        batched("IRFFT2D", z, [2, 4]),
        batched("IRFFT3D", z, [2, 2, 4]),
        case("FFT", complexes(2, 33 * n + 1)),
        case("RFFT", floats(2, 20), Size([5 * n + 2])),
        case("IRFFT", complexes(2, 10), Size([3 * n + 2])),
    ]


def audio(n):
    return [
        case("AudioSpectrogram", floats(40 * n + 30, 2), window_size=30, stride=16),
        case("AudioSpectrogram", floats(50, 1), window_size=16, stride=9, magnitude_squared=True),
        case("Mfcc", floats(1, n + 1, 257, low=0), np.int32(16000), tolerance=1e-4),
        case(
            "Mfcc",
            *(floats(2, 2, 129, low=0), 8000),
            lower_frequency_limit=100.0,
            upper_frequency_limit=3000.0,
            filterbank_channel_count=12,
            dct_coefficient_count=5,
            tolerance=1e-4,
        ),
    ]


FAMILIES = [images, detection, complex_numbers, transforms, audio]
