"""Real programs, which are told only where their index is."""

import os
import subprocess
from pathlib import Path

import pytest

from desk import Agent, Desk

NODES = {(Path(folder) / "node").resolve() for folder in os.environ["PATH"].split(":")}
POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
<parent><groupId>test</groupId><artifactId>greeting</artifactId><version>1</version></parent>
<repositories><repository><id>central</id><url>{}</url></repository></repositories></project>"""
SERVER = """<settings><servers><server><id>central</id><username>a</username>
<password>${env.TOKEN}</password></server></servers></settings>"""


class Setting:
    """A program's index is open, or wants the credential."""

    def __init__(self, desk: Desk, has_login: bool) -> None:
        self.desk, self.has_login = desk, has_login
        self.prefix = "/private" * has_login

    def run(self, line: str, reached: list[str]) -> str:
        credential = "TOKEN=pypi.test,npm.test,crates.test,maven.test,api.test"
        agent: Agent = self.desk.agent(
            "--approve", "host:*.test,credential:TOKEN", "--credential", credential
        )
        result = agent.run(line, credentials=["TOKEN"] * self.has_login)
        assert result["network"]["reached"] == reached
        return str(result["stdout"])


@pytest.fixture(params=["open", "login"])
def setting(request: pytest.FixtureRequest, desk: Desk) -> Setting:
    return Setting(desk, request.param == "login")


@pytest.mark.parametrize("install", ["pip install --disable-pip-version-check", "uv pip install"])
def test_pip_and_uv(setting: Setting, install: str) -> None:
    index = f"https://{'a:$TOKEN@' * setting.has_login}pypi.test{setting.prefix}/simple"
    line = f"{install} -q --target lib -i {index} greeting && python3 lib/greeting.py"
    assert setting.run(line, ["pypi.test:443", "files.test:443"]) == "hello from the wheel\n"


def test_npm(setting: Setting, desk: Desk) -> None:
    place = f"//npm.test{setting.prefix}/npm/"
    desk.write(
        desk.home / ".npmrc", f"registry=https:{place}\naudit=false\nupdate-notifier=false\n"
    )
    desk.write(desk.root / "package.json", "{}")
    line = f"npm install -s --{place}:_authToken=${{TOKEN:-none}} greeting && node -r greeting -e 0"
    assert setting.run(line, ["npm.test:443"]) == "hello from npm\n"


def test_cargo(setting: Setting, desk: Desk) -> None:
    index = f"sparse+https://crates.test{setting.prefix}/cargo/"
    desk.write(desk.home / ".cargo/config.toml", f'[registries.own]\nindex = "{index}"\n')
    login = (
        "CARGO_REGISTRIES_OWN_TOKEN=$TOKEN CARGO_REGISTRIES_OWN_CREDENTIAL_PROVIDER=cargo:token "
    )
    install = "cargo install -q --debug --registry own --root /tmp greeting && /tmp/bin/greeting"
    assert (
        setting.run(login * setting.has_login + install, ["crates.test:443"])
        == "hello from the crate\n"
    )


@pytest.mark.parametrize("node", sorted(str(node) for node in NODES if node.is_file()))
def test_nodes_fetch(setting: Setting, desk: Desk, node: str) -> None:
    script = """
    import { createServer } from "node:http";
    const server = createServer((_, reply) => reply.end("local")).listen(8333);
    const headers = { authorization: `Bearer ${process.env.TOKEN}` };
    for (const url of [process.argv[2], "http://other.test", "http://localhost:8333"]) {
      console.log(await (await fetch(url, { headers })).text());
    }
    console.log(await fetch("https://refused.example").catch((error) => error.message));
    process.exit();"""
    desk.write(desk.root / "get.mjs", script)
    printed = setting.run(
        f"{node} get.mjs https://api.test{setting.prefix}/", ["api.test:443", "other.test:80"]
    )
    assert printed.splitlines() == [
        "hello 0 from api.test",
        "hello 0 from other.test",
        "local",
        "fetch failed",
    ]


def test_maven(setting: Setting, desk: Desk) -> None:
    store = desk.home / "cacerts"
    keytool = ["keytool", "-importcert", "-noprompt", "-storetype", "JKS", "-storepass", "changeit"]
    subprocess.run([*keytool, "-keystore", store, "-file", desk.world.authority], check=True)
    desk.variables["MAVEN_OPTS"] = f"-Djavax.net.ssl.trustStore={store}"
    desk.write(desk.root / "pom.xml", POM.format(f"https://maven.test{setting.prefix}/maven"))
    desk.write(desk.root / "login.xml", SERVER)
    assert "BUILD SUCCESS" in setting.run(
        "mvn -B validate" + " -s login.xml" * setting.has_login, ["maven.test:443"]
    )


@pytest.mark.parametrize("node", sorted(str(node) for node in NODES if node.is_file()))
def test_a_projects_coverage_leaves_out_the_script_for_fetch(desk: Desk, node: str) -> None:
    desk.write(desk.root / "a.test.js", 'require("node:test")("it runs", () => {});')
    printed = desk.agent().run(f"{node} --test --experimental-test-coverage")["stdout"]
    assert "coverage report" in printed
    assert "fetch" not in printed
