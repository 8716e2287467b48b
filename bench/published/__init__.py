"""The kernels for which Huawei's Ascend C samples publish timings, rewritten from their descriptions.

The timings are in microseconds, on a 950 with 64 vector cores. Each case checks its own result.
"""

from bench.published import applications, basics

CASES = [*basics.CASES, *applications.CASES]
