"""A small internet of Linux network namespaces, with home routers. Nothing in it has a way out."""

import os
import shutil
import subprocess
import sys
from functools import cache

from meshnode.testing.processes import SidecarProcess

RELAY_HOST = "198.51.100.1"
NAT_RULES = {"cone": "masquerade", "symmetric": "masquerade fully-random", "no-udp": "masquerade"}

# A router that accepted unsolicited input would track it, and then map the punch to another port.
RULES = """
table ip home {{
    chain input {{ type filter hook input priority 0; iifname wan ct state new drop; }}
    chain forward {{ type filter hook forward priority 0; {blocked} iifname wan ct state new drop; }}
    chain postrouting {{ type nat hook postrouting priority 100; oifname wan {nat}; }}
}}
"""


def run(*command, script=None):
    subprocess.run(command, input=script, text=True, check=True, capture_output=True, timeout=60)


@cache
def obstacle():
    """Why these tests cannot run here, if they cannot."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    if not (shutil.which("ip") and shutil.which("nft")):
        return "iproute2 and nftables are not installed"
    try:
        with Internet() as internet:
            internet.add_home("symmetric")
    except subprocess.CalledProcessError as error:
        return f"this kernel or container allows no NAT in a namespace: {error.stderr.strip()}"
    return None


class Internet:
    def __enter__(self):
        self._names, self._prefix = [], f"meshnode-{os.urandom(4).hex()}"
        self.routers = {}
        try:
            self.core = self._add()
            self._ip(
                self.core, "link add net type bridge", f"addr add {RELAY_HOST}/24 dev net", "link set net up"
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in self._names:
            run("ip", "netns", "delete", name)

    def add_public(self):
        """A machine on the relay's own network."""
        name, number = self._add(), len(self._names)
        self._ip(
            self.core,
            f"link add v{number} type veth peer wan netns {name}",
            f"link set v{number} master net up",
        )
        self._ip(name, f"addr add 198.51.100.{number}/24 dev wan", "link set wan up")
        return name

    def add_home(self, kind):
        """A machine behind a router of its own."""
        router, home, net = self.add_public(), self._add(), f"192.168.{len(self._names)}"
        self._ip(
            router,
            f"link add lan type veth peer eth netns {home}",
            f"addr add {net}.1/24 dev lan",
            "link set lan up",
        )
        self._ip(home, f"addr add {net}.2/24 dev eth", "link set eth up", f"route add default via {net}.1")
        run("ip", "netns", "exec", router, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        blocked = "meta l4proto udp drop;" if kind == "no-udp" else ""
        self.routers[home] = router
        self.filter(home, RULES.format(nat=NAT_RULES[kind], blocked=blocked))
        return home

    def filter(self, home, rules):
        run("ip", "netns", "exec", self.routers[home], "nft", "-f", "-", script=rules)

    def _add(self):
        run("ip", "netns", "add", name := f"{self._prefix}-{len(self._names)}")
        self._names.append(name)
        self._ip(name, "link set lo up")
        return name

    def _ip(self, name, *commands):
        run("ip", "-n", name, "-batch", "-", script="\n".join(commands) + "\n")


def inside(namespace):
    """A kind of process that runs in `namespace`."""

    def make(*arguments):
        process = SidecarProcess(*arguments)
        process.command = ("ip", "netns", "exec", namespace, *process.command)
        return process

    return make
