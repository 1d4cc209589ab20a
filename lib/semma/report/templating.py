"""The HTML templates, which escape all that is put into them."""

from functools import cache

from jinja2 import Environment, PackageLoader

# The output type that tells the report a block's kind, and holds its numbers as CSV.
BLOCK_TYPE = "application/vnd.semma.block+json"


@cache
def templates() -> Environment:
    return Environment(
        loader=PackageLoader("semma.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )


def render(macro: str, *arguments: object) -> str:
    """The HTML of one macro of blocks.html."""
    return str(getattr(templates().get_template("blocks.html").module, macro)(*arguments))
