import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tensorkiln as tk
from harness import kiln
from tensorflow_graphs import Graph1, assert_runs_like, floats, frozen, placeholder, session_of, spec, trace, v1


def test_lstm_and_gru_with_open_batch_and_length(tmp_path):
    x = keras.Input((None, 5))
    sequence, hidden, cell = layers.LSTM(6, return_sequences=True, return_state=True, dropout=0.5)(x)
    model = keras.Model(x, [layers.GRU(4, go_backwards=True)(sequence), sequence, hidden, cell])
    model.export(tmp_path, verbose=False)
    assert_runs_like(tk.Session(tk.compile(tmp_path)), model, [floats(2, 7, 5)], [floats(1, 1, 5)], [floats(3, 4, 5)])


def test_masked_bidirectional_layer():
    tokens = keras.Input((None,), dtype="int32")
    embedded = layers.Embedding(9, 4, mask_zero=True)(tokens)
    sequence = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(embedded)
    model = keras.Model(tokens, [sequence, layers.GRU(3, reset_after=False)(sequence)])
    feeds = [[np.int32([[1, 4, 8, 0, 0], [2, 0, 3, 5, 7]])], [np.int32([[0, 6]])]]
    assert_runs_like(tk.Session(tk.compile(model)), model, *feeds)


def test_initial_state_whose_batch_is_open_too():
    x, state = keras.Input((None, 3), name="x"), keras.Input((4,), name="state")
    model = keras.Model([x, state], layers.SimpleRNN(4, return_sequences=True)(x, initial_state=state))
    feeds = [[floats(2, 5, 3), floats(2, 4)], [floats(1, 2, 3), floats(1, 4)]]
    assert_runs_like(tk.Session(tk.compile(model)), lambda *inputs: model(list(inputs)), *feeds)


@pytest.mark.parametrize("steps", [1, 3])
def test_stateful_layer_keeps_its_state_until_reset(tmp_path, steps):
    layer = layers.LSTM(4, stateful=True)
    model = keras.Sequential([keras.Input(batch_shape=(2, steps, 3)), layer])
    model.export(tmp_path, verbose=False)
    # A loop of one pass is no loop at all.
    assert ("while_loop" in kiln("compile", tmp_path, "--emit", "ir", "-o", "/dev/stdout")) == (steps > 1)
    session = tk.Session(tk.compile(tmp_path))
    for _ in range(2):
        assert_runs_like(session, model, *[[floats(2, steps, 3)] for _ in range(3)])
        session.reset()
        layer.reset_state()


def test_frozen_layer_runs_on_both_executors():
    model = keras.Sequential([keras.Input(batch_shape=(2, 4, 3)), layers.LSTM(5, return_sequences=True)])
    concrete = frozen(trace(lambda x: model(x), spec(2, 4, 3)))
    for executor in ("static", "dynamic"):
        assert_runs_like(session_of(concrete, executor=executor), model, [floats(2, 4, 3)])


class Cell:
    state_size = output_size = 4

    def __init__(self):
        self.kernel = v1.Variable(floats(7, 4), use_resource=False)

    def zero_state(self, batch, dtype):
        return tf.zeros([batch, 4], dtype)

    def __call__(self, x, state):
        return (tf.tanh(tf.concat([x, state], 1) @ self.kernel),) * 2


def test_dynamic_rnn_with_sequences_of_their_own_lengths():
    def build():
        x, lengths = placeholder("x", None, None, 3), placeholder("lengths", None, dtype=tf.int32)
        return v1.nn.dynamic_rnn(Cell(), x, lengths, dtype=tf.float32)

    Graph1(build).check(
        {"x": floats(2, 5, 3), "lengths": np.int32([5, 2])}, {"x": floats(3, 2, 3), "lengths": np.int32([1, 2, 0])}
    )
