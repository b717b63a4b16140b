"""URLs, ACL users and TLS. The password must show in no error."""

import re
import traceback

import pytest
import trustme

from pullarm.store.base import Checkpoint, Finished, MarkWrite, StoreRefused, StoreUnavailable
from pullarm.store.redis.url import parse_target
from tests.support.pages import ROOT
from tests.support.redis_servers import HOST, RedisServer, free_port, wait_until
from tests.support.stores import add, create, read_all, trim_all

PASSWORD = "hunter2"


def shown(caught):
    return "".join(traceback.format_exception(caught.type, caught.value, None))


@pytest.mark.parametrize(
    ("url", "addresses", "login", "master"),
    [
        ("redis://cache", [("cache", 6379)], ("", "", 0), None),
        ("REDIS://:p%40ss@[::1]:7000/3", [("::1", 7000)], ("", "p@ss", 3), None),
        ("redis://app:a/b?c#d@e@cache/?db=2", [("cache", 6379)], ("app", "a/b?c#d@e", 2), None),
        ("redis+cluster://a:1,b:2", [("a", 1), ("b", 2)], ("", "", 0), None),
        ("rediss+sentinel://:p@a,b:2/main/4", [("a", 26379), ("b", 2)], ("", "p", 4), "main"),
        ("unix:///run/redis.sock?password=p", [("/run/redis.sock", 0)], ("", "p", 0), None),
    ],
)
def test_urls(url, addresses, login, master):
    target = parse_target(url)
    assert (target.addresses, target.master_name) == (addresses, master)
    assert (target.login.username, target.login.password, target.login.db) == login
    assert (target.login.tls is not None) == url.startswith("rediss")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"{PASSWORD}@cache", "must start with"),
        (f"redis://user:{PASSWORD}", "HOST:PORT"),
        (f"redis://cache/{PASSWORD}", "database number"),
        (f"redis://cache?{PASSWORD}=1", "unknown option"),
        (f"redis://cache?wait_replicas={PASSWORD}", "wait_replicas"),
        (f"redis://cache?password=a@{PASSWORD}", "%40"),
        (f"redis+sentinel://:{PASSWORD}@cache", "names its master"),
        (f"redis://:{PASSWORD}@cache?ssl_ca_certs=ca.pem", "rediss"),
        (f"rediss://:{PASSWORD}@cache?ssl_ca_certs=missing.pem", "TLS files"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, cause):
    with pytest.raises(StoreRefused, match=cause) as caught:
        parse_target(url)
    assert PASSWORD not in shown(caught)


async def test_the_documented_acl_is_enough(connect):
    page = (ROOT / "docs/redis.md").read_text()
    rule = re.search(r"ACL SETUSER pullarm[^`]*", page)[0].replace("PASSWORD", PASSWORD).replace("\\", "")
    with RedisServer(password="root") as server:
        server.command(*rule.replace("'", "").split())
        store = connect(f"redis://pullarm:{PASSWORD}@{HOST}:{server.port}/2")
        assert await store.check() == []
        view = await create(store)
        position = await add(store, view, b"x", MarkWrite(b"a", b"", 0), MarkWrite(b"b", b"", 0, 1))
        await store.save_checkpoint(view, "model", Checkpoint(position, b""))
        await store.kept_marks(view, b"")
        await trim_all(store, view)
        await store.probe()
        await store.schedule(["hero"])
        await store.sync("learner", {"hero": 1}, 1, 1000)
        await store.finish("learner", [Finished("hero", b"", 1, True)])
        assert (await store.audit(), await store.fullness() > 0) == ([], True)
        await store.put("keys", "a", b"")
        assert (await store.tables(), list((await store.summaries())[0])) == (["keys"], ["hero"])
        assert await store.remove("keys", "a")
        assert await store.delete("hero", view.revision)
        assert server.command("ACL", "LOG") == []
        assert [name for name in server.command("INFO") if name.startswith("db")] == ["db2"]


