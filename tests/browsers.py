"""Chromium and Firefox behind the few calls that the tests of a page need. Neither reaches the network."""

import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest
import websocket
from playwright.sync_api import sync_playwright

_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Chromium:
    def __init__(self, page):
        self.page, self.trouble = page, []
        page.on(
            "request", lambda request: request.is_navigation_request() or self.trouble.append(request.url)
        )
        page.on("console", lambda message: self.trouble.append(message.text))
        page.on("pageerror", lambda error: self.trouble.append(error.message))

    def open(self, path, width=1366, height=768):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.emulate_media(media="screen")
        self.page.goto(path.as_uri())

    def evaluate(self, expression):
        return self.page.evaluate(expression)


class Firefox:
    """Driven by WebDriver BiDi, since Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self.socket, self.trouble = socket, []
        self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        self.call("session.subscribe", events=["log.entryAdded"], contexts=[self.context])

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv()))["type"] == "event":
            self.trouble.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, path, width=1366, height=768):
        self.call(
            "browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height}
        )
        self.call("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")

    def evaluate(self, expression):
        script = {"expression": f"JSON.stringify(({expression}) ?? null)", "awaitPromise": False}
        reply = self.call("script.evaluate", target={"context": self.context}, **script)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on the PATH")


@contextmanager
def chromium(folder):
    program = _program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield Chromium(playwright.chromium.launch(executable_path=program, args=flags).new_page())


@contextmanager
def firefox(folder):
    settings = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _OFFLINE.items())
    (folder / "user.js").write_text("\n".join(settings))
    command = [_program("firefox-esr", "firefox"), "--headless", "--no-remote", "--profile", folder]
    with subprocess.Popen(
        [*command, "--remote-debugging-port=0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            connection = {"timeout": 120, "suppress_origin": True, "http_no_proxy": ["*"]}
            with closing(websocket.create_connection(f"{address}/session", **connection)) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
