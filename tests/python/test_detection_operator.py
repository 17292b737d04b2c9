"""TFLite_Detection_PostProcess, against LiteRT."""

import contextlib

import numpy as np
import pytest
from flatbuffers import flexbuffers

import tensorkiln as tk
from harness import assert_matches_litert, litert

SETTINGS = {
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "num_classes": 6,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4,
    "_output_quantized": True,
}


def float_inputs(m, anchors=120, columns=7, coordinates=4):
    boxes = np.hstack([m.floats(anchors, 2, low=0), m.floats(anchors, 2, low=0.2, high=0.5)])
    encodings = m.input(m.floats(1, anchors, coordinates, low=-3, high=3))
    return [encodings, m.input(m.floats(1, anchors, columns, low=0)), m.constant(boxes)]


def quantised_inputs(m, anchors=120):
    """The scores take few values, so most of them tie."""
    return [
        m.quantize(m.input(m.integers("uint8", 1, anchors, 4)), 0.03, 140),
        m.quantize(m.input(m.integers("uint8", 1, anchors, 7) // 32 * 32), 1 / 256),
        m.quantize(m.constant(m.integers("uint8", anchors, 4)), 0.004),
    ]


def detect(m, inputs, **changes):
    settings = {key: value for key, value in (SETTINGS | changes).items() if value is not None}
    outputs = [m.tensor() for _ in range(4)]
    operator = m.operator("TFLite_Detection_PostProcess", inputs, outputs)
    operator.customOptions = list(flexbuffers.Dumps(settings))
    return settings, outputs


def assert_detections_match(m, cases, tolerance):
    """LiteRT leaves unused slots as it found them, and here they must be 0."""
    outputs = [tensor for _, tensors in cases for tensor in tensors]
    expected = litert(m.build(*outputs), m.feeds)
    counts = []
    for index, (settings, _) in enumerate(cases):
        *lists, count = expected[4 * index : 4 * index + 4]
        width = 1 if settings.get("use_regular_nms") else settings["max_classes_per_detection"]
        detection, rank = np.divmod(np.arange(lists[0].shape[1]), width)
        for array in lists:
            array[0, (detection >= count[0]) | (rank >= settings["num_classes"])] = 0
        counts.append(count[0])
    assert_matches_litert(m, *outputs, expected=expected, tolerance=tolerance)
    return counts


BOTH_WAYS = [
    {"use_regular_nms": regular} | changes
    for regular in (False, True)
    for changes in [
        {},
        {"max_detections": 200, "nms_score_threshold": 0.875, "detections_per_class": 3},
        {"max_detections": 800, "nms_score_threshold": 0.0, "nms_iou_threshold": 1.0, "detections_per_class": 150},
        {"nms_score_threshold": 2.0},
        {"num_classes": 7, "max_detections": 60},
    ]
]


def test_floats(m):
    inputs = float_inputs(m)
    several = [{"max_classes_per_detection": n, "use_regular_nms": way} for n, way in [(3, 0), (8, 0), (2, 1)]]
    cases = [detect(m, inputs, **changes) for changes in BOTH_WAYS + several]
    cases.append(detect(m, float_inputs(m, anchors=3, columns=1, coordinates=6), num_classes=1))
    assert_detections_match(m, cases, tolerance=1e-6)


def test_quantised_inputs_give_the_same_bits_and_the_same_order_of_ties(m):
    inputs = quantised_inputs(m)
    assert_detections_match(m, [detect(m, inputs, **changes) for changes in BOTH_WAYS], tolerance=0)


def test_equal_boxes_of_two_classes_and_an_overlap_at_the_threshold(m):
    def inputs(anchors, scores):
        return [m.input(np.zeros((1, 2, 4), np.float32)), m.input(np.float32([scores])), np.float32(anchors)]

    twins = inputs([[0.5, 0.5, 1, 1]] * 2, [[0.9, 0], [0, 0.8]])
    half = inputs([[0.5, 0.5, 1, 1], [0.5, 0.25, 1, 0.5]], [[0.9, 0], [0.8, 0]])
    cases = [detect(m, twins, num_classes=2, use_regular_nms=way) for way in (False, True)]
    cases += [detect(m, half, num_classes=2, nms_iou_threshold=limit) for limit in (0.5, 0.499)]
    assert assert_detections_match(m, cases, tolerance=0) == [1, 2, 2, 1]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"soft_sigma": 0.5}, tk.UnsupportedError, "its option 'soft_sigma' is not known"),
        ({"max_detections": 2**30}, tk.UnsupportedError, "it asks for 1073741824 detections"),
        ({"y_scale": None}, tk.Error, "its option y_scale is missing"),
        ({"y_scale": "ten"}, tk.Error, "its option y_scale is not a number"),
        ({"h_scale": 0.0}, tk.Error, "its option h_scale must be finite and not 0"),
        ({"max_detections": -1}, tk.Error, "max_detections must be a whole number from 0 to"),
        ({"nms_iou_threshold": 0.0}, tk.Error, "nms_iou_threshold must be above 0 and at most 1"),
        ({"num_classes": 4}, tk.Error, r"its scores must have the shape \[1, 120, 4\]"),
    ],
)
def test_bad_options(m, changes, error, message):
    detect(m, float_inputs(m), **changes)
    with pytest.raises(error, match=message) as raised:
        tk.compile(m.build())
    assert raised.type is error


def test_damaged_options_are_refused_or_read(m):
    detect(m, float_inputs(m, anchors=2))
    operator = m.graph.operators[0]
    sound = operator.customOptions
    for operator.customOptions in ([], sound[:1], sound[:-1], sound[len(sound) // 2 :]):
        with pytest.raises(tk.Error, match="its options are not a sound FlexBuffer map"):
            tk.check(m.build())
    accepted = 0
    for place in range(len(sound)):
        operator.customOptions = [*sound[:place], sound[place] ^ 0xC5, *sound[place + 1 :]]
        with contextlib.suppress(tk.Error):
            accepted += tk.check(m.build())["compiles"]
    assert 0 < accepted < len(sound) / 2
