"""The public names, signatures and options of the installed release. Run it on a release to pin that release."""

import inspect
import json

import typer.main

import behaviorbench
from behaviorkit.cli.main import app


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, f"{prefix}{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def _default(value):
    return "required" if value is inspect.Parameter.empty else getattr(value, "__name__", None) or repr(value)


def _signature(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | dict)):
        return []
    return [
        {"name": name, "kind": one.kind.name, "default": _default(one.default)}
        for name, one in inspect.signature(value).parameters.items()
    ]


def _option(option):
    default = getattr(option.default, "value", option.default)
    return {
        "flags": [flag for flag in option.opts if flag.startswith("-")],
        "default": "required" if option.required else repr(default),
        "values": "none" if getattr(option, "is_flag", False) else "many" if option.multiple or option.nargs < 0 else 1,
    }


def surface():
    return {
        "python": {name: _signature(getattr(behaviorbench, name)) for name in behaviorbench.__all__},
        "commands": {name: [_option(option) for option in command.params] for name, command in commands()},
    }


if __name__ == "__main__":
    lines = (
        f'"{part}": {{\n' + ",\n".join(f"{json.dumps(name)}: {json.dumps(one)}" for name, one in items.items()) + "\n}"
        for part, items in surface().items()
    )
    print("{\n" + ",\n".join(lines) + "\n}")
