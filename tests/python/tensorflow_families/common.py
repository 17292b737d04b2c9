import numpy as np
import tensorflow as tf

from tensorflow_cases import case, raw

f32 = np.float32
SPECIAL = f32([0, -0.0, 1, -1, 0.5, -2.5, 1.5, np.inf, -np.inf, np.nan])


def each(names, *operands, **attributes):
    return [case(name, *operands, **attributes) for name in names.split()]


def channels_first(operator, image, *operands, position=0, **attributes):
    """The case with the channels first. The answer comes from the other layout, which has kernels on every CPU."""
    rank = image.ndim
    forward, back = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]

    def like(*given):
        given = list(given)
        given[position] = tf.transpose(given[position], back)
        if position:
            given[0] = tf.gather(given[0], back)
        result = raw(operator, *given, **attributes)
        return tf.transpose(tf.nest.flatten(result)[0], forward)

    moved = {
        name: np.reshape(value, (rank, -1))[forward].ravel().tolist() if isinstance(value, list) else value
        for name, value in attributes.items()
    }
    operands = [*operands[:position], image.transpose(forward).copy(), *operands[position:]]
    layout = "NCDHW" if rank == 5 else "NCHW"
    return case(operator, *operands, like=like, results=slice(1), data_format=layout, **moved)
