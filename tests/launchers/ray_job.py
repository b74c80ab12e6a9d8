"""Three actors and a task, of 1 to 4 MiB. With arguments, it joins a cluster: see the recipe."""

import sys

import ray


def allocate(mebibytes):
    import driver

    driver.use_cuda()
    driver.allocate(mebibytes << 20)


@ray.remote(num_cpus=0)
class Trainer:
    def train(self, mebibytes):
        allocate(mebibytes)


if sys.argv[1:]:
    address, library, folder = sys.argv[1:]
    ray.init(address, runtime_env={"env_vars": {"LD_PRELOAD": library, "VRAMTAP_OUT": folder}})
else:
    ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
trainers = [Trainer.remote() for _ in range(3)]
ray.get([trainer.train.remote(size) for size, trainer in enumerate(trainers, start=1)])
ray.get(ray.remote(allocate).remote(4))
