"""The `podberth-sim` command."""

import typer

from podberth_sim.commands.assess import assess
from podberth_sim.commands.bench import bench
from podberth_sim.commands.compile import compile_ahead
from podberth_sim.commands.demo import demo
from podberth_sim.commands.evaluate import evaluate
from podberth_sim.commands.savings import savings
from podberth_sim.commands.train import train

app = typer.Typer(
    help="Simulate, train and compare placement policies.", add_completion=False, no_args_is_help=True
)
app.command()(assess)
app.command()(savings)
app.command()(train)
app.command()(evaluate)
app.command()(demo)
app.command()(bench)
app.command("compile")(compile_ahead)
