"""Credentials. `Desk` looks for the real one in every reply, and in every file afterwards."""

import json
import subprocess

from desk import Agent, Desk
from world import PLAIN_PORT, World

CURL = "curl -fsS"
BEARER = '-H "Authorization: Bearer $TOKEN"'
NO_PUSH = """
@id("no-push") @reason("People push.") {mark}
forbid (principal, action == Action::"connect", resource)
when {{ context has url_path && context.url_path like "*/git-receive-pack" }} {unless};
"""


def with_token(desk: Desk, *flags: str, hosts: str = "api.test") -> Agent:
    approved = "host:*.test,credential:TOKEN"
    return desk.agent("--credential", f"TOKEN={hosts}", "--approve", approved, *flags)


def test_a_credential_needs_approval_and_brings_its_hosts_into_the_same_question(
    desk: Desk,
) -> None:
    agent = desk.agent("--credential", "TOKEN=api.test", dialog={"approve": True})
    agent.run(f"{CURL} {BEARER} https://api.test/private/", credentials=["TOKEN"])
    [question] = agent.questions
    assert "connect to api.test (ports 443 and 80)" in question.message
    assert "with the credential TOKEN" in question.message

    agent = desk.agent(
        "--credential", "TOKEN=api.test", "--without-guard", "network-needs-approval"
    )
    agent.held("true", credentials=["TOKEN"])
    assert '"credentials": ["TOKEN"]' in agent.fail(f"{CURL} https://api.test/private/")["hint"]


def test_the_host_gets_the_value_and_the_command_never_does(desk: Desk, world: World) -> None:
    agent = with_token(desk)
    assert agent.run("echo -n $TOKEN")["stdout"] == ""
    stand_in = agent.run("echo -n $TOKEN", credentials=["TOKEN"])["stdout"]
    assert stand_in.startswith("fsgate-stand-in-")
    for login in [BEARER, '-u "a:$TOKEN"', '-u "ab:$TOKEN"', '-u "abc:$TOKEN"']:
        fetch = f"{CURL} -i --compressed {login} https://api.test/private/echo"
        # Reversed, it would get past the masks.
        result = agent.run(f"{fetch} | tee -a echoes | rev", credentials=["TOKEN"])
        desk.check_for_token(result["stdout"][::-1].encode(), "the response")
        assert world.seen[-1].login.endswith(world.token)
    assert stand_in in (desk.root / "echoes").read_text()
    agent.run(
        "cat /proc/[0-9]*/environ /run/fsgate/* > all 2>/dev/null; true", credentials=["TOKEN"]
    )

    withheld = agent.fail(f"{CURL} {BEARER} https://api.test/gzip", credentials=["TOKEN"])
    assert "compressed" in withheld["hint"]
    upload = (
        f"head -c 3000000 /dev/zero | {CURL} {BEARER} -X POST -T - https://api.test/private/upload"
    )
    assert agent.run(upload, credentials=["TOKEN"])["stdout"] == "hello 3000000 from api.test"


def test_a_redirect_does_not_carry_it_to_another_host(desk: Desk, world: World) -> None:
    line = (
        f'{CURL} --location-trusted -u "a:$TOKEN" "https://api.test/redirect?https://other.test/"'
    )
    with_token(desk).run(line, credentials=["TOKEN"])
    first, second = world.seen
    assert (first.host, first.login) == ("api.test", f"a:{world.token}")
    assert second.host == "other.test"
    assert second.login.startswith("a:fsgate-stand-in-")


def test_it_travels_only_over_verified_tls_or_to_the_machine_itself(
    desk: Desk, world: World
) -> None:
    own = f"host.fsgate.internal:{PLAIN_PORT}"
    agent = with_token(desk, "--approve", f"host:{own}", hosts=f"api.test,uncertified.test,{own}")
    for url, cause in [
        ("http://api.test", "only over TLS"),
        ("https://uncertified.test", "verify"),
    ]:
        assert cause in agent.fail(f"{CURL} -k {BEARER} {url}", credentials=["TOKEN"])["hint"]
    assert world.seen == []
    for tunnel in ["", "--proxytunnel"]:
        agent.run(f"{CURL} {tunnel} {BEARER} http://{own}/private/", credentials=["TOKEN"])


def test_tls_is_opened_only_for_its_hosts_and_its_commands(desk: Desk) -> None:
    agent = with_token(desk)

    def is_opened(host: str, credentials: list[str]) -> bool:
        result = agent.run(f"{CURL} -v https://{host}", credentials=credentials)
        return "fsgate sandbox authority" in result["stderr"]

    assert is_opened("api.test", ["TOKEN"])
    assert not is_opened("other.test", ["TOKEN"])
    assert not is_opened("api.test", [])


def test_a_file_in_the_config_is_read_at_each_use_and_hidden(desk: Desk, world: World) -> None:
    file = desk.home / "token.txt"
    file.write_text("an earlier one")
    credential = {"name": "KEY", "hosts": ["api.test"], "file": "token.txt"}
    config = {"credential": [credential], "approve": ["host:api.test", "credential:KEY"]}
    desk.write(desk.home / "config.json", json.dumps(config))
    agent = desk.agent("--config", str(desk.home / "config.json"), "--lock-root", str(desk.home))
    file.write_bytes(f"\ufeff{world.token}\r\n".encode())
    agent.run(f'{CURL} -u "a:$KEY" https://api.test/private/', credentials=["KEY"])
    agent.fail(f"cat {file}")


