"""The three layouts that a model may have, seen alike: one field, several, and either with lags."""

from nlpca.models.lagged_layout import LaggedLayout
from nlpca.models.storage import Groups, nest, unnest
from nlpca.preprocess.joint_layout import JointLayout
from nlpca.preprocess.layout import Layout

AnyLayout = Layout | JointLayout | LaggedLayout


def without_lags(layout: AnyLayout) -> Layout | JointLayout:
    """The layout of one time's maps."""
    return layout.unlagged if isinstance(layout, LaggedLayout) else layout


def field_names(layout: AnyLayout) -> list[str] | None:
    """The names of the fields, or None if the model was given a single one."""
    return list(joint.fields) if isinstance(joint := without_lags(layout), JointLayout) else None


def field_layouts(layout: AnyLayout) -> list[Layout]:
    """Each field's own grid, mask and weights."""
    inner = without_lags(layout)
    return list(inner.fields.values()) if isinstance(inner, JointLayout) else [inner]


def describe_columns(layout: AnyLayout) -> str:
    """'1200 cells', or '1500 cells of sst and ssh at 9 lags'."""
    text = f"{sum(len(own.weights) for own in field_layouts(layout))} cells"
    if names := field_names(layout):
        text += f" of {' and '.join(names)}"
    return f"{text} at {len(layout.lags)} lags" if isinstance(layout, LaggedLayout) else text


def layout_to_groups(layout: AnyLayout) -> Groups:
    """The layout as groups of the model file."""
    if isinstance(layout, LaggedLayout):
        return layout_to_groups(layout.unlagged) | nest("lagged", layout.to_groups())
    if isinstance(layout, JointLayout):
        return nest("fields", layout.to_groups())
    return {"layout": layout.to_dataset()}


def layout_from_groups(groups: Groups) -> AnyLayout:
    """The inverse of `layout_to_groups`."""
    fields, lagged = unnest("fields", groups), unnest("lagged", groups)
    layout = JointLayout.from_groups(fields) if fields else Layout.from_dataset(groups["layout"])
    return LaggedLayout.from_groups(layout, lagged) if lagged else layout
