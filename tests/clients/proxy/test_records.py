"""What the log keeps of the network, and the tools that read it."""

import json

from desk import Desk, wait_until
from world import World

CURL = "curl -fsS"


def test_each_host_credential_verdict_and_byte_count_is_on_record(desk: Desk) -> None:
    agent = desk.agent("--credential", "TOKEN=api.test", "--approve", "credential:TOKEN")
    desk.approve(agent.held("true", hosts=["api.test", "other.test"]), "--remember", "1h")
    agent.run(f"head -c 50000 /dev/zero | {CURL} --data-binary @- http://other.test/upload")
    agent.fail(
        f'{CURL} -u "a:$TOKEN" https://api.test/private/?q https://telemetry.test',
        credentials=["TOKEN"],
    )
    agent.close()

    *_, upload, call = desk.records("call")
    [line] = upload["network"]
    assert 50_000 < line["sent"] < 51_000
    assert 20 < line["received"] < 1000
    assert line["standing"]["scope"] == "host:other.test"
    assert line["standing"]["id"] in desk.cli("approvals", "remembered")
    host, request, refused = call["network"]
    assert (host["host"], host["port"], host["verdict"], host["count"]) == (
        "api.test",
        443,
        "approval",
        1,
    )
    assert (request["credential"], request["method"], request["url_path"]) == (
        "TOKEN",
        "GET",
        "/private/",
    )
    assert request["standing"] == {"id": None, "scope": "credential:TOKEN"}
    assert (refused["host"], refused["failure"]) == ("telemetry.test", "approval_required")

    def shown(*flags: str) -> list[str]:
        lines = desk.cli("audit", "show", "--json", *flags).splitlines()
        return [json.loads(line)["id"] for line in lines if line.startswith("{")]

    assert shown("--host", "Telemetry.test") == [call["id"]]
    assert shown("--host", "other.test:80") == [upload["id"]]
    assert len(shown("--host", "*.test")) == 3
    desk.cli("audit", "show", "--host", "npm.test", code=1)
    desk.cli("audit", "show", "--host", "api.test", "--verdict", "deny", code=1)
    assert (
        "reached api.test:443; refused telemetry.test:443; with the credential TOKEN"
        in desk.cli("audit", "show")
    )
    assert f"{line['sent']} bytes sent" in desk.cli("audit", "show", "--call", upload["id"])
    desk.cli("audit", "report", "--out", str(desk.folder / "report.html"))
    page = (desk.folder / "report.html").read_text()
    for text in ["other.test:80", f"{line['sent']:,}", "TOKEN at api.test:443"]:
        assert text in page

    desk.cli("policy", "replay")
    draft = desk.policy(
        """@id("closed") forbid (principal, action == Action::"connect", resource)
        when { context has url_path && context.url_path like "/private/*" };"""
    )
    [group] = json.loads(desk.cli("policy", "replay", "--json", *draft, code=1))["groups"]
    assert (group["rule"], group["calls"]) == ("closed", 1)
    assert group["examples"][0]["connection"]["url_path"] == "/private/"


def test_a_host_is_on_record_before_anything_is_sent_to_it(desk: Desk, world: World) -> None:
    agent = desk.agent("--approve", "host:api.test")
    agent.run(f"{CURL} -o /dev/null https://api.test/endless", background=True)
    wait_until(lambda: world.seen)
    assert [line["host"] for line in desk.records("intent")[-1]["network"]] == ["api.test"]
    assert "about to reach api.test:443" in desk.cli("audit", "show", "--host", "api.test")


def test_a_flood_of_refused_hosts_is_counted_and_hides_no_other(desk: Desk) -> None:
    agent = desk.agent("--approve", "host:api.test")
    result = agent.run(
        f"curl -s -o /dev/null 'http://h[1-1100].example' > /dev/null; {CURL} https://api.test"
    )
    assert len(result["network"]["refused"]) == 50
    *named, others, reached = desk.records("call")[-1]["network"]
    assert (len(named), others["host"], others["count"]) == (1000, "*", 100)
    assert reached["host"] == "api.test"
