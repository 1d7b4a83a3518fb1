"""Standing approvals: what they cover, how they end, and how many questions they leave."""

import json
import shutil

import pytest

from desk import PROJECT, Agent, Desk, wait_until
from world import World

CURL = "curl -fsS"
GET = f"{CURL} https://api.test"
REMEMBER = {"approve": True, "remember": "30d"}


def test_one_covers_one_agent_one_set_of_roots_and_one_thing(desk: Desk) -> None:
    agent = desk.agent()
    desk.approve(agent.held(GET, hosts=["api.test"]), "--remember", "8h")
    [kept] = json.loads(desk.cli("approvals", "remembered", "--json"))["remembered"]
    assert (kept["scope"], kept["agent"], kept["roots"]) == (
        "host:api.test",
        "local",
        [str(desk.root)],
    )
    agent.run(GET, hosts=["api.test"])
    desk.agent().run(f"echo another command; {GET}")
    agent.held("true", hosts=["other.test"])
    agent.held(GET, network=True)
    desk.agent("--agent", "other").fail(GET)
    desk.agent(root=desk.home).fail(GET)
    desk.agent(*desk.policy('forbid (principal, action == Action::"connect", resource);')).fail(GET)

    desk.cli("approvals", "forget", "0123456789ab", code=1)
    desk.cli("approvals", "forget", "--all", "--agent", "other")
    agent.run(GET)
    assert "host:api.test" in desk.cli("approvals", "forget", kept["id"])
    agent.fail(GET)
    assert "ended the standing approvals of local: host:api.test" in desk.cli("audit", "show")


def test_one_expires_and_leaves_no_approval_of_its_call_behind(desk: Desk) -> None:
    agent = desk.agent()
    desk.approve(agent.held(GET, hosts=["api.test"]), "--remember", "1s")
    wait_until(lambda: "No approval" in desk.cli("approvals", "remembered"))
    request = agent.held(GET, hosts=["api.test"])
    desk.approve(request, "--remember", "1h")
    desk.cli("approvals", "deny", request)
    agent.fail(GET)


@pytest.mark.parametrize("credentials", [[], ["TOKEN"]])
def test_forgetting_cuts_an_open_connection(
    desk: Desk, world: World, credentials: list[str]
) -> None:
    agent = desk.agent("--credential", "TOKEN=api.test", dialog=REMEMBER)
    line = f"{CURL} -o /dev/null https://api.test/endless; {GET} -H again:1 || echo refused > after"
    job = agent.run(line, hosts=["api.test"], credentials=credentials, background=True)
    wait_until(lambda: world.seen)
    *_, last = json.loads(desk.cli("approvals", "remembered", "--json"))["remembered"]
    assert last["scope"] == ("credential:TOKEN" if credentials else "host:api.test")
    desk.cli("approvals", "forget", last["id"])
    assert "its approval has ended" in agent.until_end(job)["hint"]
    assert (desk.root / "after").exists()


def test_forgetting_stops_a_job_that_holds_a_file_or_the_whole_network(desk: Desk) -> None:
    desk.write(desk.root / ".env", f"PASSWORD={desk.folder.name.encode().hex()}Zq9\n")
    agent = desk.agent(dialog=REMEMBER)
    jobs = [
        agent.run("sleep 600", background=True, network=True),
        agent.run("tail -f .env", background=True, use_files=[".env"]),
    ]
    assert "any code that the agent has sleep run" in agent.questions[0].message
    agent.run("sleep 0", network=True)
    agent.run("wc .env", use_files=[".env"])
    assert len(agent.questions) == 2
    assert not agent.call("fs_read_full_text", file_path=".env")["res"]["success"]
    desk.cli("approvals", "forget", "--all")
    assert [agent.until_end(job)["reason"] for job in jobs] == ["access_withdrawn"] * 2


