"""Neural network layers and classic learners."""

import numpy as np

from everyday.samples import case, floats, integers


def single(*shape, seed=0, scale=1.0):
    return scale * floats(*shape, dtype="float32", seed=seed)


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@case(lambda: (single(2048, 500), integers(500, 2048, seed=1)))
def cross_entropy(logits, labels):
    n = len(labels)
    grad = softmax(logits)
    loss = -np.log(grad[np.arange(n), labels]).mean()
    grad[np.arange(n), labels] -= 1
    grad /= n
    return loss, grad


@case(lambda: (single(4, 192, 256), single(256, 768, seed=1, scale=0.06), 8))
def causal_attention(x, w_qkv, heads):
    b, t, d = x.shape
    q, k, v = [m.reshape(b, t, heads, -1).transpose(0, 2, 1, 3) for m in np.split(x @ w_qkv, 3, axis=-1)]
    scores = q @ k.swapaxes(-1, -2) / (d // heads) ** 0.5
    scores[..., np.triu(np.ones((t, t), dtype=bool), k=1)] = -np.inf
    return (softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(b, t, d)


@case(lambda: (floats(8000, 16), 10, 6))
def k_means(x, k, iterations):
    centres = x[:k].copy()
    for _ in range(iterations):
        labels = np.argmin((centres**2).sum(axis=1) - 2 * x @ centres.T, axis=1)
        for j in range(k):
            centres[j] = x[labels == j].mean(axis=0)
    return centres, labels


@case(lambda: (single(1000000), single(1000000, seed=1), single(1000000, seed=2), single(1000000, seed=3) ** 2, 10))
def adam_update(param, grad, m, v, step, lr=1e-3, beta1=0.9, beta2=0.999):
    m *= beta1
    m += (1 - beta1) * grad
    v *= beta2
    v += (1 - beta2) * grad**2
    param -= lr * (m / (1 - beta1**step)) / (np.sqrt(v / (1 - beta2**step)) + 1e-8)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@case(lambda: (single(50, 32, 64), single(192, 512, seed=1, scale=0.07), single(512, seed=2, scale=0.1)))
def lstm_forward(xs, w, bias):
    steps, batch, _ = xs.shape
    h = np.zeros((batch, len(bias) // 4), dtype=xs.dtype)
    c = np.zeros_like(h)
    outputs = []
    for t in range(steps):
        i, f, o, g = np.split(np.hstack([xs[t], h]) @ w + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs)


@case(lambda: (single(16, 32, 32, 16), single(3, 3, 16, 32, seed=1, scale=0.1), single(32, seed=2)))
def conv_relu(x, w, bias):
    n, height, width, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = np.zeros((n, height, width, w.shape[-1]), dtype=x.dtype)
    for i in range(3):
        for j in range(3):
            out += padded[:, i : i + height, j : j + width] @ w[i, j]
    out += bias
    return np.maximum(out, 0, out=out)


@case(lambda: (floats(5000, 50), integers(2, 5000, seed=1), 0.5, 50))
def train_logistic(x, y, rate, epochs):
    w, b = np.zeros(x.shape[1]), 0.0
    for _ in range(epochs):
        error = sigmoid(x @ w + b) - y
        w -= rate * x.T.dot(error) / len(y)
        b -= rate * error.mean()
    return w, b


@case(lambda: (floats(4000, 32), floats(4000, seed=1), floats(400, 32, seed=2), 7))
def knn_regress(train, targets, queries, k):
    d2 = np.sum(queries**2, axis=1)[:, None] + np.sum(train**2, axis=1) - 2 * queries @ train.T
    nearest = np.argpartition(d2, k, axis=1)[:, :k]
    return targets[nearest].mean(axis=1)


@case(lambda: (floats(32, 32, 28, 28), floats(32, seed=1), floats(32, seed=2), np.zeros(32), np.ones(32)))
def batch_norm(x, gamma, beta, running_mean, running_var, momentum=0.1):
    mean, var = x.mean(axis=(0, 2, 3)), x.var(axis=(0, 2, 3))
    running_mean[:] = (1 - momentum) * running_mean + momentum * mean
    running_var[:] = (1 - momentum) * running_var + momentum * var
    shape = (1, -1, 1, 1)
    return (x - mean.reshape(shape)) * (gamma / np.sqrt(var + 1e-5)).reshape(shape) + beta.reshape(shape)


@case(lambda: (floats(1500, 32), floats(32, 32, seed=1)))
def viterbi(emissions, transitions):
    steps, states = emissions.shape
    back = np.zeros((steps, states), dtype=int)
    score = emissions[0]
    for t in range(1, steps):
        candidates = score[:, None] + transitions
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emissions[t]
    path = np.empty(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path
