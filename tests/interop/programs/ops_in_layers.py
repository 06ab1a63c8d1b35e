"""TensorFlow's ops inside layers, a loss, a metric, a regulariser and a schedule, under `fit`."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


def blobs(count, size):
    """Images of one bright spot, and the quarter that it lies in."""
    centres = rng.uniform(0.2, 0.8, (count, 2, 1, 1))
    distances = ((np.mgrid[:size, :size] / size - centres) ** 2).sum(1)
    quarters = (centres[:, :, 0, 0] > 0.5) @ [2, 1]
    return np.exp(-40 * distances)[..., None].astype("float32"), quarters


K = tf.keras.backend


class Patches(tf.keras.layers.Layer):
    def call(self, images):
        window = [1, 4, 4, 1]
        patches = tf.image.extract_patches(images, window, window, [1, 1, 1, 1], "VALID")
        return tf.reshape(patches, [tf.shape(images)[0], -1, patches.shape[-1]])


class AttentionPooling(tf.keras.layers.Layer):
    def build(self, shape):
        self.query = self.add_weight((shape[-1], 2), tf.random_normal_initializer())

    def call(self, x):
        weights = tf.nn.softmax(tf.einsum("btd,dh->bht", tf.math.l2_normalize(x, -1), self.query))
        self.add_loss(1e-3 * tf.reduce_mean(tf.math.xlogy(weights, weights)))
        return tf.reshape(weights @ x, [-1, 2 * x.shape[-1]])


class Positions(tf.keras.layers.Layer):
    def call(self, x):
        places = tf.cast(tf.range(tf.shape(x)[1]), x.dtype)[:, None]
        return x + tf.sin(places * tf.linspace(0.1, 2.0, x.shape[2]))


def focal_loss(y_true, y_pred):
    hot = tf.one_hot(tf.cast(tf.reshape(y_true, [-1]), tf.int32), 4)
    chance = K.clip(K.sum(hot * y_pred, axis=-1), K.epsilon(), 1.0)
    return -K.pow(1 - chance, 2) * tf.math.log(chance)


class Recall(tf.keras.metrics.Metric):
    def __init__(self, name="recall", **options):
        super().__init__(name=name, **options)
        self.table = self.add_weight(shape=(4, 4), initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        guesses = tf.argmax(y_pred, axis=1)
        self.table.assign_add(
            tf.math.confusion_matrix(tf.reshape(y_true, [-1]), guesses, 4, dtype=tf.float32)
        )

    def result(self):
        hits = tf.linalg.diag_part(self.table)
        return tf.reduce_mean(tf.math.divide_no_nan(hits, tf.reduce_sum(self.table, axis=1)))


class Warmup(tf.keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        step = tf.cast(step + 1, tf.float32)
        return 0.02 * tf.math.minimum(tf.math.rsqrt(step), step * 100**-1.5)

    def get_config(self):
        return {}


images, labels = blobs(8000, 16)
model = tf.keras.Sequential(
    [
        tf.keras.Input((16, 16, 1)),
        Patches(),
        tf.keras.layers.Dense(32),
        Positions(),
        tf.keras.layers.Dense(64, tf.nn.gelu, kernel_regularizer="l2"),
        AttentionPooling(),
        tf.keras.layers.Dense(4, "softmax"),
    ]
)
start_alike(model)
model.compile(tf.keras.optimizers.Adam(Warmup()), focal_loss, metrics=[Recall()])
history = model.fit(
    images, labels, epochs=5, shuffle=False, validation_split=0.1, verbose=0
).history
print("loss =", *history["loss"][:3])
print("recall ~", history["val_recall"][-1])
model.save_weights("model.weights.h5")
model.load_weights("model.weights.h5")
print("confidence ~", model.predict(images[:200], verbose=0).max(1).mean())
