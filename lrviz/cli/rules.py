import click


@click.command(short_help="List the audit's rules, or explain one.")
@click.argument("rule", required=False)
@click.option("--markdown", is_flag=True, hidden=True)
def rules(rule: str | None, markdown: bool) -> None:
    """List the audit's rules, or explain RULE with an example."""
    from lrviz import catalog
    from lrviz.render import manual

    if rule:
        manual.show_rule(catalog.find_manuals(rule))
    elif markdown:
        manual.show_markdown(catalog.list_manuals())
    else:
        manual.show_index(catalog.list_manuals())
