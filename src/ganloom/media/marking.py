"""The IPTC digital source type that marks a file as generated, and the record of how it was drawn."""

import html
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_VOCABULARY = "http://cv.iptc.org/newscodes/digitalsourcetype/"


def source_type(edited: bool = False) -> str:
    return _VOCABULARY + ("compositeWithTrainedAlgorithmicMedia" if edited else "trainedAlgorithmicMedia")


def xmp_packet(edited: bool, record: Mapping[str, Any] | None = None) -> str:
    """`record` says how the picture was drawn."""
    own = (
        f'xmlns:ganloom="urn:ganloom:1" ganloom:Drawn="{html.escape(json.dumps(record))}" ' if record else ""
    )
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
        'xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
        f'{own}xmp:CreatorTool="ganloom" Iptc4xmpExt:DigitalSourceType="{source_type(edited)}"/>'
        "</rdf:RDF></x:xmpmeta>"
    )


def record_in(xmp: bytes | str) -> dict[str, Any]:
    """Empty if there is none."""
    found = re.search(
        r'ganloom:Drawn="([^"]*)"', xmp.decode(errors="replace") if isinstance(xmp, bytes) else xmp
    )
    with suppress(ValueError, RecursionError):
        if found and isinstance(record := json.loads(html.unescape(found[1])), dict):
            return record
    return {}
