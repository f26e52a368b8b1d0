"""What programs rely on, as plain data: keywords, defaults and flags."""

import inspect

import typer

import edgemeter
from edgemeter.progress import Progress


def _parameters(function):
    found = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is not each.VAR_KEYWORD:
            default = "required" if each.default is each.empty else repr(each.default)
            found[each.name] = {
                "position": None if each.kind is each.KEYWORD_ONLY else place,
                "default": "silent" if isinstance(each.default, Progress) else default,
            }
    return found


def functions():
    public = {name: getattr(edgemeter, name) for name in edgemeter.__all__}
    public |= {f"Progress.{name}": getattr(Progress, name) for name in ("step", "note", "warn")}
    return {name: _parameters(x) for name, x in public.items() if not inspect.isclass(x)}


def commands(app):
    def flags(command):
        arguments = [x for x in command.params if x.param_type_name == "argument"]
        found = {f"argument {at}": [x.required, x.nargs] for at, x in enumerate(arguments)}
        for each in (x for x in command.params if x not in arguments):
            found |= dict.fromkeys(each.opts, (each.required, each.multiple, each.is_flag))
        return {name: list(facts) for name, facts in found.items()}

    return {name: flags(x) for name, x in typer.main.get_command(app).commands.items()}


def holds(now, released):
    """Whether JSON data has all that `released` has. It may have more fields."""
    if isinstance(released, dict):
        return all(key in now and holds(now[key], each) for key, each in released.items())
    if isinstance(released, list):
        return len(now) == len(released) and all(map(holds, now, released))
    return now == released