@pytest.mark.parametrize(
    ("config", "url", "cause"),
    [
        ("", f"redis://:{PASSWORD}@{{}}", "WRONGPASS"),
        ("", "redis://{}/99", "database number"),
        ('rename-command AUTH ""\n', f"redis://:{PASSWORD}@{{}}", "password"),
    ],
)
async def test_a_failed_login_runs_no_command(connect, config, url, cause):
    user = "user app on >other +@all ~*\n"
    with RedisServer(config=config + user) as server:
        store = connect(url.replace("//:", "//app:").format(f"{HOST}:{server.port}"))
        with pytest.raises(StoreUnavailable, match=cause) as caught:
            await store.put("keys", "a", b"")
        assert PASSWORD not in shown(caught)
        assert server.command("DBSIZE") == 0


async def test_sentinels_have_their_own_login_and_a_dead_one_is_skipped(connect):
    with RedisServer(password=PASSWORD) as master:
        config = (
            f"sentinel monitor main {HOST} {master.port} 1\nsentinel auth-pass main {PASSWORD}\n"
            "user finder on >compass +sentinel|get-master-addr-by-name\n"
        )
        with RedisServer() as dead, RedisServer("--sentinel", config=config) as sentinel:
            dead.kill()
            hosts = f"{HOST}:{dead.port},{HOST}:{sentinel.port}"
            url = f"redis+sentinel://:{PASSWORD}@{hosts}/main?sentinel_username=finder&sentinel_password=compass"
            assert await connect(url).check() == []
            for wrong in (url.replace("/main", "/typo"), url.replace("compass", PASSWORD)):
                with pytest.raises(StoreUnavailable, match="No Sentinel names the master") as caught:
                    await connect(wrong).check()
                assert PASSWORD not in shown(caught)


async def test_a_unix_socket(connect):
    with RedisServer("--unixsocket", "redis.sock") as server:
        assert await connect(f"unix://{server.directory}/redis.sock").check() == []


async def test_tls_verifies_the_server_and_presents_a_client_certificate(connect, tmp_path):
    authority, port = trustme.CA(), free_port()
    ca, ours, theirs = (tmp_path / name for name in ("ca.pem", "client.pem", "server.pem"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(ours)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(theirs)
    config = f"tls-port {port}\ntls-cert-file {theirs}\ntls-key-file {theirs}\ntls-ca-cert-file {ca}\n"
    with RedisServer(config=config, password=PASSWORD):
        url = f"rediss://:{PASSWORD}@{HOST}:{port}?ssl_certfile={ours}"
        store = connect(f"{url}&ssl_ca_certs={ca}")
        view = await create(store)
        await add(store, view, bytes(3 << 20))
        assert len((await read_all(store, view))[0].payload) == 3 << 20
        for untrusted in (url, f"{url}&ssl_ca_certs={ca}".replace(HOST, "localhost")):
            with pytest.raises(StoreUnavailable, match="certificate verify failed") as caught:
                await connect(untrusted).check()
            assert PASSWORD not in shown(caught)


async def test_a_tls_cluster_whose_certificate_has_only_a_dns_name(connect, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    port = free_port()
    config = (
        f"tls-port {port}\ntls-cert-file {pem}\ntls-key-file {pem}\ntls-ca-cert-file {ca}\ntls-cluster yes\n"
        f"tls-auth-clients no\ncluster-enabled yes\ncluster-port {free_port()}\ncluster-announce-ip {HOST}\n"
    )
    with RedisServer(config=config) as server:
        server.command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: b"cluster_state:ok" in server.command("CLUSTER", "INFO"))
        store = connect(f"rediss+cluster://localhost:{port}?ssl_ca_certs={ca}")
        assert await store.check() == []
        assert (await add(store, await create(store))).seq == 1
        with pytest.raises(StoreUnavailable, match="certificate verify failed"):
            await connect(f"rediss+cluster://{HOST}:{port}?ssl_ca_certs={ca}").check()
