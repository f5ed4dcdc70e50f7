import inspect

import pytest
import typer

import lymph_tf
from lymph_tf.cli.commands import app

COMMANDS = typer.main.get_command(app).commands
FUNCTIONS = [name for name in lymph_tf.__all__ if name.islower()]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_the_arguments_of_its_function_with_the_same_defaults(name):
    parameters = inspect.signature(getattr(lymph_tf, name)).parameters
    options = {option.name: option for option in COMMANDS[name].params if option.name != "json"}
    if "vary" in options:  # a shell cannot give a mapping of arms, so `sweep` builds it from these
        options["arms"] = options.pop("vary")
    assert options.keys() == parameters.keys()
    for key, option in options.items():
        assert option.required or option.default == parameters[key].default


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_of_the_public_api_is_described(name):
    function = getattr(lymph_tf, name)
    parameters = inspect.signature(function).parameters
    assert [key for key in parameters if f" {key}: " not in inspect.getdoc(function)] == []


def test_a_misspelled_option_is_not_ignored(tmp_path):
    with pytest.raises(TypeError, match="worker"):
        lymph_tf.tile(tmp_path, tmp_path / "out", worker=1)
