"""How other programs name axes, write dates, place cells and mark missing values.

Nothing outside this package interprets those conventions. `nlpca.grids.axes` applies them where
data enters, and each leaves a field that is already standard as it is.
"""
