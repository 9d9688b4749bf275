"""`modelhook new`. Importing this costs nothing beyond click."""

import click


@click.command()
@click.argument("name")
@click.option("--tools", is_flag=True, help="Write a tool plugin, not a model plugin.")
@click.option(
    "--core",
    metavar="FOLDER_OR_URL",
    help="A clone or git URL of modelhook for the plugin to depend on. By default, the one installed.",
)
def new(name: str, tools: bool, core: str | None) -> None:
    """Write a tested plugin project in ./modelhook-NAME."""
    from modelhook._base.errors import ModelhookError
    from modelhook._models.plugins import PLUGINS, installed

    from ._project import write_project

    try:
        folder = write_project(name, "tools" if tools else "model", core)
    except ModelhookError as error:
        raise click.ClickException(str(error)) from error
    if (prefix := folder.name.removeprefix("modelhook-")) in installed(PLUGINS):
        click.echo(f"An installed plugin has the prefix {prefix!r} too. Only one can be used.", err=True)
    click.echo(f"Wrote {folder}. To run its tests:\n\n  cd {folder}\n  uv run pytest\n")
    click.echo("Its README has the same for pip, and the steps to a release.")
