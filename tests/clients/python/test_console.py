"""The work of each page of the console, in headless Chromium."""

import re
import secrets
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from playwright.sync_api import expect

from gateway import BINARY
from office import Office, eventually, free_port, go, info_of, press, shows

BASHRC = {"file_path": ".bashrc", "text": "alias a=new\n"}


def test_a_request_appears_live_and_is_approved_on_a_phone(office: Office) -> None:
    office.serve()
    (office.root / ".bashrc").write_text("alias a=old\n")
    page, agent = office.approver(), office.agent()
    page.set_viewport_size({"width": 360, "height": 740})
    shows(page, "Nothing waits for you")
    agent.refused("fs_write_text", **BASHRC)
    shows(page, "builder calls fs_write_text", "code-shell")
    expect(page.locator(".removed")).to_have_text("-alias a=old")
    expect(page.locator(".added")).to_have_text("+alias a=new")
    expect(page).to_have_title("(1) Inbox · fsgate")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "Approve once")
    shows(page, "Approved.", "Nothing waits for you")
    agent.ok("fs_write_text", **BASHRC)
    approval = office.records("call")[-1]["approval"]
    assert (approval["via"], approval["by"]) == ("console", "on-call")


def test_a_reason_survives_a_new_request_and_reaches_the_agent(office: Office) -> None:
    office.serve()
    agent = office.agent()
    request = agent.refused("fs_write_text", **BASHRC)["approval_id"]
    page = office.approver()
    card = page.get_by_label(f"Request {request}")
    card.get_by_label("Reason for denying").press_sequentially("Use a script")
    agent.refused("fs_write_text", file_path=".zshrc", text="x")
    expect(page.get_by_role("article")).to_have_count(2)
    page.keyboard.type(" instead")
    page.keyboard.press("Enter")
    shows(page, "Denied.")
    assert "They say: Use a script instead" in agent.refused("fs_write_text", **BASHRC)["message"]


def test_a_host_is_remembered_and_forgotten(office: Office) -> None:
    office.serve()
    page, agent = office.approver(), office.agent()
    agent.refused("execute_command", command="echo one", hosts=["docs.example.com"])
    shows(page, "echo one", "docs.example.com")
    press(page, "Approve and remember")
    shows(page, "Approved and remembered.")
    agent.ok("execute_command", command="echo two", hosts=["docs.example.com"])
    go(page, "Agents")
    page.get_by_role("button", name=re.compile("Forget.*docs.example.com")).click()
    shows(page, "Forgotten")
    agent.refused("execute_command", command="echo three", hosts=["docs.example.com"])


def test_of_two_approvers_only_the_first_counts(office: Office) -> None:
    office.serve()
    agent = office.agent()
    request = agent.refused("fs_write_text", **BASHRC)["approval_id"]
    first, second = office.approver("first"), office.approver("second", f"#/inbox/{request}")
    shows(second, "builder calls")
    # The second page does not learn of the first answer in time.
    second.route("**/pages/**", lambda route: route.abort())
    press(first, "Deny")
    shows(first, "Denied.")
    press(second, "Approve once")
    shows(second, "Someone was quicker", "first")
    assert agent.refused("fs_write_text", **BASHRC)["reason"] == "approval_denied"


def test_answers_at_the_same_moment_leave_one_on_record(office: Office) -> None:
    office.serve()
    request = office.agent().refused("fs_write_text", **BASHRC)["approval_id"]
    tokens = [office.token(f"approver-{number}", "--approver") for number in range(6)]

    def answer(number: int) -> int:
        headers = {"Authorization": f"Bearer {tokens[number]}"}
        body = {"id": request, "answer": ["approve", "deny"][number % 2]}
        address = f"{office.url}/console/actions/answer"
        return httpx2.post(address, headers=headers, json=body, timeout=60).status_code

    with ThreadPoolExecutor(len(tokens)) as pool:
        statuses = list(pool.map(answer, range(len(tokens))))
    assert sorted(statuses) == [200, 409, 409, 409, 409, 409]
    [record] = [one for one in office.records("operator") if one.get("request") == request]
    assert record["by"] == f"approver-{statuses.index(200)}"


