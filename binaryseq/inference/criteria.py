"""Information criteria, from a log-likelihood with k free parameters and n observations."""

import numpy as np


def criteria(llf: float, k: int, n: int, scale: float = 1.0) -> dict[str, float]:
    """Give the information criteria, or with a `scale` their quasi-likelihood forms."""
    k, llf = k + (scale != 1), llf / scale
    aic = 2 * (k - llf)
    aicc = aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf
    return {"k": k, "aic": aic, "aicc": aicc, "bic": float(k * np.log(n) - 2 * llf)}
