"""A run on disk. docs/methods/run-folder.md describes the format.

Reading a run      run.py; versions.py has the format's version
Writing a run      folder.py claims the folder, and lock.py keeps other runs out of it;
                   predictions.py and details.py make predictions.csv and details.json
The fitted model   storage.py saves and opens it; packing.py turns objects into JSON and arrays;
                   migrations.py updates earlier formats; allowlist.py is the class allowlist
Portable paths     portable_paths.py
Reusing results    provenance.py digests the data and the code; sources.py finds the source files
                   of a user's class; cache.py is the feature cache
"""
