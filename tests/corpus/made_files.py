"""Small PDF and Word files, written out by hand."""

import io
import zipfile

_OFFICE = "http://schemas.openxmlformats.org"


def pdf(*pages, filled=None):
    """A line of text on each page, or operators that draw one. `filled` is a field's value."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{4 + 2 * i} 0 R" for i in range(len(pages)))
    form, annotations = ("/AcroForm<</Fields[3 0 R]>>", "/Annots[3 0 R]") if filled else ("", "")
    parts = [
        f"<</Type/Catalog/Pages 2 0 R{form}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Subtype/Widget/FT/Tx/F 4/T(a)/V({filled})/DA(/Helv 9 Tf)/Rect[20 600 300 620]>>",
    ]
    for i, text in enumerate(pages):
        drawn = f"BT /F 9 Tf 11 TL 20 700 Td {text if '(' in text else f'({text}) Tj'} ET"
        page = f"/Parent 2 0 R/MediaBox[0 0 600 800]{font}{annotations}/Contents {5 + 2 * i} 0 R"
        parts += [f"<</Type/Page{page}>>", f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream"]
    body = "".join(f"{n} 0 obj\n{part}\nendobj\n" for n, part in enumerate(parts, start=1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n"


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def word(body, header="", footnote="", comment=""):
    def links(**targets):
        each = (
            f'<Relationship Id="{kind}" Target="{target}" '
            f'Type="{_OFFICE}/officeDocument/2006/relationships/{kind}"/>'
            for kind, target in targets.items()
        )
        space = f"{_OFFICE}/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{"".join(each)}</Relationships>'

    def part(tag, content):
        return (
            f'<w:{tag} xmlns:w="{_OFFICE}/wordprocessingml/2006/main" '
            f'xmlns:m="{_OFFICE}/officeDocument/2006/math" '
            f'xmlns:r="{_OFFICE}/officeDocument/2006/relationships">{content}</w:{tag}>'
        )

    section = '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>'
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_OFFICE}/package/2006/content-types"/>',
        "_rels/.rels": links(officeDocument="word/document.xml"),
        "word/_rels/document.xml.rels": links(
            header="header1.xml",
            footnotes="footnotes.xml",
            comments="remarks.xml",
            image="media/gone.png",
        ),
        "word/document.xml": part("document", f"<w:body>{body}{section}</w:body>"),
        "word/header1.xml": part("hdr", header),
        "word/footnotes.xml": part("footnotes", f'<w:footnote w:id="1">{footnote}</w:footnote>'),
        "word/remarks.xml": part(
            "comments", comment and f'<w:comment w:id="0" w:author="Ines">{comment}</w:comment>'
        ),
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()