def test_the_timeline_is_live_filtered_and_paged(office: Office) -> None:
    office.serve("--audit-segment-bytes", "4096")
    (office.root / ".env").write_text(f"PASSWORD={secrets.token_hex(12)}\n")
    page, agent = office.approver(route="#/activity"), office.agent()
    office.agent("other").refused("fs_read_full_text", file_path=".env")
    shows(page, "The log verifies", ".env")
    agent.ok("execute_command", command="sleep 600", background=True)
    for number in range(60):
        agent.refused("fs_read_full_text", file_path=f"missing-{number}.txt")
    shows(page, "missing-59.txt")
    page.get_by_role("link", name="builder").first.click()
    expect(page.get_by_label("Agent")).to_have_value("builder")
    seen: list[str] = []
    while "0" not in seen:
        if seen:
            page.get_by_role("link", name="Older").click()
            expect(page.get_by_label("Records")).not_to_contain_text(f"missing-{seen[-1]}.txt")
        expect(page.locator(".row").first).to_be_visible()
        seen += re.findall(r"missing-(\d+)", page.get_by_label("Records").inner_text())
    expect(page.locator(".row", has_text="sleep 600")).to_contain_text("began")
    assert len(list(office.folder.glob("state/audit/*.jsonl"))) > 8, "no segment was crossed"
    assert seen == [str(number) for number in reversed(range(60))]

    page.get_by_label("Agent").fill("")
    page.get_by_label("Verdict").select_option("deny")
    press(page, "Show")
    expect(page.locator(".row")).to_have_count(1)
    shows(page, "other", ".env")
    page.get_by_label("Since").fill("yesterday-ish")
    press(page, "Show")
    shows(page, 'The field "since" will not do')


def test_a_changed_log_is_said_not_to_verify(office: Office) -> None:
    office.token("builder")
    [stream] = (office.folder / "state/audit").glob("*.jsonl")
    stream.write_text(stream.read_text().replace("builder", "someone"))
    page = office.open(office.local_console())
    go(page, "Activity")
    shows(page, "The log does not verify")


def test_a_call_shows_its_work_and_is_undone(office: Office) -> None:
    office.serve()
    secret = f"ghp_{secrets.token_hex(18)}"
    before = f"token = {secret}\nold\n"
    (office.root / "a.txt").write_text(before)
    (office.root / "input.txt").write_text("new\n")
    office.agent().ok("execute_command", command="sed -i 2d a.txt; cat input.txt >> a.txt")
    page = office.approver(route="#/activity")
    page.get_by_role("link", name="execute_command").click()
    expect(page.locator(".added")).to_have_text("+new")
    expect(page.get_by_label("Record")).to_contain_text(re.compile(r"Decisions.*Read.*input", re.S))
    assert secret not in page.content()
    page.get_by_role("link", name="Undo this call").click()
    expect(page.locator(".added")).to_have_text("+old")
    assert secret not in page.content()
    assert (office.root / "a.txt").read_text() != before
    press(page, "Undo 1 change")
    shows(page, "Undone.")
    assert (office.root / "a.txt").read_text() == before
    assert "on-call" in office.records("call")[-1]["agent"]


def test_a_closed_file_has_no_diff(office: Office) -> None:
    office.serve()
    office.agent().ok("fs_write_text", file_path=".env", text="PASSWORD=correct horse\n")
    page = office.approver(route="#/activity")
    page.get_by_role("link", name="fs_write_text").click()
    shows(page, "There is no text to compare")
    assert "horse" not in page.content()


def test_an_undo_since_a_moment_does_only_what_was_previewed(office: Office) -> None:
    office.serve()
    agent = office.agent()
    agent.ok("fs_write_text", file_path="one.txt", text="1")
    office.agent("other").ok("fs_write_text", file_path="theirs.txt", text="2")
    page = office.approver(route="#/undo")
    page.get_by_label("All changes since").fill("1h")
    page.get_by_label("Only by this agent").fill("builder")
    press(page, "Preview")
    shows(page, "Remove", "one.txt")
    agent.ok("fs_write_text", file_path="later.txt", text="3")
    press(page, "Undo 1 change")
    shows(page, "Nothing was undone", "later.txt")
    press(page, "Undo 2 changes")
    shows(page, "Undone.")
    assert [path.name for path in office.root.iterdir()] == ["theirs.txt"]


def test_a_running_command_is_seen_frozen_and_thawed(office: Office) -> None:
    office.serve()
    page, agent = office.approver(route="#/agents"), office.agent()
    running = agent.begin("execute_command", command="touch made; sleep 50", timeout=55)
    expect(page.get_by_label("Running")).to_contain_text("sleep 50")
    press(page, "Freeze")
    assert info_of(running.result())["reason"] == "frozen"
    shows(page, "Frozen by on-call")
    assert agent.refused("fs_write_text", file_path="a", text="")["reason"] == "frozen"
    assert list(office.root.iterdir()) == []
    page.get_by_text("Freeze another agent, or all").click()
    page.get_by_label("Agent to freeze").fill("Builder")
    press(page, "Freeze by name")
    shows(page, "no agent of exactly this name is connected")
    press(page, "Freeze all agents")
    shows(page, "All agents are frozen, by on-call")
    page.get_by_label("Agent builder", exact=True).get_by_role("button", name="Thaw").click()
    shows(page, "It stays frozen with all agents")
    press(page, "Thaw all")
    shows(page, "Thawed: all agents")
    eventually(lambda: not agent.begin("execute_command", command="true").result().is_error)


