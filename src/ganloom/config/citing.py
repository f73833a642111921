"""Papers as BibTeX."""


def conference_paper(key: str, title: str, authors: str, conference: str, year: int) -> str:
    """`authors` are as "Last, First; Last, First". The title's second braces keep its capitals."""
    fields = {
        "title": f"{{{title}}}",
        "author": authors.replace("; ", " and "),
        "booktitle": conference,
        "year": year,
    }
    return "\n".join(
        [f"@inproceedings{{{key},", *(f"  {name} = {{{text}}}," for name, text in fields.items()), "}"]
    )
