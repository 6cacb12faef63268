"""Filters, spectra and audio features."""

import numpy as np

from everyday.samples import case, floats


@case(lambda: (floats(4, 60000, dtype="float32"), floats(31, dtype="float32", seed=1)))
def fir_filter(x, taps):
    y = np.zeros_like(x)
    n = x.shape[-1]
    for k in range(len(taps)):
        y[:, k:] += taps[k] * x[:, : n - k]
    return y


@case(lambda: (floats(2000, 64), np.array([0.0675, 0.135, 0.0675]), np.array([1.0, -1.143, 0.4128])))
def biquad(x, b, a):
    y = np.empty_like(x)
    z1 = np.zeros(x.shape[1])
    z2 = np.zeros(x.shape[1])
    for n in range(len(x)):
        y[n] = b[0] * x[n] + z1
        z1 = b[1] * x[n] - a[1] * y[n] + z2
        z2 = b[2] * x[n] - a[2] * y[n]
    return y


@case(lambda: (floats(200000), 512, 128))
def spectrogram_db(x, size, hop):
    count = 1 + (len(x) - size) // hop
    index = np.arange(size)[None, :] + hop * np.arange(count)[:, None]
    frames = x[index] * np.hanning(size)
    return 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-6)


@case(lambda: (floats(8, 32768),))
def hilbert_envelope(x):
    n = x.shape[-1]
    gain = np.zeros(n)
    gain[0] = 1
    gain[1 : (n + 1) // 2] = 2
    if n % 2 == 0:
        gain[n // 2] = 1
    return np.abs(np.fft.ifft(np.fft.fft(x) * gain))


@case(lambda: (floats(1200, 1024, dtype="float32"), 256))
def overlap_add(frames, hop):
    count, size = frames.shape
    window = np.hamming(size)
    out = np.zeros((count - 1) * hop + size)
    norm = np.zeros_like(out)
    for i, frame in enumerate(frames):
        out[i * hop : i * hop + size] += frame * window
        norm[i * hop : i * hop + size] += window**2
    return out / norm


@case(lambda: (floats(1000000, dtype="float32", low=-1, high=1), 255))
def mu_law_compress(audio, mu):
    audio = np.clip(np.asarray(audio), -1.0, 1.0)
    return np.sign(audio) * np.log1p(mu * np.abs(audio)) / np.log1p(mu)


@case(lambda: (floats(300000, low=-0.5, high=0.5), 48000.0, 5000.0))
def fm_round_trip(message, rate, deviation):
    iq = np.exp(2j * np.pi * deviation * np.cumsum(message) / rate)
    phase = np.unwrap(np.angle(iq))
    return np.diff(phase) * rate / (2 * np.pi * deviation)


@case(lambda: (floats(32, 32768), 5))
def haar_transform(x, levels):
    out = x.copy()
    n = x.shape[1]
    for _ in range(levels):
        approx = (out[:, 0:n:2] + out[:, 1:n:2]) / np.sqrt(2)
        detail = (out[:, 0:n:2] - out[:, 1:n:2]) / np.sqrt(2)
        out[:, : n // 2] = approx
        out[:, n // 2 : n] = detail
        n //= 2
    return out


@case(lambda: (floats(4000, 257, low=0, high=1), 16000, 40))
def log_mel_energies(power, rate, bands):
    mels = np.linspace(0, 2595 * np.log10(1 + rate / 1400), bands + 2)
    edges = 700 * (10 ** (mels / 2595) - 1)
    freqs = np.linspace(0, rate / 2, power.shape[1])
    bank = np.zeros((bands, len(freqs)))
    for m in range(bands):
        low, mid, high = edges[m : m + 3]
        bank[m] = np.maximum(0, np.minimum((freqs - low) / (mid - low), (high - freqs) / (high - mid)))
    return np.log(power.dot(bank.T) + 1e-10)


@case(lambda: (floats(16, 50000), 21, 3))
def savitzky_golay(x, window, order):
    half = window // 2
    design = np.vander(np.arange(-half, half + 1), order + 1, increasing=True)
    coefficients = np.linalg.pinv(design)[0]
    return np.array([np.convolve(row, coefficients[::-1], mode="same") for row in x])
