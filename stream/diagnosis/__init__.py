"""Why a file shows no face: its depth may not be what its camera file says.

The detector measures in millimetres, and reports no face that nobody could have. So each common
mistake is undone in turn, and one whose undoing reveals a face is reported. The face itself is not:
its millimetres would rest on a guess.
"""
