"""Real Redis servers on loopback: alone, under Sentinel, or as a Cluster."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"
TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def find_program(name):
    return shutil.which(name) or shutil.which(name, path=TOOLS)


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition, what="a condition", seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise TimeoutError(f"gave up waiting for {what}")


class RedisServer:
    """`RedisServer("--maxmemory", "5mb")`. AOF is on, and its files outlive stop, kill and start."""

    def __init__(self, *arguments, program="redis-server", config="", password=None):
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}{HOST}:{self.port}"
        self.directory = Path(tempfile.mkdtemp(prefix="pullarm-redis-"))
        self.process = None
        self._password = password
        self._program = find_program(program)
        assert self._program, f"{program} is not installed"
        self._arguments = [str(argument) for argument in arguments]
        defaults = f'bind {HOST}\nport {self.port}\ndir "{self.directory}"\n'
        if "--sentinel" not in arguments:
            defaults += 'save ""\nappendonly yes\nrepl-diskless-sync-delay 0\n'
        if password:
            defaults += f'requirepass "{password}"\n'
        (self.directory / "redis.conf").write_text(defaults + config)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def client(self, **options):
        options = {"password": self._password, "socket_timeout": 30, "protocol": 2} | options
        return redis.Redis(HOST, self.port, retry=Retry(NoBackoff(), 0), **options)

    def command(self, *words):
        with self.client() as client:
            return client.execute_command(*words)

    def start(self):
        log = self.directory / "log"
        with log.open("ab") as output:
            command = [self._program, self.directory / "redis.conf", *self._arguments]
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        wait_until(lambda: self.process.poll() is not None or self.command("PING"), "Redis to start")
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def pause(self):
        os.kill(self.process.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def _end(self, how):
        if self.process and self.process.poll() is None:
            self.resume()
            self.process.send_signal(how)
            self.process.wait()


class SentinelGroup(ExitStack):
    """A master, its replica and one Sentinel."""

    NAME = "main"

    def __enter__(self):
        first = self.enter_context(RedisServer())
        self.servers = [first, self.enter_context(RedisServer(config=f"replicaof {HOST} {first.port}\n"))]
        wait_until(self._replicating, "the replica")
        # After a failover, Sentinel takes up to a second to connect to the new master. With a shorter
        # patience than that and a ping, it calls the new master down too, and promotes the stale one.
        config = (
            f"sentinel monitor {self.NAME} {HOST} {first.port} 1\n"
            f"sentinel down-after-milliseconds {self.NAME} 3000\n"
            f"sentinel failover-timeout {self.NAME} 2000\n"
        )
        self.sentinel = self.enter_context(RedisServer("--sentinel", config=config))
        self.url = f"redis+sentinel://{HOST}:{self.sentinel.port}/{self.NAME}"
        self.wait_until_settled()
        return self

    @property
    def master(self):
        _, port = self.sentinel.command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.NAME)
        return next(server for server in self.servers if server.port == int(port))

    def fail_over(self):
        """Kills the master, and brings it back as the replica of its successor."""
        old = self.master
        old.kill()
        wait_until(lambda: self.master is not old, "Sentinel to promote the replica")
        with (old.directory / "redis.conf").open("a") as config:
            config.write(f"\nreplicaof {HOST} {self.master.port}\n")
        old.start()

    def switch_over(self):
        """A planned failover, in which the old master stays up."""
        old = self.master
        wait_until(lambda: self.sentinel.command("SENTINEL", "FAILOVER", self.NAME), "Sentinel to agree")
        wait_until(lambda: self.master is not old, "Sentinel to promote the replica")
        wait_until(lambda: old.command("INFO")["role"] == "slave", "Sentinel to demote the old master")

    def cut_off_replica(self):
        """The master's writes reach no replica until it restarts."""
        master = self.master
        master.command("ACL", "SETUSER", "default", "-psync", "-sync")
        master.command("CLIENT", "KILL", "TYPE", "replica")

    def wait_until_settled(self):
        def sentinel_sees_replica():
            with self.sentinel.client() as client:
                replicas = client.sentinel_slaves(self.NAME)
            return any(each["flags"] == "slave" and each["master-link-status"] == "ok" for each in replicas)

        wait_until(lambda: self._replicating() and sentinel_sees_replica(), "Sentinel to see the replica")

    def _replicating(self):
        return any(server.command("INFO").get("master_link_status") == "up" for server in self.servers)


class RedisCluster(ExitStack):
    """Three masters that share the slots evenly."""

    SLOTS = 16384

    def __init__(self, *arguments):
        super().__init__()
        self._arguments = ("--cluster-enabled", "yes", *arguments)

    def __enter__(self):
        buses = [free_port() for _ in range(3)]
        self.servers = [
            self.enter_context(RedisServer(*self._arguments, "--cluster-port", bus)) for bus in buses
        ]
        for index, server in enumerate(self.servers):
            first, last = self.SLOTS * index // 3, self.SLOTS * (index + 1) // 3 - 1
            server.command("CLUSTER", "ADDSLOTSRANGE", first, last)
            server.command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, server in enumerate(self.servers):
            server.command("CLUSTER", "MEET", HOST, self.servers[index - 1].port, buses[index - 1])
        self.wait_until_settled()
        self.url = "redis+cluster://" + ",".join(f"{HOST}:{server.port}" for server in self.servers)
        return self

    def wait_until_settled(self):
        wait_until(
            lambda: all(b"cluster_state:ok" in server.command("CLUSTER", "INFO") for server in self.servers),
            "the Cluster to form",
        )

    def add_replica(self, master):
        bus = free_port()
        replica = self.enter_context(RedisServer(*self._arguments, "--cluster-port", bus))
        for server in self.servers:
            server.command("CLUSTER", "MEET", HOST, replica.port, bus)
        master_id = master.command("CLUSTER", "MYID")
        wait_until(lambda: replica.command("CLUSTER", "REPLICATE", master_id), "the nodes to meet")
        wait_until(lambda: replica.command("INFO").get("master_link_status") == "up", "the replica")
        wait_until(lambda: b"cluster_state:ok" in replica.command("CLUSTER", "INFO"), "it to learn the slots")
        return replica

    def owner(self, slot):
        ranges = self.servers[0].command("CLUSTER", "SLOTS")
        port = next(master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return next(server for server in self.servers if server.port == port)

    def move_slot_of(self, key, between_keys=lambda: None):
        """Moves the key's slot to the next master, a key at a time, as resharding does."""
        slot = self.servers[0].command("CLUSTER", "KEYSLOT", key)
        source = self.owner(slot)
        target = self.servers[(self.servers.index(source) + 1) % len(self.servers)]
        source_id, target_id = source.command("CLUSTER", "MYID"), target.command("CLUSTER", "MYID")
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.command("CLUSTER", "GETKEYSINSLOT", slot, 1):
            source.command("MIGRATE", HOST, target.port, keys[0], 0, 30_000)
            between_keys()
        for server in dict.fromkeys([target, source, *self.servers]):
            server.command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