def test_a_closed_file_cannot_be_moved_to_a_path_that_may_be_used(desk: Desk) -> None:
    desk.write(desk.root / "live/.env", f"PASSWORD={desk.folder.name.encode().hex()}Zq9\n")
    agent = desk.agent("--approve", "use:test/.env")
    assert not agent.call("fs_move_directory", source_dir="live", dest_dir="test")["res"]["success"]
    assert agent.call("fs_move_directory", source_dir="live", dest_dir="old")["res"]["success"]


def test_what_is_never_remembered(desk: Desk) -> None:
    rule = """@once forbid (principal, action == Action::"connect", resource)
        when { context has host && context.host == "api.test" } unless { context.approved };"""
    agent = desk.agent("--approve", "host:*.test", *desk.policy(rule))
    agent.fail(GET)
    written = agent.call("fs_write_text", file_path=".bashrc", text="alias a=b")
    for request in [
        written["res"]["info"]["approval_id"],
        agent.held("echo a | cat", network=True),
        agent.held("bash -c true", network=True),
        agent.held(GET, hosts=["api.test"]),
    ]:
        refusal = desk.cli("approvals", "approve", request, "--remember", "1h", code=2)
        assert "nothing in this request can be remembered" in refusal
    desk.approve(request)
    agent.run(GET, hosts=["api.test"])


def test_the_stored_form_is_read_and_a_damaged_file_approves_nothing(desk: Desk) -> None:
    sample = PROJECT / "tests/samples/standing-approvals-v1.json"
    agent = desk.agent()
    file = desk.state / "standing-approvals.json"
    file.write_text(sample.read_text().replace("/srv/app", str(desk.root)))
    assert len(json.loads(desk.cli("approvals", "remembered", "--json"))["remembered"]) == 6
    agent.run(GET)
    file.write_text(file.read_text()[:-9])
    agent.fail(GET)
    assert "is damaged" in desk.cli("approvals", "remembered", code=2)


def work_a_day(desk: Desk, agent: Agent, url: str, knows_the_hosts: bool) -> None:
    def run(line: str, **arguments: object) -> None:
        """As an agent that follows the hints."""
        result = agent.attempt(line, **arguments)
        hosts: list[str] = []
        while result["returncode"] != 0:
            assert len(hosts) < 3, result
            hosts += result["network"]["refused"]
            result = agent.attempt(line, hosts=hosts, **arguments)

    login = {"credentials": ["git:git.test"]}
    pypi = {"hosts": ["pypi.test", "files.test"]} if knows_the_hosts else {}
    run(f"git clone {url} app", **login)
    desk.write(desk.root / ".env", f"PASSWORD={desk.folder.name.encode().hex()}Zq9\n")
    for turn in range(3):
        run(
            f"uv pip install --no-cache --target /tmp/lib{turn} greeting",
            **pypi,
        )
        run(f"npm install --no-audit --prefix /tmp/{turn} --cache /tmp/cache{turn} greeting")
        run(f"{CURL} https://telemetry.test; git commit --allow-empty -m {turn}", working_dir="app")
        run("git fetch", working_dir="app", **login)
        run("git push origin HEAD:main", working_dir="app", **login)
        server = "python3 -u -m http.server 8444"
        job = agent.run(server, background=True, publish=[8444], use_files=[".env"])
        agent.call("stop_command", job_id=job["job_id"])
    agent.close()
    shutil.rmtree(desk.root / "app")


@pytest.mark.parametrize(
    ("mode", "knows_the_hosts", "asked"), [("auto", True, 4), ("legacy", False, 5)]
)
def test_the_first_day_has_at_most_five_questions_and_the_second_none(
    desk: Desk, mode: str, knows_the_hosts: bool, asked: int
) -> None:
    url = f"git@git.test:private/git/{desk.make_repository().name}"
    desk.write(desk.home / ".npmrc", "registry=https://npm.test/npm/\nupdate-notifier=false\n")
    desk.variables |= {"UV_HTTP_RETRIES": "0", "UV_DEFAULT_INDEX": "https://pypi.test/simple"}
    for questions in [asked, 0]:
        agent = desk.agent(dialog=REMEMBER, mode=mode)
        work_a_day(desk, agent, url, knows_the_hosts)
        assert len(agent.questions) == questions
