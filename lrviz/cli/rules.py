import click


@click.command(short_help="List the kinds of finding, or explain one.")
@click.argument("rule", required=False)
@click.option("--markdown", is_flag=True, hidden=True)
def rules(rule: str | None, markdown: bool) -> None:
    """List the kinds of finding, or explain one with an example.

    RULE is the name in a finding's square brackets, such as unused-key.
    """
    from lrviz import catalog
    from lrviz.render import manual

    if rule:
        manual.show_rule(catalog.find_manuals(rule))
    elif markdown:
        manual.show_markdown(catalog.list_manuals())
    else:
        manual.show_index(catalog.list_manuals())
