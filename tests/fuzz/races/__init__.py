"""Random kernels that may race, and a brute-force judge of what the sanitizer should say."""
