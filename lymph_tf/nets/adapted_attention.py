"""An attention network whose class logits are mixed anew, with a linear classifier added."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.nets.attention import AttentionMIL


def adapted_attention(
    received: AttentionMIL, branches: Array, mixing: Array, kernel: Array, bias: Array
) -> AttentionMIL:
    """Build the network whose logits are `received's @ mixing + features @ kernel + bias`.

    Its attention scores are `received's @ branches`. The linear part passes through the ReLU of
    the projection as pairs of further units, since relu(x) - relu(-x) is x.
    """
    config, classes = received.get_config(), len(bias)
    head = AttentionMIL(
        classes, config["projection"] + 2 * classes, config["width"], config["shared"]
    )
    head.build((None, None, len(kernel)))
    centre, spread = received.centre.numpy(), received.spread.numpy()
    head.centre.assign(centre)
    head.spread.assign(spread)

    linear, offset = spread[:, None] * kernel, centre @ kernel + bias
    weights, biases = received.project.get_weights()
    head.project.set_weights(
        [np.hstack([weights, linear, -linear]), np.concatenate([biases, offset, -offset])]
    )
    weights, biases = received.classify.get_weights()
    head.classify.set_weights(
        [np.vstack([weights @ mixing, np.eye(classes), -np.eye(classes)]), biases @ mixing]
    )

    old, new = received.attention, head.attention
    for source, target in ((old.content, new.content), (old.gate, new.gate)):
        weights, biases = source.get_weights()
        target.set_weights([np.pad(weights, ((0, 2 * classes), (0, 0))), biases])
    (scores,) = old.score.get_weights()
    new.score.set_weights([scores if config["shared"] else scores @ branches])
    return head