def test_the_policy_page_explains_the_rules_in_force(office: Office) -> None:
    office.serve("--without-guard", "code-shell")
    (office.root / ".env").write_text(f"PASSWORD={secrets.token_hex(12)}\n")
    office.agent().refused("fs_read_full_text", file_path=".env")
    page = office.approver(route="#/policy")
    shows(page, "These guards are off: code-shell")
    expect(page.get_by_label("Rules")).to_contain_text("code-git")
    expect(page.get_by_label("Refusals")).to_contain_text("1 denied")
    for path, answer in [(".env", "No."), ("src/main.rs", "Yes.")]:
        page.get_by_label("Path, command line or tool").fill(path)
        press(page, "Ask")
        expect(page.get_by_label("Question").locator("strong")).to_have_text(answer)
        expect(page.get_by_label("Question").locator(".row").first).to_contain_text(path)


def test_markup_stays_text_in_every_field(office: Office) -> None:
    markup = "<img src=x onerror=alert(1)>\"'><b data-planted>{{7*7}}"
    hidden = "\u202e"
    root = office.folder / markup
    root.mkdir()
    (root / f"{markup}.txt").write_text(f"old {markup}\n")
    policy = office.folder / f"{markup}.cedar"
    quoted = markup.replace('"', '\\"')
    policy.write_text(
        f'@id("{quoted}") @reason("{quoted}")\n'
        'forbid(principal, action == Action::"delete", resource);'
    )
    args = ["--lock-root", str(root), "--agent", markup, "--group", markup, "--tools", "fs,exec"]
    args += ["--policy", "builtin:default", "--policy", str(policy)]
    server = StdioServerParameters(command=str(BINARY), args=args, env=office.env)
    agent = office.connect(Client(server))
    agent.ok("fs_write_text", file_path=f"{markup}.txt", text=f"new {markup}{hidden}\n")
    agent.refused("execute_command", command=f"rm {shlex.quote(markup)}.txt")
    agent.refused("fs_write_text", file_path=".bashrc", text=f"{markup}{hidden}")
    command = f"echo {shlex.quote(markup + hidden)}"
    agent.refused("execute_command", command=command, hosts=["docs.example.com"])
    page = office.open(office.local_console())

    def is_text(part: str) -> None:
        expect(page.locator(part).filter(has_text=markup).first).to_be_visible()
        assert page.locator("main img, [data-planted], [onerror]").count() == 0
        assert hidden not in page.content()

    is_text("article .lines")
    shows(page, "202e")
    press(page, "Approve and remember")
    shows(page, "remembered")
    expect(page.get_by_role("article")).to_have_count(1)
    page.get_by_label("Reason for denying").fill(markup)
    press(page, "Deny")
    is_text("[aria-label=Answered]")
    agent.ok("execute_command", command=f"{command}; sleep 50", background=True)
    go(page, "Agents")
    is_text("[aria-label=Running]")
    press(page, "Freeze")
    is_text("#status")
    go(page, "Policy")
    is_text("[aria-label=Rules]")
    is_text("[aria-label=Refusals]")
    page.get_by_label("Path, command line or tool").fill(markup)
    press(page, "Ask")
    is_text("[aria-label=Question] .row")
    go(page, "Activity")
    page.get_by_role("link", name=markup).first.click()
    expect(page.get_by_label("Agent")).to_have_value(markup)
    is_text(".row")
    page.get_by_role("link", name="fs_write_text").last.click()
    is_text("[aria-label=Diff] .added")
    page.get_by_role("link", name="Undo this call").click()
    is_text("[aria-label=Preview] .added")


def test_the_operators_guide_works_as_written(office: Office) -> None:
    guide = (Path(__file__).parents[3] / "docs/for-operators.md").read_text()
    tokens, start, look, approved, undone, rotate, verify = re.findall(
        r"```sh\n(.*?)```", guide, re.S
    )
    office.env["FSGATE_PORT"] = str(free_port())
    office.url = f"http://127.0.0.1:{office.env['FSGATE_PORT']}"

    def run(script: str) -> str:
        words = ["sh", "-ec", script]
        return subprocess.check_output(words, env=office.env, cwd=office.folder, text=True)

    def token(name: str) -> str:
        return office.once_known((office.folder / f"{name}.token").read_text().strip())

    run(tokens)
    server, _ = office.start(shlex.split(start), r"the console is at (\S+)\n")
    agent = office.agent_with(token("builder"))
    alias = {"file_path": ".bashrc", "text": "alias ll='ls -l'\n"}
    assert agent.refused("fs_write_text", **alias)["approval_id"] in run(look)
    page = office.sign_in(token("on-call"))
    press(page, "Approve once")
    shows(page, "Approved.")
    agent.ok("fs_write_text", **alias)
    assert run(approved) == alias["text"]
    go(page, "Activity")
    page.get_by_role("link", name="fs_write_text").first.click()
    page.get_by_role("link", name="Undo this call…").click()
    press(page, "Undo 1 change")
    shows(page, "Undone.")
    run(undone)
    run(rotate)
    for holder in (agent, office.agent_with(token("builder"))):
        holder.ok("fs_write_text", file_path="a.txt", text="a")
    server.terminate()
    assert server.wait(60) == 0
    assert "on-call" in run(verify)
