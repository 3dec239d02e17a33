"""The forms in which people save and paste a report: functions from its text to bytes."""

import gzip
import re

POWERSHELL_RECORD = """At line:1 char:1
+ g++ -O2 -ftime-report -c x.cpp 2> report.txt
+ ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
    + CategoryInfo          : NotSpecified: (:String) [], RemoteException
    + FullyQualifiedErrorId : NativeCommandError
\x20
"""


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(True))


def windows(text, encoding):
    return text.replace("\n", "\r\n").encode(encoding)


def through_powershell(text):
    first, _, rest = text.partition("\n")
    return windows(f"g++.exe : {first}\n{POWERSHELL_RECORD}{rest}", "utf-16")


def collapsed(text):
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


PREFIXES = {
    "colour": "\x1b[01;32m\x1b[K",
    "mail": "> > ",
    "indented mail": "    > ",
    "github": "2026-01-02T03:04:05.6789012Z ",
    "gitlab": "2026-01-02T03:04:05.678901Z 01O ",
    "buildkite": "[03:04:05] ",
    "teamcity": "[03:04:05]W:\t [Step 1/5] ",
    "teamcity outside a step": "[03:04:05] : ",
    "jenkins": "03:04:05  ",
    "jenkins in a mail": "> 03:04:05  ",
    "docker": "#12 34.56 ",
    "docker on github": "2026-01-02T03:04:05.6789012Z #12 34.56 ",
    "compose": "builder-1  | ",
    "msbuild": "1>",
    "vscode": "[build] ",
    "ctest": "12: ",
    "ts": "Jan 02 03:04:05 ",
    "indented": "    ",
    "tab": "\t",
}
FORMS = {
    **{
        name: lambda text, p=prefix: prefixed(p, text).encode() for name, prefix in PREFIXES.items()
    },
    "crlf": lambda text: windows(text, "utf-8"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: windows(text, "utf-16"),
    "powershell stderr": through_powershell,
    "utf-16 with no mark": lambda text: windows(text, "utf-16-le"),
    "latin-1": lambda text: f"Grüße\n{text}".encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "jenkins after a preamble": lambda text: (
        "Started by a timer\n" * 400 + prefixed("03:04:05  ", text)
    ).encode(),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0 ").encode(),
    "collapsed": lambda text: collapsed(text).encode(),
    "collapsed mail": lambda text: collapsed(prefixed("> ", text)).encode(),
    "fenced": lambda text: f"Why so slow?\n\n```text\n{text}\n```\nThanks!\n".encode(),
    "tightly fenced": lambda text: f"```{text.strip()}```\n".encode(),
    "forum": lambda text: f"[code]{text.strip()}[/code]\n".encode(),
    "quoted in a reply": lambda text: f"{text}\nYou wrote:\n{prefixed('> ', text)}".encode(),
}


def with_decimal_commas(text):
    return re.sub(r"(?<![\w.])(\d+)\.(\d+)(?![\w.])", r"\1,\2", text).encode()
