"""Answers questions from the files in a folder, with File Search. Needs GEMINI_API_KEY.

    python examples/gemini_ask_folder.py FOLDER QUESTION...

The files are uploaded to a store at Google, which is deleted at the end.
"""

import sys

import modelhook
from modelhook_gemini import FileSearch, Stores

if len(sys.argv) < 3:
    sys.exit(__doc__)
folder, *questions = sys.argv[1:]

stores = Stores()
store = stores.create("ask-folder example")
try:
    upload = stores.upload(store, folder)
    print(f"Indexed {len(upload.documents)} files and skipped {len(upload.skipped)}.")
    for question in questions:
        reply = modelhook.generate("gemini/gemini-4-hydrogen", question, tools=[FileSearch(store)])
        print(reply.text)
        for title in dict.fromkeys(source.title for source in reply.citations if source.title):
            print(f"Source: {title}")
finally:
    stores.delete(store, force=True)
