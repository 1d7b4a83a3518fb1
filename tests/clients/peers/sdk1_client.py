"""Prints, as JSON, what the Python SDK 1.x gets from a server. It runs in the peers' environment.

Usage: sdk1_client.py resources|vs PROGRAM [ARGUMENT...]
"""

import asyncio
import json
import sys
from datetime import timedelta
from importlib.metadata import version

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def resources(session):
    listed = (await session.list_resources()).resources
    return [(await session.read_resource(one.uri)).contents[0].text for one in listed]


async def vs(session):
    async def call(tool, **arguments):
        result = await session.call_tool(tool, arguments)
        assert not result.isError, result
        return result.content[0].text

    listed = json.loads(await call("list_resources", report_progress=False))
    files = [one["id"] for one in listed if one["type"] == "file"]
    found = [json.loads(await call("get_resource", path=file)) for file in files]
    return [await call("read_file", file_path=one["path"]) for one in found]


async def main(work, program, *arguments):
    assert version("mcp").startswith("1.")
    server = StdioServerParameters(command=program, args=list(arguments))
    async with (
        stdio_client(server) as streams,
        ClientSession(*streams, read_timeout_seconds=timedelta(seconds=60)) as session,
    ):
        await session.initialize()
        print(json.dumps(await {"resources": resources, "vs": vs}[work](session)))


asyncio.run(main(*sys.argv[1:]))
