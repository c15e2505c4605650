"""Hosts in network namespaces, on a bridge in one more, so that the machine's own network is left
alone. It needs root and iproute2."""

import contextlib
import os
import subprocess

import pytest

from places import redis_server


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Network:
    HUB = 253  # the host that has the bridge and the store

    def __init__(self):
        self.url = None

    def name(self, host):
        return f"tilewright-{os.getpid()}-{host}"

    def address(self, host):
        return f"10.0.0.{host + 1}"

    def prefix(self, host):
        return ["ip", "netns", "exec", self.name(host)]

    def add(self, host):
        own, hub = ("-n", self.name(host)), ("-n", self.name(self.HUB))
        if host == self.HUB:
            ip(*hub, "link", "add", "eth0", "type", "bridge")
        else:
            ip(*hub, "link", "add", f"port{host}", "type", "veth", "peer", "eth0", "netns", own[1])
            ip(*hub, "link", "set", f"port{host}", "master", "eth0", "up")
        ip(*own, "address", "add", f"{self.address(host)}/24", "dev", "eth0")
        ip(*own, "link", "set", "eth0", "up")

    def slow_down(self, host, rate):
        bucket = ("tbf", "rate", rate, "burst", "64k", "latency", "20ms")
        command = ["tc", "-n", self.name(host), "qdisc", "add", "dev", "eth0", "root", *bucket]
        subprocess.run(command, check=True)

    @contextlib.contextmanager
    def cut(self, side, other_side):
        """Packets between the two go to a card that does not exist, so nobody is told."""
        pairs = [pair for a in side for b in other_side for pair in ((a, b), (b, a))]
        nowhere = ("lladdr", "02:00:00:00:00:00", "nud", "permanent")
        for a, b in pairs:
            ip("-n", self.name(a), "neigh", "replace", self.address(b), "dev", "eth0", *nowhere)
        yield
        for a, b in pairs:
            ip("-n", self.name(a), "neigh", "delete", self.address(b), "dev", "eth0")


@contextlib.contextmanager
def hosts(count, folder):
    if os.geteuid() != 0:
        pytest.skip("only root can make network namespaces")
    network = Network()
    with contextlib.ExitStack() as stack:
        for host in (network.HUB, *range(count)):
            ip("netns", "add", network.name(host))
            stack.callback(ip, "netns", "delete", network.name(host))
            network.add(host)
        hub = network.address(network.HUB)
        network.url = stack.enter_context(
            redis_server(folder, hub, prefix=network.prefix(network.HUB))
        )
        yield network
