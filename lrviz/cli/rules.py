import click


@click.command(short_help="List the audit's rules, or explain one.")
@click.argument("rule", required=False)
@click.option("--markdown", is_flag=True, hidden=True)
def rules(rule: str | None, markdown: bool) -> None:
    """List the audit's rules, or explain RULE with an example."""
    from lrviz import catalog
    from lrviz.render import manual

    if rule:
        manual.show_rule(catalog.manuals_of(rule))
    elif markdown:
        manual.show_markdown(catalog.manuals())
    else:
        manual.show_index(catalog.manuals())
