"""PDFs for tests."""

import io

import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject


def pdf(*pages, password=None, repeat=1, pictures=None):
    """One page for each text, which is drawn `repeat` times. `pictures` gives a width by page number."""

    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = pypdf.PdfWriter()
    for number, text in enumerate(pages, 1):
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        if width := (pictures or {}).get(number):
            picture = DecodedStreamObject()
            side = NumberObject(width)
            picture.update(names(Subtype=NameObject("/Image"), Width=side, Height=side))
            page["/Resources"][NameObject("/XObject")] = names(Im1=writer._add_object(picture))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET\n".encode() * repeat)
        page.replace_contents(content.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    return file.getvalue()
