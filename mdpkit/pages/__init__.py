"""The interactive page: a solved model as one HTML file that needs no server.

Start at `explore.py`. The other Python files each gather one part of the page's data, within a
`Budget`, and `document.py` puts that into the template. The script in `assets/` only draws and
looks up what it is given. Start there at `main.js`.

Plotly and Jinja are optional, and are imported only when a page is made.
"""
