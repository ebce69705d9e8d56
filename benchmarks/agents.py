"""Runs real coding agents through the proxy, on real llama-servers.

python -m benchmarks.agents codex,opencode,qwen,aider long,rescue,loop,error

The agents must be on PATH. The models are far too small for an agent's prompt, so a relay in front of each server keeps
only the task and one tool. It also slows the long answer down to five and a half minutes.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.support.runtimes import GRANITE, llama_server
from tests.support.servers import mock, proxy

LONG_SECONDS = 330
LONGEST_RUN = 480  # seconds
SENTENCES = "Bees visit flowers to collect nectar. They carry pollen as they go. The hive turns nectar into honey."
TASKS = {
    "long": f"Write this text to the file {{file}}: {SENTENCES}",
    "rescue": "What is the capital of Spain?",
    "loop": "Write a short poem about computers.",
    "error": "What is the capital of Spain?",
}
BACKENDS = {"long": ["granite"], "rescue": ["nan", "smollm"], "loop": ["smollm"], "error": ["nan"]}
LONG_TASKS = {
    "codex": f"Run this command: echo '{SENTENCES}' > bees.txt",
    "aider": "Explain in three sentences why bees visit flowers.",  # it has no tools
}
WRITING_TOOLS = {"exec_command": ["cmd"], "write": ["filePath", "content"], "write_file": ["file_path", "content"]}


def codex(url, home, task):
    (home / "config.toml").write_text(
        'model = "m"\nmodel_provider = "garblegate"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n[features]\nplugins = false\napps = false\n"
        f'[model_providers.garblegate]\nname = "garblegate"\nbase_url = "{url}/v1"\n'
    )
    return ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", task], {"CODEX_HOME": home}


def opencode(url, home, task):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"m": {}}}
    settings = {"provider": {"garblegate": provider}, "model": "garblegate/m", "autoupdate": False, "share": "disabled"}
    (home / "opencode.json").write_text(json.dumps(settings))
    offline = ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    return ["opencode", "run", "--title", "t", task], {f"OPENCODE_DISABLE_{name}": 1 for name in offline}


def qwen(url, home, task):
    (home / ".qwen").mkdir()
    settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    (home / ".qwen/settings.json").write_text(json.dumps(settings | {"memory": {"enableManagedAutoMemory": False}}))
    environment = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "none", "OPENAI_MODEL": "m"}
    return ["qwen", "--auth-type", "openai", "--yolo", task], environment


def aider(url, home, task):
    cache = home / ".aider/caches/model_prices_and_context_window.json"  # or it would download the list
    cache.parent.mkdir(parents=True)
    cache.write_text('{"none": {}}')
    quiet = ["--no-git", "--no-check-update", "--no-analytics", "--no-show-model-warnings", "--no-show-release-notes"]
    environment = {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return ["aider", "--model", "openai/m", *quiet, "--no-pretty", "--message", task], environment


AGENTS = {agent.__name__: agent for agent in (codex, opencode, qwen, aider)}


class Relay:
    def __init__(self, url, task, is_slow=False):
        self.url, self.task, self.is_slow = url, task, is_slow
        self.generations = 0
        self.has_called = False

    async def __call__(self, request):
        body = await request.read()
        if body and request.path in ("/v1/chat/completions", "/v1/responses", "/apply-template"):
            body = json.dumps(self.shortened(json.loads(body), request.path))
        self.generations += bool(body) and request.path.endswith(("completions", "responses"))
        async with aiohttp.request(request.method, self.url + request.path, data=body or None) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            if self.is_slow and reply.content_type == "text/event-stream":
                self.is_slow, self.has_called, lines = False, True, [line async for line in reply.content]
                for line in lines:
                    await response.write(line)
                    await asyncio.sleep(LONG_SECONDS / len(lines))
            async for data in reply.content.iter_any():
                await response.write(data)
            return response

    def shortened(self, asked, path):
        """Our own turns after the agent's, such as a prefill or a question, are kept."""
        key = "input" if "input" in asked else "messages"
        places = [number for number, turn in enumerate(asked[key]) if self.task[:24] in json.dumps(turn)]
        if not places:
            return asked
        later = [turn for turn in asked[key][places[0] + 1 :] if turn.get("role") in ("user", "assistant")]
        turns = [{"role": "user", "content": "Say that you are done." if self.has_called else self.task}]
        short = {name: value for name, value in asked.items() if name not in ("instructions", "tools", "tool_choice")}
        short |= {key: turns if self.has_called else turns + later}
        if self.is_slow and (tools := list(filter(None, map(_short_tool, asked.get("tools") or [])))):
            short["tools"] = tools[:1]
        short["max_output_tokens" if path == "/v1/responses" else "max_tokens"] = 600
        return short if "dry_multiplier" in short else short | {"temperature": 0}


def _short_tool(tool):
    name = tool.get("function", tool).get("name")
    if name not in WRITING_TOOLS:
        return None
    fields = WRITING_TOOLS[name]
    parameters = {"type": "object", "properties": {field: {"type": "string"} for field in fields}, "required": fields}
    about = "Run a shell command" if fields == ["cmd"] else "Write text to a file"
    function = {"name": name, "description": about, "parameters": parameters}
    return {"type": "function", "function": function} if "function" in tool else {"type": "function", **function}


def written_in(home):
    return [file.read_text() for file in home.glob("bees.txt")]


async def run(agent, story, servers):
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        task = (story == "long" and LONG_TASKS.get(agent)) or TASKS[story].format(file=home / "bees.txt")
        names = BACKENDS[story]
        relays, outcomes = [Relay(servers[name], task, is_slow=story == "long") for name in names], []
        urls = [await stack.enter_async_context(mock(relay)) for relay in relays]
        url = await stack.enter_async_context(
            proxy(*urls, outcomes=outcomes, disable=["window"], health_checks=story != "rescue")
        )
        await asyncio.sleep(5)  # for the check at start-up, which no prompt is to blame for
        at_start = sum(relay.generations for relay in relays)
        command, settings = AGENTS[agent](url, home, task)
        environment = {"PATH": os.environ["PATH"], "HOME": home, "NO_COLOR": 1, **settings}
        began = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *("timeout", str(LONGEST_RUN), *command),
            cwd=home,
            env={name: str(value) for name, value in environment.items()},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        row = {"agent": agent, "story": story, "exit": process.returncode, "seconds": round(time.monotonic() - began)}
        row["requests"] = [[one.result, *(attempt.reason for attempt in one.attempts)] for one in outcomes]
        row["generations"] = sum(relay.generations for relay in relays) - at_start
        row["written"] = written_in(home)
        print(json.dumps(row | {"said": output.decode(errors="replace")[-900:]}), flush=True)


async def main(agents, stories):
    with ExitStack() as stack:
        servers = {"smollm": stack.enter_context(llama_server()), "nan": stack.enter_context(llama_server("nan"))}
        if "long" in stories:
            servers["granite"] = stack.enter_context(llama_server(model=GRANITE))
            await asyncio.gather(*(run(agent, "long", servers) for agent in agents))
        for agent in agents:
            for story in stories:
                if story != "long":
                    await run(agent, story, servers)


if __name__ == "__main__":
    asyncio.run(main(*(names.split(",") for names in sys.argv[1:])))
