import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.text import Text

from gengm.plots.genome import evidence


def test_the_names_of_close_leads_stand_apart_and_point_at_their_scores():
    lods = pd.Series(np.linspace(1, 9, 700)).add_prefix("nm")
    leads = ["nm0", "nm1", "nm300", "nm302", "nm305", "nm698", "nm699"]
    ax = evidence(lods, pd.DataFrame({"predictor": leads, "candidates": [[k] for k in leads]}))
    ax.figure.canvas.draw()
    assert {text.get_text(): text.xy[1] for text in ax.texts} == lods[leads].to_dict()
    boxes = [Text.get_window_extent(text).padded(-1) for text in ax.texts]  # Without the lines.
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    plt.close(ax.figure)
