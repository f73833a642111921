"""The page in a browser. Its forms are turned into commands, which other processes run.

So the server imports no torch and stays quick, and the page does and says just what the command line does.
"""

PASSWORD_VARIABLE = "GANLOOM_STUDIO_PASSWORD"
