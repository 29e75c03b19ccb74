"""`dsh-sidecar sage`: one verb a file."""

import typer

from dsh_sidecar.cli.sage import export, import_, report, reset, route, stats

command = typer.Typer(
    help="Route tasks, and look after what routing has learned.\n\nExample: dsh-sidecar sage stats",
    no_args_is_help=True,
)
command.command("route")(route.command)
command.command("report")(report.command)
command.command("stats")(stats.command)
command.command("import")(import_.command)
command.command("export")(export.command)
command.command("reset")(reset.command)