def test_a_server_does_not_start_with_a_credential_that_cannot_work(desk: Desk) -> None:
    for flags, cause in [
        ("--credential MISSING=api.test", "was not given the variable MISSING"),
        ("--credential TOKEN", "name the hosts"),
        ("--credential TOKEN=https://api.test", "no scheme"),
        ("--credential TOKEN=api.test --exec-env TOKEN", "--exec-env"),
        ("--credential TOKEN=abcDEF123", "The value stays in the variable"),
        ("--approve pypi.org", "KIND:VALUE"),
        ("--approve network:bash", "a shell"),
    ]:
        assert cause in desk.cli("--dir", str(desk.root), *flags.split(), code=2)


def test_git_clones_and_pushes_with_the_persons_login_also_for_an_ssh_remote(
    desk: Desk, world: World
) -> None:
    bare = desk.make_repository()
    agent = desk.agent("--approve", "host:git.test,credential:git:git.test")
    url = f"https://git.test/private/git/{bare.name}"
    assert "git:HOST" in agent.fail(f"git clone {url} work")["hint"]
    login = {"credentials": ["git:git.test"]}
    agent.run(f"git clone {url} work", **login)
    agent.run(
        "head -c 3000000 /dev/urandom > large; git add .; git commit -m first", working_dir="work"
    )
    agent.run("git push origin HEAD:main", working_dir="work", **login)
    assert world.seen[-1].login == f"tester:{world.token}"

    agent.run(f"git clone git@git.test:private/git/{bare.name} second", **login)
    agent.run("cmp work/large second/large")
    agent.run("git commit --allow-empty -m second && git push", working_dir="second", **login)
    log = subprocess.check_output(["git", "-C", bare, "log", "--format=%s"], text=True)
    assert log.split() == ["second", "first"]

    agent = desk.agent("--policy", "builtin:allow-all")
    assert (
        agent.attempt("true", credentials=["git:other.test"])["reason"] == "credential_unavailable"
    )


def clone_and_commit(desk: Desk, agent: Agent) -> None:
    url = f"https://git.test/private/git/{desk.make_repository().name}"
    agent.run(f"git clone {url} . && git commit --allow-empty -m one", credentials=["git:git.test"])


def test_a_policy_can_allow_a_fetch_and_refuse_a_push(desk: Desk, world: World) -> None:
    rules = desk.policy(NO_PUSH.format(mark="", unless=""))
    agent = desk.agent("--approve", "host:git.test,credential:git:git.test", *rules)
    clone_and_commit(desk, agent)
    assert (
        "People push." in agent.fail("git push origin HEAD", credentials=["git:git.test"])["hint"]
    )
    for path in [
        "git%2Dreceive-pack",
        "/git-receive-pack",
        "git-receive-pack/x/..",
        "git-receive-pack?a",
    ]:
        line = f"{CURL} --path-as-is -d x 'https://git.test/a/{path}'"
        assert agent.fail(line, credentials=["git:git.test"])["network"]["refused"]
    assert not [seen for seen in world.seen if seen.method == "POST" and "receive" in seen.path]


def test_a_rule_that_lists_the_methods_does_not_refuse_the_credential_itself(desk: Desk) -> None:
    rules = """forbid (principal, action == Action::"connect", resource)
        when { context has credential } unless { context has method && context.method == "GET" };"""
    agent = with_token(desk, *desk.policy(rules))
    agent.run(f"{CURL} {BEARER} https://api.test/private/", credentials=["TOKEN"])
    agent.fail(f"{CURL} {BEARER} -X DELETE https://api.test/private/", credentials=["TOKEN"])


def test_a_push_can_need_a_person_each_time(desk: Desk) -> None:
    rules = desk.policy(NO_PUSH.format(mark="@once", unless="unless { context.approved }"))
    agent = desk.agent(*rules, dialog={"approve": True, "remember": "8h"})
    clone_and_commit(desk, agent)
    push = "git commit --allow-empty -m more && git push origin HEAD"
    assert "Repeat this call" in agent.fail(push, credentials=["git:git.test"])["hint"]
    for asked in [2, 3]:
        agent.run(push, credentials=["git:git.test"])
        assert len(agent.questions) == asked
        assert "git-receive-pack" in agent.questions[-1].message
        assert "remember" not in agent.questions[-1].requested_schema["properties"]


def test_the_approval_of_one_request_covers_no_other(desk: Desk, world: World) -> None:
    rule = """@once forbid (principal, action == Action::"connect", resource)
        when { context has method && context.method != "GET" } unless { context.approved };"""
    agent = with_token(desk, *desk.policy(rule))
    line = f"{CURL} -X POST https://api.test/ && {CURL} -X DELETE https://api.test/"
    agent.fail(line, credentials=["TOKEN"])
    assert "POST /" in desk.approve(agent.held(line, credentials=["TOKEN"]))
    agent.fail(line, credentials=["TOKEN"])
    assert [seen.method for seen in world.seen] == ["POST"]


def test_the_question_names_each_host_that_could_get_the_credential(desk: Desk) -> None:
    flags = ["--credential", "TOKEN=api.test,other.test,npm.test", "--approve", "host:other.test"]
    shown = desk.approve(desk.agent(*flags).held("true", hosts=["api.test"], credentials=["TOKEN"]))
    for host, is_named in [("api", True), ("other", True), ("npm", False)]:
        assert (f"{host}.test:443 with the credential TOKEN" in shown) == is_named


def test_a_program_that_reads_only_the_systems_bundle_trusts_the_proxy(desk: Desk) -> None:
    agent = with_token(desk)
    line = f"{CURL} {BEARER} https://api.test/private/ --cacert"
    agent.run(f"{line} /etc/ssl/certs/ca-certificates.crt", credentials=["TOKEN"])
    refused = agent.fail(f"{line} {desk.world.authority}", credentials=["TOKEN"])
    assert "$SSL_CERT_FILE" in refused["hint"]
