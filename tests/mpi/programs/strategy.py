"""TensorFlow's custom loop and `fit` under a strategy. Each rank saves what it ends with."""

import numpy as np

import steppe.tf as tf
from steppe import distributed

strategy = tf.distribute.MultiWorkerMirroredStrategy()
# The first rank's weights and order of rows are to count.
tf.keras.utils.set_random_seed(distributed.rank())
x = np.random.default_rng(0).normal(size=(21, 3)).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices((x, x[:, :1] ** 2)).shuffle(21, seed=1).batch(10)
layers = tf.keras.layers
with strategy.scope():
    model = tf.keras.Sequential([layers.Dense(4, "tanh", kernel_regularizer="l2"), layers.Dense(1)])
    optimizer = tf.keras.optimizers.LossScaleOptimizer(tf.keras.optimizers.SGD(0.1, 0.5))
    error = tf.keras.metrics.MeanAbsoluteError()
    seen = tf.Variable(0, trainable=False, aggregation=tf.VariableAggregation.SUM)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
manager = tf.train.CheckpointManager(checkpoint, "checkpoints", 1)


def replica_step(x, y):
    with tf.GradientTape() as tape:
        predicted = model(x)
        losses = tf.reduce_sum((predicted - y) ** 2, 1)
        loss = tf.nn.compute_average_loss(losses, global_batch_size=10)
        loss += tf.nn.scale_regularization_loss(tf.add_n(model.losses))
        scaled = optimizer.scale_loss(loss)
    optimizer.apply_gradients(zip(tape.gradient(scaled, model.weights), model.weights, strict=True))
    error.update_state(y, predicted)
    seen.assign_add(tf.shape(x)[0])
    return loss, losses


@tf.function
def step(batch):
    loss, losses = strategy.run(replica_step, batch)
    return [
        strategy.reduce(tf.distribute.ReduceOp.SUM, loss, axis=None),
        strategy.reduce("MEAN", losses, axis=0),
    ], losses


results = []
for _ in range(3):
    for batch in strategy.experimental_distribute_dataset(dataset):
        reduced, losses = step(batch)
        results += [*reduced, strategy.gather(losses, 0)]
    manager.save()
results += [error.result(), seen, *model.get_weights()]
with strategy.scope():
    model.compile("sgd", "mse")
results += model.fit(x, x[:, :1], 8, 2, 0, shuffle=False).history["loss"]
checkpoint.restore(tf.train.latest_checkpoint("checkpoints"))
results += model.get_weights()
np.save(f"{distributed.rank()}.npy", np.concatenate([np.ravel(each) for each in results]))
