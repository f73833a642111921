"""The IPTC digital source type that marks a file as generated."""

_VOCABULARY = "http://cv.iptc.org/newscodes/digitalsourcetype/"


def source_type(edited: bool = False) -> str:
    return _VOCABULARY + ("compositeWithTrainedAlgorithmicMedia" if edited else "trainedAlgorithmicMedia")


def xmp_packet(edited: bool) -> str:
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
        'xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
        f'xmp:CreatorTool="ganloom" Iptc4xmpExt:DigitalSourceType="{source_type(edited)}"/>'
        "</rdf:RDF></x:xmpmeta>"
    )
