"""`modelhook new`. Importing this costs nothing beyond click."""

import click


@click.command()
@click.argument("name")
@click.option("--http", is_flag=True, help="Write a provider that calls an HTTP service, with a stub server.")
@click.option("--tools", is_flag=True, help="Write a tool plugin.")
@click.option("--middleware", is_flag=True, help="Write middleware.")
@click.option("--loader", is_flag=True, help="Write a loader of attachments.")
@click.option(
    "--core",
    metavar="FOLDER_OR_URL",
    help="A clone or git URL of modelhook for the plugin to depend on. By default, the one installed.",
)
def new(name: str, core: str | None, **kinds: bool) -> None:
    """Start a plugin package in ./modelhook-NAME, with passing tests.

    Without a flag for its kind, it is a model that needs no server.
    """
    from modelhook import plugins

    from ._project import write_project

    chosen = [kind for kind, on in kinds.items() if on] or ["model"]
    if len(chosen) > 1:
        raise click.UsageError(f"Choose one of --{' and --'.join(chosen)}. You can add other hooks later.")
    folder = write_project(name, chosen[0], core)
    if (prefix := folder.name.removeprefix("modelhook-")) in plugins.installed():
        click.echo(f"An installed plugin has the prefix {prefix!r} too. Only one can be used.", err=True)
    click.echo(f"Wrote {folder}. To run its tests:\n\n  cd {folder}\n  uv run pytest\n")
    click.echo("Its README has the same for pip, and the steps to a release.")
