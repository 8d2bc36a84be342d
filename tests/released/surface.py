"""Lists parts of the public surface as lines of text."""

import inspect
import json
import re
from enum import EnumType
from typing import get_args

import typer
from prometheus_client.parser import text_string_to_metric_families


def flags(app, name):
    yield from _flags(typer.Context(command := typer.main.get_command(app), **command.context_settings), name)


def _flags(context, path):
    yield path
    parameters = inspect.signature(context.command.callback or (lambda: None)).parameters
    hints = {name: parameter.annotation for name, parameter in parameters.items()}
    for option in context.command.params:
        yield f"{path} {option.opts[0]} defaults to {json.dumps(option.default, default=str)}"
        yield f"{path} {option.opts[0]} is {'required' if option.required else 'optional'}"
        yield from (f"{path} {flag}" for flag in (*option.opts, *option.secondary_opts))
        yield from (f"{path} {option.opts[0]} takes {each}" for each in _choices(hints[option.name]))
        if prefix := context.auto_envvar_prefix:
            yield f"{path} {option.opts[0]} reads {prefix}_{option.name.upper()}"
        if option.envvar:
            yield f"{path} {option.opts[0]} reads {option.envvar}"
    for name, command in getattr(context.command, "commands", {}).items():
        child = typer.Context(command, context, name, **command.context_settings)
        yield from _flags(child, f"{path} {name}")


def _choices(hint):
    return (
        list(hint)
        if isinstance(hint, EnumType)
        else [each for part in get_args(hint) for each in _choices(part)]
    )


def keys(value, path):
    """The path of every key in a JSON value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")


def schema_keys(schema, path):
    for key, item in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from schema_keys(item, f"{path}.{key}")


def signatures(value, path):
    """The parameters of a function, or of a class and its public methods."""
    yield path
    if inspect.isclass(value):
        for name, method in inspect.getmembers(value, inspect.isfunction):
            if not re.match("_(?!_init__)", name) and method.__module__.startswith("podberth"):
                yield from signatures(method, f"{path}.{name}")
    elif inspect.isfunction(value):
        for place, (name, parameter) in enumerate(inspect.signature(value).parameters.items()):
            yield f"{path} takes {name}" + (
                "" if parameter.kind >= parameter.KEYWORD_ONLY else f" at {place}"
            )


def series(text):
    for family in text_string_to_metric_families(text):
        if family.name.startswith("podberth_") and not family.name.endswith("_created"):
            yield f"{family.name} is a {family.type}"
            for sample in family.samples:
                for label, value in sample.labels.items():
                    yield f"{family.name} has {label}" + ("" if label == "digest" else f"={value}")
