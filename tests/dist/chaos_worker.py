"""A worker that trains until it is killed, and prints a line after each round."""

import hashlib
import json
import sys
import time

import numpy as np

from tilewright.dist import DiLoCo

random = np.random.default_rng()
options = json.loads(sys.argv[1])
shape = (options.pop("rows", 400), 500)
weights = {"w": random.random(shape, np.float32), "b": random.random(77, np.float32)}
diloco = DiLoCo(weights, inner_steps=2, **options)
last = diloco.status.rounds
while True:
    for array in weights.values():
        array += 0.01 * (random.random(array.shape, np.float32) - array)
    time.sleep(0.005)
    diloco.step()
    if (status := diloco.status).rounds != last:
        last = status.rounds
        shared = b"".join(array.tobytes() for array in diloco.shared_weights().values())
        print(last, status.contributors, hashlib.sha256(shared).hexdigest(), flush=True)
